"""SQL expressions that read one cell, in syntax that both DuckDB and Spark accept."""

import re
from collections.abc import Iterable

from understudy_models.tables.cells import NEVER, UNSET
from understudy_models.tables.engine import Engine
from understudy_models.tables.formats import WORDS

NO_TEXT = "CAST(NULL AS STRING)"


def among(engine: Engine, cell: str, words: Iterable[str]) -> str:
    return f"{cell} IN ({', '.join(map(engine.text, words))})"


def says(engine: Engine, cell: str, words: Iterable[str]) -> str:
    """SQL for whether the cell is one of the words, ignoring case, spaces, `-` and `_`."""
    squeezed = {re.sub("[-_ ]", "", word.lower()) for word in words}
    said = among(engine, f"translate(lower({cell}), '-_ ', '')", sorted(squeezed))
    return f"coalesce({said}, false)"


def stated(engine: Engine, cell: str) -> str:
    """SQL for the cell, or NULL if it is blank or a placeholder such as `N/A`."""
    return f"CASE WHEN NOT {among(engine, cell, ['', *WORDS['null']])} THEN {cell} END"


def identifier(engine: Engine, cell: str) -> str:
    """SQL for a cleaned order or customer id. `ids.customer_id` does the same in Python."""
    wrapped = engine.text("""^(?:="|')([^"]*)"?$""")
    return f"""CASE WHEN {cell} LIKE '%@%' THEN lower({cell})
        WHEN {cell} LIKE '="%"' OR {cell} LIKE {engine.text("'%")}
            THEN trim(regexp_extract({cell}, {wrapped}, 1))
        WHEN {cell} LIKE '%.0%' AND regexp_like({cell}, '^[0-9]+[.]0+$')
            THEN split_part({cell}, '.', 1)
        ELSE {stated(engine, cell)} END"""


def customer(engine: Engine, cell: str) -> str:
    """SQL for a customer's cleaned id, or NULL for a guest."""
    nobody = [word.lower() for kind in ("null", "missing", "guests") for word in WORDS[kind]]
    return f"""CASE WHEN {cell} LIKE '%@%' THEN lower({cell})
        WHEN NOT {among(engine, f"lower({cell})", nobody)}
        THEN nullif(nullif({identifier(engine, cell)}, '0'), '') END"""


def marked(engine: Engine, cell: str) -> str:
    """Whether a cell says yes, or holds a real date or an amount."""
    unset = among(engine, f"lower({cell})", sorted(UNSET))
    return f"""CASE WHEN {cell} IS NULL OR {unset} THEN false
        ELSE NOT regexp_like({cell}, '{NEVER}') END"""
