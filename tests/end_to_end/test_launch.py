"""A product's first day, through the commands and both servers."""

from tests.support.gateway import PATIENT, Gateway, ModelServer, ids, reason
from tests.support.processes import understudy
from tests.upgrade.record import KEY, write_shop


def test_a_new_product_is_an_alternative_until_it_sells_out(tmp_path, redis_server):
    def update(text):
        (path := tmp_path / "update.csv").write_text(text)
        understudy("catalog", "update", path, *url)

    write_shop(tmp_path)
    url, models = ("--redis-url", redis_server.url), tmp_path / "models"
    shop = (tmp_path / "orders.csv", "--catalog", tmp_path / "catalog.csv")
    understudy("bestsellers", "refresh", *shop, *url)
    understudy("model", "train", *shop, "--out", models, "--approve", *url, *KEY)
    like = {"placement": "similar", "count": 3}
    with (
        ModelServer(tmp_path, models, *url, *KEY) as model,
        Gateway(tmp_path, redis_server.url, model.url, *PATIENT, *KEY) as gateway,
    ):
        update("sku,title,category\nP1-S,Blue teapot,\nNEW,Red teapot,Home > Room 1\n")
        own = gateway.until(lambda answer: ids(answer)[:1] == ["P1"], product_ids=["NEW"], **like)
        assert not reason(own)
        gateway.until(lambda answer: ids(answer)[:1] == ["NEW"], product_ids=["P1-M"], **like)
        update("sku,stock\nNEW,0\n")
        later = gateway.until(lambda answer: "NEW" not in ids(answer), product_ids=["P1"], **like)
        assert (reason(later), len(later.items)) == (None, 3)
