"""Saves a pandas, Polars or Arrow data frame as Parquet."""

from pathlib import Path
from typing import Any

import duckdb

from understudy_models.errors import UserError
from understudy_models.sources.parquet import write_parquet
from understudy_models.tables import duck


def save(frame: Any, path: Path) -> None:
    # Polars writes its own Parquet, because DuckDB would need PyArrow to read the frame.
    if write := getattr(frame, "write_parquet", None) or getattr(frame, "sink_parquet", None):
        write(str(path))
        return
    is_pandas = hasattr(frame, "reset_index") and hasattr(frame, "columns")
    if is_pandas and any(frame.index.names):
        indexed = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(indexed)
    with duck.connect() as (connection, _):
        # By default DuckDB guesses an object column's type from only a thousand values.
        connection.execute(f"SET pandas_analyze_sample = {2**62}")
        try:
            connection.register("frame", frame)
            rows = connection.table("frame")
            names = frame.columns if is_pandas else rows.columns
            write_parquet(connection, rows, path, [str(name) for name in names])
        except (duckdb.Error, TypeError) as error:
            # Hide the error's text, which can quote customer data.
            raise UserError(
                f"this {type(frame).__name__} cannot be read ({type(error).__name__}): orders are "
                "a path, an address, or a data frame of pandas, Polars or Arrow"
            ) from None
