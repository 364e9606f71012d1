"""Encodes large dicts as short JSON lines, so that a server can decode them a little at a time."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

# A callback that long work calls between short steps. A server passes `GiveWay`, which sleeps
# briefly to let request threads run.
Pause = Callable[[], None]
Line = tuple[str, dict[str, Any]]  # A table's name, and some of its entries.
Encoded = bytes | Iterable[bytes]  # Encoded JSON lines, as one block of bytes or line by line.

ENTRIES_PER_LINE = 512


def no_pause() -> None:
    pass


def encode_tables(tables: Mapping[str, Mapping[str, Any]]) -> bytes:
    return encode_lines((name, part) for name, table in tables.items() for part in _parts(table))


def decode_tables(content: Encoded, pause: Pause = no_pause) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for name, part in decode_lines(content, pause):
        tables.setdefault(name, {}).update(shared(part))
    return tables


def encode_lines(lines: Iterable[Line]) -> bytes:
    return msgspec.json.Encoder().encode_lines(lines)


def decode_lines(content: Encoded, pause: Pause = no_pause) -> Iterator[Line]:
    for line in io.BytesIO(content) if isinstance(content, bytes) else content:
        yield msgspec.json.decode(line, type=Line)
        pause()


def _parts(table: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    part, size = {}, 0
    for key, value in table.items():
        part[key] = value
        size += 1 + len(value) if isinstance(value, list | tuple) else 1
        if size >= ENTRIES_PER_LINE:
            yield part
            part, size = {}, 0
    yield part


def shared(part: dict[str, Any]) -> dict[str, Any]:
    """Interns the entries' strings in place, so that a repeated id takes memory only once."""
    for key, value in part.items():
        if isinstance(value, str):
            part[key] = sys.intern(value)
        elif isinstance(value, list):
            part[key] = list(map(sys.intern, value))
    return part
