"""Products' categories, titles, brands, prices and dates, stored by column to save memory."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, islice
from typing import Any

import msgspec

from understudy_models.table_lines import ENTRIES_PER_LINE


class Rows(msgspec.Struct):
    """A batch of products in stored form: parallel lists with one element for each product."""

    ids: list[str]
    category_keys: list[str]
    titles: list[str]
    brands: list[str]
    prices: list[float]
    added: list[float]


@dataclass
class Labels:
    """A column of often repeated strings, such as brands, that stores each distinct string once."""

    distinct: list[str] = field(default_factory=list)
    # For each row, the index of its string in `distinct`.
    numbers: "array[int]" = field(default_factory=lambda: array("i"))
    _number_of: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, row: int) -> str:
        return self.distinct[self.numbers[row]]

    def between(self, start: int, stop: int) -> list[str]:
        return list(map(self.distinct.__getitem__, self.numbers[start:stop]))

    def extend(self, labels: Sequence[str]) -> None:
        for label in dict.fromkeys(labels):
            if label not in self._number_of:
                self._number_of[label] = len(self.distinct)
                self.distinct.append(label)
        self.numbers.extend(map(self._number_of.__getitem__, labels))

    def changed(self, labels: Mapping[int, str]) -> "Labels":
        new = Labels(self.distinct[:], array("i"), dict(self._number_of))
        new.extend(list(labels.values()))
        new.numbers = _changed(self.numbers, dict(zip(labels, new.numbers, strict=True)))
        return new


@dataclass
class Texts:
    """A column of strings, concatenated in one buffer."""

    utf8: bytearray = field(default_factory=bytearray)
    starts: "array[int]" = field(default_factory=lambda: array("q", [0]))
    # Row number -> a newer string, which overrides the one in `utf8`.
    changes: Mapping[int, str] = field(default_factory=dict)

    def __getitem__(self, row: int) -> str:
        if row in self.changes:
            return self.changes[row]
        return self.utf8[self.starts[row] : self.starts[row + 1]].decode()

    def changed(self, texts: Mapping[int, str]) -> "Texts":
        return replace(self, changes={**self.changes, **texts})

    def extend(self, texts: Sequence[str]) -> None:
        encoded = list(map(str.encode, texts))
        self.starts.extend(islice(accumulate(map(len, encoded), initial=len(self.utf8)), 1, None))
        self.utf8 += b"".join(encoded)


@dataclass
class Facts:
    """A table with one row for each product, on sale or not. Call `extend` only while
    building it.
    """

    row_of: dict[str, int] = field(default_factory=dict)
    category_keys: Labels = field(default_factory=Labels)
    titles: Texts = field(default_factory=Texts)
    brands: Labels = field(default_factory=Labels)
    prices: "array[float]" = field(default_factory=lambda: array("d"))  # 0 if unknown
    added: "array[float]" = field(default_factory=lambda: array("d"))  # 0 if unknown
    # In a changed copy, the `Facts` object that was first loaded. This reference keeps that object,
    # and so the tables that the copies share with it, from being freed.
    origin: "Facts | None" = field(default=None, compare=False)

    @cached_property
    def ids(self) -> list[str]:
        """The ids in row order. Built on demand, because a gateway never needs the list and a large
        list slows down garbage collection.
        """
        return list(self.row_of)

    def extend(self, rows: Rows) -> None:
        if len({len(column) for column in msgspec.structs.astuple(rows)}) > 1:
            raise ValueError("the products' columns differ in length")
        first = len(self.row_of)
        self.row_of.update(zip(rows.ids, range(first, first + len(rows.ids)), strict=True))
        self.category_keys.extend(rows.category_keys)
        self.titles.extend(rows.titles)
        self.brands.extend(rows.brands)
        self.prices.extend(rows.prices)
        self.added.extend(rows.added)

    def changed(self, rows: Rows) -> "Facts":
        """A copy with these rows replaced or added, which shares the unchanged columns."""
        new, count = copy(self), len(self.row_of)
        new.origin = self.origin or self
        if added := [i for i in rows.ids if i not in self.row_of]:
            new.row_of = self.row_of | {i: row for row, i in enumerate(added, count)}
            vars(new).pop("ids", None)
        numbers, is_changed = [new.row_of[i] for i in rows.ids], False
        for name in ("category_keys", "titles", "brands", "prices", "added"):
            column, values = getattr(self, name), zip(numbers, getattr(rows, name), strict=True)
            if cells := {row: v for row, v in values if row >= count or column[row] != v}:
                is_array, is_changed = isinstance(column, array), True
                setattr(new, name, _changed(column, cells) if is_array else column.changed(cells))
        return new if is_changed else self

    def in_parts(self) -> Iterator[Rows]:
        for start in range(0, len(self.ids), ENTRIES_PER_LINE):
            stop = start + ENTRIES_PER_LINE
            yield Rows(
                self.ids[start:stop],
                self.category_keys.between(start, stop),
                [self.titles[row] for row in range(start, min(stop, len(self.ids)))],
                self.brands.between(start, stop),
                self.prices[start:stop].tolist(),
                self.added[start:stop].tolist(),
            )


def _changed(column: "array[Any]", cells: Mapping[int, Any]) -> "array[Any]":
    new = column + array(column.typecode, [0] * (max(cells) + 1 - len(column)))
    for row, value in cells.items():
        new[row] = value
    return new
