"""What a server does with urgent changes while it applies a long file."""

import pytest

from tests.support.core import Clock
from tests.support.following import shop
from understudy.state.replica.follower import Follower
from understudy_models.catalog.assortment import Assortment

IDS = "ABCDEFGH"


@pytest.mark.parametrize("in_the_same_poll", [False, True])
@pytest.mark.parametrize("urgent", [("sku,stock", "A,0"), ("sku,published", "A,no")])
@pytest.mark.parametrize("long_file", ["prices", "catalogue"])
def test_a_sell_out_does_not_wait_and_is_not_undone(
    commands, file, redis_server, monkeypatch, urgent, long_file, in_the_same_poll
):
    header = "sku,title,price,stock"
    commands.update(file(header, *(f"{i},Mug,5,9" for i in IDS)), "--full")
    follower, meanwhile = Follower(lambda: redis_server.client, None, now=(now := Clock())), []
    follower.poll()
    if long_file == "prices":
        commands.update(file("sku,price", *(f"{i},7" for i in IDS)))
    else:
        commands.update(file(header, *(f"{i},Mug,7,9" for i in IDS)), "--full")
    if in_the_same_poll:
        commands.update(file(*urgent))
    step = "restocked" if long_file == "prices" else "decode"
    original = getattr(Assortment, step)

    def slowly(*arguments):
        monkeypatch.undo()
        if not in_the_same_poll:
            commands.update(file(*urgent))
        now.time += 1
        arguments[-1]()  # The pause.
        meanwhile.append(follower.snapshot.shop("default").assortment)
        return original(*arguments)

    monkeypatch.setattr(Assortment, step, slowly)
    seen = [shop(follower).assortment, shop(follower).assortment]
    assert [(each.off_sale(), each.price_of("B")) for each in meanwhile + seen] == [
        (["A"], 5),
        (["A"], 7),
        (["A"], 7),
    ]
    commands.update(file("sku,stock,published", "A,3,yes"))
    assert shop(follower).assortment.off_sale() == []
