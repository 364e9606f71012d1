"""The user's SQL over files, each a table named after its file or folder."""

import re
from dataclasses import replace
from pathlib import Path

import duckdb

from understudy_models.errors import UserError
from understudy_models.sources.parquet import identifier, write_parquet
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import Inputs

_ONLY_TABLE = "orders"
_SUFFIX = re.compile(r"(\.[a-z][a-z0-9]*)?(\.gz)?$", re.I)
# These are raised before any row is read, so they cannot quote one.
_MISTAKES = (duckdb.ParserException, duckdb.CatalogException, duckdb.BinderException)


def queried(inputs: Inputs, query: str, result: Path) -> Inputs:
    """The inputs with the query's result in place of their orders."""
    tables = _tables(inputs)
    with duck_engine() as engine:
        connection = engine.connection
        for name, paths in tables.items():
            rows = " UNION ALL BY NAME ".join(f"({engine.named_rows(p, inputs)})" for p in paths)
            engine.view(identifier(name), rows)
        connection.execute("SET TimeZone = ?", [inputs.zone.key])
        try:
            statements = connection.extract_statements(query)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise UserError("--query must be one SELECT")
            selected = connection.sql(query)
            write_parquet(connection, selected, result, selected.columns)
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except _MISTAKES as error:
            cause = str(error).partition("\n\nLINE")[0]
            raise UserError(
                f"--query: {cause}\nIts tables are {', '.join(map(identifier, tables))}. Every "
                "cell of a text file is text: compare numbers as in quantity::INTEGER > 0."
            ) from None
        except duckdb.Error as error:
            raise UserError(
                f"--query failed on a row ({type(error).__name__}): a cell does not fit a cast "
                "(TRY_CAST makes it NULL), a line is malformed, or the temporary disk is full"
            ) from None
    origins = {**inputs.origins, result: f"a query over {inputs.name}"}
    return replace(inputs, orders=(result,), origins=origins)


def _tables(inputs: Inputs) -> dict[str, list[Path]]:
    """Files of one name, in different folders, are one table."""
    tables: dict[str, list[Path]] = {}
    for path in dict.fromkeys(inputs.orders):
        name = path.resolve().name if path.is_dir() else _SUFFIX.sub("", path.name)
        # `order-items.csv` is both "order-items" and order_items.
        for spelling in dict.fromkeys((name.lower(), re.sub(r"\W+", "_", name.lower()))):
            tables.setdefault(spelling or _ONLY_TABLE, []).append(path)
    if len(inputs.orders) == 1:
        tables[_ONLY_TABLE] = list(inputs.orders)
    return tables
