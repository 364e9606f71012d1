"""What a catalogue says of each product, in columns: small, and quick to load and to free."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice, pairwise

import msgspec

from understudy_models.table_lines import ENTRIES_PER_LINE


class Rows(msgspec.Struct):
    """Some products' facts as they are stored."""

    ids: list[str]
    category_keys: list[str]
    titles: list[str]
    brands: list[str]
    prices: list[float]
    added: list[float]


@dataclass
class Labels:
    """A column with few distinct texts."""

    distinct: list[str] = field(default_factory=list)
    numbers: "array[int]" = field(default_factory=lambda: array("i"))  # By row, into `distinct`.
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


@dataclass
class Texts:
    """A column of texts, end to end."""

    utf8: bytearray = field(default_factory=bytearray)
    starts: "array[int]" = field(default_factory=lambda: array("q", [0]))

    def __getitem__(self, row: int) -> str:
        return self.utf8[self.starts[row] : self.starts[row + 1]].decode()

    def between(self, start: int, stop: int) -> list[str]:
        return [self.utf8[a:b].decode() for a, b in pairwise(self.starts[start : stop + 1])]

    def extend(self, texts: Sequence[str]) -> None:
        encoded = list(map(str.encode, texts))
        self.starts.extend(islice(accumulate(map(len, encoded), initial=len(self.utf8)), 1, None))
        self.utf8 += b"".join(encoded)


@dataclass
class Facts:
    """A row for each served id, on sale or not. It is only extended while it is being built."""

    row_of: dict[str, int] = field(default_factory=dict)
    category_keys: Labels = field(default_factory=Labels)
    titles: Texts = field(default_factory=Texts)
    brands: Labels = field(default_factory=Labels)
    prices: "array[float]" = field(default_factory=lambda: array("d"))  # 0 if unknown
    added: "array[float]" = field(default_factory=lambda: array("d"))  # 0 if unknown

    @cached_property
    def ids(self) -> list[str]:
        """Made on demand: a gateway needs none, and the garbage collector would walk through it."""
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

    def in_parts(self) -> Iterator[Rows]:
        for start in range(0, len(self.ids), ENTRIES_PER_LINE):
            stop = start + ENTRIES_PER_LINE
            yield Rows(
                self.ids[start:stop],
                self.category_keys.between(start, stop),
                self.titles.between(start, stop),
                self.brands.between(start, stop),
                self.prices[start:stop].tolist(),
                self.added[start:stop].tolist(),
            )
