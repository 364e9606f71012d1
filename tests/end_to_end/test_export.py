"""`understudy export`, held against what a real gateway answers."""

import csv
import json
from collections import defaultdict

import duckdb
import pytest

from tests.support.gateway import PATIENT, Gateway, ModelServer, assortment, ids, publish, reason
from tests.support.processes import free_port, understudy
from tests.support.shop import trained
from understudy.commands.export.output import writing
from understudy.commands.export.users import read_recipients
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.errors import UserError


@pytest.fixture
def export(tmp_path, tmp_path_factory, redis_server):
    def run(users, *options, out="out.csv", check=True):
        (tmp_path / "users.csv").write_text(users)
        files = ("--users", tmp_path / "users.csv", "--out", tmp_path / out)
        place = ("--redis-url", redis_server.url)
        return understudy("export", run.models, *files, *place, *options, check=check)

    run.models = trained(tmp_path_factory)
    publish(redis_server.client, ["lamp", "item-0-1", "item-0-2"])
    return run


def rows_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_shopper_gets_what_the_gateway_gives_them(export, tmp_path, redis_server):
    url = ("--redis-url", redis_server.url)
    in_stock = {f"item-{kind}-{n}": "c" for kind in range(5) for n in range(0, 40, 2)}
    publish(redis_server.client, assortment(in_stock | {"lamp": "c"}))
    understudy("block", "item-0-2", "item-1-4", *url)
    understudy("forget", "shopper-2", *url)
    users = [f"shopper-{n}" for n in range(8)] + ["stranger", "newcomer"]
    with (
        ModelServer(tmp_path, export.models, *url) as model,
        Gateway(tmp_path, redis_server.url, model.url, *PATIENT) as gateway,
    ):
        events = [{"type": "EVENT_TYPE_CART_ADD", "product_id": "item-3-6"}]
        gateway.stub.RecordEvents(pb.RecordEventsRequest(user_id="newcomer", events=events))
        gateway.until(lambda a: not reason(a) and "item-3-6" not in ids(a), user_id="newcomer")
        answers = {user: gateway.recommend(user_id=user, count=5) for user in users}
        before = gateway.metric("understudy_widgets_total")
        summary = json.loads(export("user_id\n" + "\n".join(users), "--count", 5, "--json").stdout)
        assert gateway.metric("understudy_widgets_total") == before

    exported = defaultdict(list)
    for row in rows_in(tmp_path / "out.csv"):
        said = (int(row["rank"]), row["product_id"], row["title"], row["source"])
        exported[row["user_id"]].append((*said, row["fallback_reason"] or None, bool(row["score"])))
    assert exported == {
        user: [
            (rank, product, answer.title, answer.source, reason(answer), not reason(answer))
            for rank, product in enumerate(ids(answer), 1)
        ]
        for user, answer in answers.items()
    }
    assert summary["by_source"] == {"reco_model_v1": 8, "fallback_bestseller": 2}


def test_parquet_keeps_text_as_it_is_and_follows_each_rows_locale_and_opt_out(export, tmp_path):
    export("user_id,locale,opt_out\n007,ko,\n=1+1,,\nshopper-1,,yes\n", out="out.parquet")
    first = duckdb.sql(f"FROM '{tmp_path / 'out.parquet'}' WHERE rank = 1").fetchall()
    assert [(row[0], row[4].isascii(), row[6]) for row in first] == [
        ("007", False, "cold_start"),
        ("=1+1", True, "cold_start"),
        ("shopper-1", True, "opted_out"),
    ]
    assert (tmp_path / "out.parquet").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (lambda: ("--redis-url", f"redis://127.0.0.1:{free_port()}"), 75, "Redis"),
        (lambda: ("--store", "mistyped"), 1, "no lists"),
        (lambda: ("--user-key", "another"), 1, "--user-key"),
        (lambda: ("--min-count", 50), 1, "min_count"),
    ],
)
def test_what_cannot_be_done_right_leaves_the_last_file(export, tmp_path, options, status, cause):
    (tmp_path / "out.csv").write_text("last week's")
    done = export("user_id\nshopper-0\n", *options(), check=False)
    assert (done.returncode, cause in done.stderr) == (status, True)
    assert (tmp_path / "out.csv").read_text() == "last week's"
    assert not list(tmp_path.glob(".draft-*"))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(1)", "\t=1", " =1", "\uff1d1"])
def test_no_cell_of_a_csv_is_a_formula(tmp_path, text):
    with writing(tmp_path / "out.csv") as write:
        write([(text, 1, text, -0.5, text, text, ""), ("a-b", 2, "x;=1", None, "", "", "")])
    first, second = rows_in(tmp_path / "out.csv")
    assert {first[name][0] for name in ("user_id", "product_id", "title", "source")} == {"'"}
    assert (first["score"], second["user_id"], second["product_id"]) == ("-0.5", "a-b", "x;'=1")


def recipients(tmp_path, text):
    (tmp_path / "users.csv").write_text(text)
    with read_recipients(tmp_path / "users.csv", None) as found:
        return [(r.user_id, r.opt_out) for batch in found.batches(2) for r in batch]


@pytest.mark.parametrize(
    "text",
    [
        "user_id\n15221\n007\nAnn@example.com\n",
        "15221\n007\nAnn@example.com",
        'Name;User ID\nx;15221.0\ny;\nz;="007"\nz;15221\nw; Ann@example.com\nw;ann@example.com\n',
    ],
)
def test_each_shopper_is_read_once_as_the_order_reader_spells_them(tmp_path, text):
    assert [user for user, _ in recipients(tmp_path, text)] == ["15221", "007", "Ann@example.com"]


def test_an_opt_out_on_any_line_holds(tmp_path):
    assert recipients(tmp_path, "user_id,opt_out\na,no\na,TRUE\na,\n") == [("a", True)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user_id\n", "names no shopper"),
        ("name,town\nAnn,Ayr\n", "user_id"),
        ("user_id,opt_out\na,perhaps\n", "line 2: opt_out"),
        ("user_id\na\n8.80123E+12\n", "line 3: a spreadsheet"),
        ("user_id\n" + "x" * 300, "256 bytes"),
    ],
)
def test_a_users_file_that_is_unclear_is_refused(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        recipients(tmp_path, text)
