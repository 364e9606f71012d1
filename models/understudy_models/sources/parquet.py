"""Writes a query's result or a data frame as Parquet, which both DuckDB and Spark can read."""

from collections.abc import Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from understudy_models.errors import UserError
from understudy_models.tables import duck


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def write_parquet(
    connection: DuckDBPyConnection, rows: DuckDBPyRelation, path: Path, names: Sequence[str]
) -> None:
    """Writes the rows. `SELECT *` over a join repeats column names: equal columns are merged,
    differing `id` columns are renamed, and any other clash is an error.
    """
    connection.execute("SET preserve_insertion_order = true")
    rows.create_view("_result")
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names, 1):
        places.setdefault(name.lower(), []).append(place)
    columns = []
    for key, (first, *others) in places.items():
        name = names[first - 1]
        cells = [f"#{place}::TEXT" for place in (first, *others)]
        differ = " OR ".join(f"{cells[0]} IS DISTINCT FROM {cell}" for cell in cells[1:])
        if not others or not connection.execute(f"FROM _result WHERE {differ} LIMIT 1").fetchall():
            columns.append(f"#{first} AS {identifier(name or f'column {first}')}")
        # Joined tables often each have an `id` column. Rename all of them, so that none is mistaken
        # for the id of an order or an order line.
        elif key == "id":
            columns += [f'#{place} AS "id of column {place}"' for place in (first, *others)]
        else:
            raise UserError(
                f"two different columns are named {name!r}: select one, or rename the other"
            )
    selected = f"SELECT {', '.join(columns)} FROM _result"
    connection.execute(f"COPY ({selected}) TO {duck.text(str(path))} (FORMAT parquet)")
