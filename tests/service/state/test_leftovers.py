from understudy.state.replica.leftovers import Leftovers


def test_a_table_is_freed_in_steps_and_only_once_nothing_uses_it():
    leftovers, pauses, table = Leftovers(), [], dict.fromkeys(map(str, range(1000)))
    leftovers.watch([table])
    reader = iter(table)
    del table
    leftovers.sweep(lambda: pauses.append(1))
    assert not pauses
    assert len(list(reader)) == 1000

    leftovers.sweep(lambda: pauses.append(1))
    assert len(pauses) > 10
