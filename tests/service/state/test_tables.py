from hypothesis import given
from hypothesis import strategies as st

from understudy.state.tables import Entry, StateTable

STAMPS = st.dictionaries(st.sampled_from([f"key {n}" for n in range(600)]), st.integers(0, 5))


def table(stamps):
    return StateTable(Entry).updated(
        {k: Entry(float(at), b"at %d" % at) for k, at in stamps.items()}
    )


def stamps_in(found):
    return {key: entry.stamp for key, entry in found.changes_since(StateTable(Entry))}


@given(STAMPS, STAMPS)
def test_for_each_key_the_later_entry_wins_in_either_order(one, other):
    later = {key: max(one.get(key, 0), other.get(key, 0)) for key in one | other}
    merged = table(one).merged(table(other))
    assert stamps_in(merged) == later
    assert merged == table(other).merged(table(one)) == merged.merged(table(one))


def test_a_change_leaves_the_other_buckets_as_they_are():
    before = table({str(n): 1 for n in range(2000)})
    after = before.merged(table({"7": 2}))
    assert len(after.buckets_changed_since(before)) == 1
    assert [key for key, _ in after.changes_since(before)] == ["7"]
