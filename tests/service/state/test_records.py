import json

import pytest

from tests.support.following import block, shop
from understudy.state.records import records
from understudy.state.records.encoding import KINDS, decoded, entry_of
from understudy.state.records.kinds import (
    Block,
    Erasure,
    Holdout,
    JobRun,
    Promotion,
    Refresh,
    RolloutClaim,
    RolloutStage,
    ShareChange,
    Switch,
)
from understudy.state.redis import keys

EARLIER = (ShareChange(1.0, 0, "shadow"),)
SAMPLES = [
    Block(store="a:b", product_id="신발 41", served_as={"a:b": "신발"}, note="recall"),
    Switch(store="", off=True, by="sre@host", at=2.5),
    Refresh(store="s", refused=True, note="too few"),
    JobRun(store="s", job="train", failed=True, note="no orders"),
    Erasure(store="s", pseudonym=2**64 - 1, key_fingerprint="k"),
    RolloutStage(store="s", stage="canary", percent=0.01, earlier=EARLIER),
    RolloutClaim(store="s", candidate="model two", stage_at=1_800_000_000.25),
    Holdout(store="s", percent=2.5, earlier=EARLIER),
    Promotion(store="s", brand="Acme", position=2, placement="related", ends=9.0),
]


def encode(record):
    return entry_of(record).value


def test_every_kind_is_read_as_it_was_written_and_has_the_first_releases_fields():
    assert set(map(type, SAMPLES)) == KINDS.keys()
    for record in SAMPLES:
        assert list(decoded([entry_of(record)])) == [record]
        assert json.loads(encode(record)).keys() >= {
            "kind",
            "store",
            "subject",
            "value",
            "at",
            "by",
        }


def test_only_erasures_are_left_out_of_the_decisions(redis):
    for record in SAMPLES:
        records.add(redis, record)
    assert set(map(type, records.read_decisions(redis))) == KINDS.keys() - {Erasure}
    assert [records.is_forgotten(redis, s, 2**64 - 1) for s in ("s", "t")] == [True, False]


@pytest.mark.parametrize("damage", [{"value": "?"}, {"kind": "new"}, {"at": "soon"}])
def test_a_damaged_record_hides_no_other(redis, damage):
    block(redis, "A")
    redis.hset(keys.RECORDS, "block:x:y", json.dumps(json.loads(encode(SAMPLES[0])) | damage))
    assert [record.subject for record in records.read(redis)] == ["A"]


def test_promoting_again_moves_a_promotion_and_withdrawing_ends_it(redis, start):
    follower = start()
    for product_id, position in [("A", 1), ("B", 2), ("A", 3)]:
        records.add(redis, Promotion(store="default", product_id=product_id, position=position))
    assert [(p.product_id, p.position) for p in shop(follower).promotions] == [("A", 3), ("B", 2)]
    records.add(redis, Promotion(store="", product_id="A", position=3, withdrawn=True))
    assert [p.product_id for p in shop(follower).promotions] == ["B"]


def test_a_block_that_the_log_does_not_mention_is_seen(redis, start):
    """As the first release's command writes it."""
    follower = start()
    redis.hset(keys.RECORDS, "block:default:A", encode(Block(store="default", product_id="A")))
    redis.hset(keys.HEADS, "records", "another")
    block(redis, "B")
    assert shop(follower).blocked == {"A", "B"}
