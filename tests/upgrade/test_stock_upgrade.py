"""A catalogue that a release stored takes feeds, and keeps the stock that it was fed."""

from tests.support.jobs import Commands
from tests.upgrade.record import write_shop
from tests.upgrade.test_upgrade import redis_url, stored, stored_format  # noqa: F401
from understudy.commands.bestsellers.releases import live_assortment


def test_feeds_and_the_old_catalogue_file(redis_url, redis_server, tmp_path):  # noqa: F811
    def off_sale():
        return set(live_assortment(redis_server.client, "default").off_sale())

    commands = Commands(redis_server)
    write_shop(tmp_path)
    assert off_sale() == {"P3", "P6"}
    (feed := tmp_path / "feed.csv").write_text("sku,stock\nP3-M,2\nP7,0\n")
    assert commands.update(feed)["on_sale"] == 46
    assert off_sale() == {"P6", "P7"}
    feed.write_text("sku,published\nP8,no\n")
    commands.update(feed)
    for _ in range(2):
        commands.refresh(
            tmp_path / "orders.csv", "--catalog", tmp_path / "catalog.csv", as_of="now"
        )
        assert off_sale() == {"P6", "P7", "P8"}
