"""Runs the user's SQL over files. Each file or folder is a table of the same name."""

import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from understudy_models.errors import UserError
from understudy_models.sources.contents import Contents
from understudy_models.sources.parquet import identifier, write_parquet
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import Inputs

_SUFFIX = re.compile(r"(\.[a-z][a-z0-9]*)?(\.gz)?$", re.I)
# These errors are raised before any row is read, so their messages cannot quote customer data.
_MISTAKES = (duckdb.ParserException, duckdb.CatalogException, duckdb.BinderException)


def write_result(
    query: str, files: Sequence[Path], contents: Contents, inputs: Inputs, result: Path
) -> None:
    tables, flag = _tables(files, contents.tables[0]), contents.query_flag
    with duck_engine() as engine:
        connection = engine.connection
        for name, paths in _named_in(query, tables).items():
            rows = " UNION ALL BY NAME ".join(f"({engine.named_rows(p, inputs)})" for p in paths)
            engine.view(identifier(name), rows)
        connection.execute("SET TimeZone = ?", [inputs.zone.key])
        try:
            statements = connection.extract_statements(query)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise UserError(f"{flag} must be one SELECT")
            selected = connection.sql(query)
            write_parquet(connection, selected, result, selected.columns)
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except _MISTAKES as error:
            cause = str(error).partition("\n\nLINE")[0]
            raise UserError(
                f"{flag}: {cause}\nIts tables are {', '.join(map(identifier, tables))}. Every "
                "cell of a text file is text: compare numbers as in quantity::INTEGER > 0."
            ) from None
        except duckdb.Error as error:
            raise UserError(
                f"{flag} failed on a row ({type(error).__name__}): a cell does not fit a cast "
                "(TRY_CAST makes it NULL), a line is malformed, or the temporary disk is full"
            ) from None


def _tables(paths: Sequence[Path], default_name: str) -> dict[str, list[Path]]:
    """Maps SQL table names to files. Files with the same name in different folders
    form one table.
    """
    tables: dict[str, list[Path]] = {}
    for path in paths:
        for name in _names(path):
            tables.setdefault(name or default_name, []).append(path)
    if len(paths) == 1:
        # The files inside a single given folder are tables too, so that the query can join them.
        inside = sorted(paths[0].glob("[!._]*"))
        tables = {name: [path] for path in inside for name in _names(path)} | tables
        tables.setdefault(default_name, list(paths))
    return tables


def _named_in(query: str, tables: dict[str, list[Path]]) -> dict[str, list[Path]]:
    """The tables that the query mentions. The other files are never opened."""
    return {
        name: paths
        for name, paths in tables.items()
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", query, re.IGNORECASE)
    }


def _names(path: Path) -> set[str]:
    """The table names of a path: `order-items.csv` is both "order-items" and order_items."""
    name = (path.resolve().name if path.is_dir() else _SUFFIX.sub("", path.name)).lower()
    return {name, re.sub(r"\W+", "_", name)}
