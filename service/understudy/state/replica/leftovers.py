"""Frees a replaced release a little at a time. At once, it would hold up every request."""

import sys
from collections.abc import Iterable
from typing import Any

from understudy_models.table_lines import Pause

_AT_ONCE = 32  # Entries, of which each may be a long list.


class Leftovers:
    def __init__(self) -> None:
        # Nothing else refers to the first, so it shows what count that comes to.
        self._tables: list[dict[str, Any]] = [{}]

    def watch(self, tables: Iterable[dict[str, Any]]) -> None:
        self._tables += tables

    def sweep(self, pause: Pause) -> None:
        """Empties the tables that nothing else refers to any longer."""
        counts = list(map(sys.getrefcount, self._tables))
        for at in reversed(range(1, len(counts))):
            if counts[at] == counts[0]:
                table = self._tables.pop(at)
                while table:
                    for _ in range(min(_AT_ONCE, len(table))):
                        table.popitem()
                    pause()
