"""A server's copy of every store's stock: in memory, in step with Redis, and on disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast
from urllib.parse import unquote

from redis import Redis

from understudy.state.redis import stock, stock_index
from understudy.state.redis.stock import NO_STOCK, STOCK, Stock
from understudy.state.redis.versions import Version
from understudy_models.catalog import buckets
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.stock import Index
from understudy_models.files import file_name, write_whole
from understudy_models.table_lines import Pause, no_pause


@dataclass
class _Applied:
    listed: Assortment  # As the catalogue has it.
    index: Index
    stock: Stock
    result: Assortment


class StockCopy:
    def __init__(self, saved: Mapping[str, Stock], pause: Pause = no_pause) -> None:
        self.tables = dict(saved)  # Replaced rather than changed, so other threads may read it.
        self._pause = pause
        self._tokens: dict[str, str | None] = {}
        self._checksums: dict[str, dict[int, bytes]] = {}
        self._lacking: dict[str, set[int]] = {}
        self._applied: dict[str, _Applied] = {}

    @property
    def behind(self) -> set[str]:
        """The stores of which Redis lacks what this copy has. `stock.put_back` mends that."""
        return {store for store, numbers in self._lacking.items() if numbers}

    def poll(self, redis: Redis, heads: Mapping[tuple[str, str], str]) -> None:
        for store in {store for kind, store in heads if kind == STOCK} | self.tables.keys():
            token = heads.get((STOCK, store))
            if store not in self._tokens or token != self._tokens[store]:
                self._pull(redis, store)
                self._tokens[store] = token

    def apply(
        self, store: str, version: Version, listed: Assortment, pause: Pause | None = None
    ) -> Assortment:
        """The same object for as long as what is on sale stays the same. Raises `Corrupt`."""
        pause, now = pause or self._pause, self.tables.get(store, NO_STOCK)
        last = self._applied.get(store)
        if last is None or last.listed is not listed:
            last = _Applied(listed, stock_index.index_of(version, pause), NO_STOCK, listed)
        if last.stock is not now:
            last.result = stock.restocked(last.result, last.index, now, last.stock, pause)
            last.stock = now
        self._applied[store] = last
        return last.result

    def _pull(self, redis: Redis, store: str) -> None:
        found = cast(dict[bytes, bytes], redis.hgetall(stock.Keys(store).checksums))
        checksums = {int(number): checksum for number, checksum in found.items()}
        held = dict(self.tables.get(store, NO_STOCK).buckets)
        seen, lacking = self._checksums.get(store, {}), set(self._lacking.get(store, ()))
        for number in checksums.keys() | held.keys():
            if number in lacking or number not in seen or checksums.get(number) != seen[number]:
                theirs = stock.read_bucket(redis, store, number)
                if bucket := stock.merged(held.get(number), theirs, self._pause):
                    held[number] = bucket
                (lacking.add if bucket and bucket != theirs else lacking.discard)(number)
        self.tables = self.tables | {store: Stock(held)}
        self._checksums[store], self._lacking[store] = checksums, lacking


class StockFolder:
    """A file for each bucket. Several processes may share it: what they write is merged."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "stock-v1"  # The number is the version of the format.
        self._saved: dict[str, dict[int, bytes]] = {}

    def load(self) -> tuple[dict[str, Stock], list[str]]:
        """The tables, and what is damaged."""
        found: dict[str, dict[int, bytes]] = {}
        problems = []
        for path in self._folder.glob("*/[0-9]*"):
            try:
                buckets.unpack(content := path.read_bytes() or b"empty")
                found.setdefault(unquote(path.parent.name), {})[int(path.name)] = content
            except (OSError, ValueError) as error:
                problems.append(f"{path} is damaged: {error}")
        return {store: Stock(held) for store, held in found.items()}, problems

    def save(self, tables: Mapping[str, Stock], pause: Pause = no_pause) -> None:
        """Writes what has changed, and all of a store whose folder has gone."""
        for store, table in tables.items():
            folder = self._folder / file_name(store)
            if not folder.is_dir():
                self._saved.pop(store, None)
            saved = self._saved.setdefault(store, {})
            for number, ours in table.buckets.items():
                if saved.get(number) is not ours:
                    path = folder / str(number)
                    theirs = path.read_bytes() if path.is_file() else None
                    if (bucket := stock.merged(ours, theirs, pause)) != theirs:
                        write_whole(path, bucket)
                    saved[number] = ours
