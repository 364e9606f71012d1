import gzip
from pathlib import Path

import pytest

from tests.support.databases import BUCKET, aws_settings
from tests.support.exports import AS_OF, HEADER, bought, write
from tests.support.processes import free_port
from understudy import api
from understudy_models.errors import TryAgain, UserError

pytestmark = pytest.mark.slow


@pytest.fixture
def put(s3, tmp_path):
    def put(key, rows):
        body = write(tmp_path / "upload", rows).read_bytes()
        s3.put_object(Bucket=BUCKET, Key=key, Body=body)
        return f"s3://{BUCKET}/{key}"

    return put


def lines(**buyers):
    return [HEADER, *bought(buyers)]


def test_one_object_and_a_catalogue(put, ranking):
    orders = put("one/Orders März+1", lines(A=3, B=2, C=1))
    catalog = put("one/products.csv", [["sku", "title"], ["B", "b"], ["A", "a"]])
    assert ranking(orders) == ["A", "B", "C"]
    assert ranking(orders, catalog=Path(catalog)) == ["A", "B"]


def test_a_prefix_is_a_folder_and_a_pattern_chooses_within_it(put, ranking):
    put("days/2026/01.csv", lines(A=3))
    put("days/2026/02.tsv.txt", lines(B=2))
    put("days/_temporary/03.csv", lines(X=9))
    put("days/notes.pdf", [["no export"]])
    put("days-old/01.csv", lines(Y=9))
    assert ranking("s3://shop/days") == ranking("s3a://shop/days/") == ["A", "B"]
    assert ranking("s3://shop/days/*.csv") == ["A"]
    assert ranking("s3://shop/days", query="FROM days WHERE product_id <> 'A'") == ["B"]


def test_the_parts_that_a_warehouse_unloads_are_read(s3, ranking, tmp_path):
    for key, rows in (("0000_part_00.gz", lines(A=3)), ("0001_part_00.gz", lines(B=2))):
        body = gzip.compress(write(tmp_path / "upload", rows).read_bytes())
        s3.put_object(Bucket=BUCKET, Key=f"unload/{key}", Body=body)
    assert ranking("s3://shop/unload/") == ["A", "B"]


def test_a_catalogue_may_be_a_folder_of_parts(put, ranking):
    put("goods/0000_part_00", [["sku", "stock"], ["A", 1]])
    put("goods/0001_part_00", [["sku", "stock"], ["B", 1]])
    assert ranking(put("sold.csv", lines(A=3, B=2, C=1)), catalog="s3://shop/goods/") == ["A", "B"]


def test_a_delta_table_is_refused_by_name(put, ranking):
    put("delta/day=1/part-0.csv", lines(A=1))
    put("delta/_delta_log/00000000000000000000.json", [["{}"]])
    for address in ("s3://shop/delta", "s3://shop/delta/day=1/"):
        with pytest.raises(UserError, match="Delta Lake"):
            ranking(address)


def test_errors_name_the_address_and_not_the_copy(put, ranking):
    with pytest.raises(UserError, match=r"^s3://shop/bad/notes\.csv has no column"):
        ranking(put("bad/notes.csv", [["a", "b"], [1, 2]]).removesuffix("notes.csv"))


@pytest.mark.parametrize(
    ("address", "changed", "cause"),
    [
        ("s3://shop/nothing.csv", {}, "is not there"),
        ("s3://nowhere/orders.csv", {}, "NoSuchBucket"),
        ("s3://shop/orders.csv", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ("s3://shop/orders.csv", {"AWS_ACCESS_KEY_ID": ""}, "no credentials"),
    ],
)
def test_mistakes_are_not_worth_a_retry(s3, ranking, monkeypatch, address, changed, cause):
    for name, value in changed.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=cause) as failure:
        ranking(address)
    assert not isinstance(failure.value, TryAgain)


def test_a_server_that_is_down_is_worth_a_retry(s3, ranking, monkeypatch):
    for name, value in aws_settings(free_port()).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(TryAgain, match="did not answer"):
        ranking("s3://shop/orders.csv")


def test_spark_takes_the_address_too(put, redis_server):
    pytest.importorskip("pyspark")
    put("spark/01.csv", lines(A=3, B=2))
    options = {"as_of": AS_OF, "engine": "spark", "spark_master": "local[2]"}
    report = api.refresh("s3://shop/spark/", redis_url=redis_server.url, **options)
    assert report["buyers"] == {"A": 3, "B": 2}
