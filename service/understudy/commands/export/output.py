"""Writes the export as CSV or Parquet, atomically and readable only by its owner."""

import csv
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import duckdb

from understudy_models.errors import UserError
from understudy_models.tables import duck

COLUMNS = {
    "user_id": "VARCHAR",
    "rank": "INTEGER",
    "product_id": "VARCHAR",
    "score": "DOUBLE",
    "title": "VARCHAR",
    "source": "VARCHAR",
    "fallback_reason": "VARCHAR",
}
Row = tuple[str, int, str, float | None, str, str, str]
WriteRows = Callable[[Iterable[Row]], None]

# Matches each position in a text where a spreadsheet would start a formula. That includes the
# position after a semicolon, which separates CSV cells in many locales.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r])")


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"--out {path} must end in .csv or .parquet")
    if not path.parent.is_dir():
        raise UserError(f"--out {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"--out {path}: the folder {path.parent} is not writable")


@contextmanager
def writing(path: Path) -> Iterator[WriteRows]:
    as_parquet = path.suffix.lower() == ".parquet"
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
        draft = Path(folder, "rows.csv")
        with draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(COLUMNS)
            yield lambda rows: writer.writerows(rows if as_parquet else map(_inert_row, rows))
        if as_parquet:
            draft = _as_parquet(draft)
        draft.chmod(0o600)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)


def _inert_row(row: Row) -> Row:
    user_id, rank, product_id, score, title, source, reason = row
    return _inert(user_id), rank, _inert(product_id), score, _inert(title), _inert(source), reason


@lru_cache(maxsize=2**16)
def _inert(text: str) -> str:
    return _FORMULA.sub("'", text)


def _as_parquet(rows: Path) -> Path:
    parquet = rows.with_suffix(".parquet")
    with duck.connect() as (connection, _):
        try:
            connection.execute(
                f"""SET preserve_insertion_order = true; SET threads = 1;
                SET memory_limit = '256MB';
                COPY (FROM read_csv({duck.file_pattern(rows)}, columns = {COLUMNS}, header = true,
                    auto_detect = false, delim = ',', quote = '"', escape = '"',
                    hive_partitioning = false))
                TO {duck.text(str(parquet.absolute()))} (FORMAT parquet, COMPRESSION zstd)"""
            )
        except duckdb.IOException as error:
            raise UserError(f"the Parquet file could not be written: {error}") from None
    return parquet
