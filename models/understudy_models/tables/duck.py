"""Opens DuckDB with a memory limit and no extension downloads, and builds SQL that reads files."""

import csv
import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from understudy_models.errors import UserError
from understudy_models.tables.scratch import scratch_folder

if TYPE_CHECKING:  # Reading a small text file must not wait for DuckDB to load.
    import duckdb

_NESTED = re.compile(r"^(STRUCT|MAP|UNION)|\]$")
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


class Nested(str):
    """The name of a field that holds lists or objects."""


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def file_pattern(path: Path) -> str:
    return text(glob.escape(str(path.absolute())))


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def connect() -> Iterator[tuple["duckdb.DuckDBPyConnection", Path]]:
    """Yields a DuckDB connection, and the private temporary folder for data that exceeds memory."""
    import duckdb

    with (
        scratch_folder() as scratch,
        duckdb.connect(config=_OFFLINE | {"temp_directory": f"{scratch}/spill"}) as connection,
    ):
        connection.execute(
            """SET memory_limit = '1400MB'; SET TimeZone = 'UTC'; SET enable_progress_bar = false;
            SET threads = least(current_setting('threads'), 4);
            SET preserve_insertion_order = false; SET max_expression_depth = 100000"""
        )
        yield connection, scratch


def csv_source(path: Path, width: int, delimiter: str = ",", *, padded: bool = False) -> str:
    """Returns SQL that reads a CSV file as text columns c0, c1 and so on. The format is not
    auto-detected, and a malformed line is an error.

    Where short lines are padded, a line break in a cell is an error too. `parallel = false` would
    allow it, but would take all that follows an unclosed quote for one cell.
    """
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width))
    return f"""read_csv({file_pattern(path)}, columns = {{{columns}}}, auto_detect = false,
        header = true, delim = {text(delimiter)}, quote = '"', escape = '"',
        null_padding = {padded},
        compression = '{"gzip" if is_gzip(path) else "none"}', hive_partitioning = false)"""


def write_csv(path: Path, rows: Iterable[Sequence[object]], width: int) -> str:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(range(width))
        writer.writerows(rows)
    return csv_source(path, width)


def json_shapes(path: Path) -> list[str]:
    """Returns each distinct structure (keys and types) of the objects in a JSON Lines file, or an
    empty list if any line is invalid.
    """
    import duckdb

    lines = f"""read_ndjson_objects({file_pattern(path)},
        compression = '{"gzip" if is_gzip(path) else "uncompressed"}', hive_partitioning = false)"""
    with connect() as (connection, _):
        try:
            found = connection.execute(
                f"SELECT DISTINCT json_structure(json) FROM {lines} ORDER BY 1"
            )
            return [shape for (shape,) in found.fetchall()]
        except duckdb.InvalidInputException:
            return []


def parquet_source(path: Path) -> str:
    return f"read_parquet({file_pattern(path)}, hive_partitioning = false)"


def parquet_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    import duckdb

    with connect() as (connection, _):
        try:
            connection.execute("SET preserve_insertion_order = true")
            fields = connection.execute(f"DESCRIBE FROM {parquet_source(path)}").fetchall()
            yield 0, [Nested(name) if _NESTED.search(kind) else name for name, kind, *_ in fields]
            connection.execute(
                f"SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM {parquet_source(path)}"
            )
            for number, row in enumerate(iter(connection.fetchone, None), 1):
                yield number, list(row)
        except duckdb.Error:
            raise UserError(f"{path} is cut short or damaged: is it still being written?") from None
