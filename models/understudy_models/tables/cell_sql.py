"""The SQL that reads one cell, in words that DuckDB and Spark share."""

import re
from collections.abc import Iterable

from understudy_models.tables.cells import NEVER, UNSET
from understudy_models.tables.engine import Engine
from understudy_models.tables.formats import WORDS

NO_TEXT = "CAST(NULL AS STRING)"
# 5.000 is five thousand in much of Europe, where files are separated by semicolons.
_DOTTED = "^-?[1-9][0-9]?[0-9]?([.][0-9]{3})+$"
_WIDE_DIGITS = "".join(map(chr, range(0xFF10, 0xFF1A)))


def among(engine: Engine, cell: str, words: Iterable[str]) -> str:
    return f"{cell} IN ({', '.join(map(engine.text, words))})"


def says(engine: Engine, cell: str, words: Iterable[str]) -> str:
    """Whether it is one of the words, whatever its case and whatever stands between them."""
    squeezed = {re.sub("[-_ ]", "", word.lower()) for word in words}
    said = among(engine, f"translate(lower({cell}), '-_ ', '')", sorted(squeezed))
    return f"coalesce({said}, false)"


def stated(engine: Engine, cell: str) -> str:
    """NULL for whatever stands in an empty cell."""
    return f"CASE WHEN NOT {among(engine, cell, ['', *WORDS['null']])} THEN {cell} END"


def identifier(engine: Engine, cell: str) -> str:
    """Of an order or a customer. `ids.customer_id` does the same for one that is typed."""
    wrapped = engine.text("""^(?:="|')([^"]*)"?$""")
    return f"""CASE WHEN {cell} LIKE '%@%' THEN lower({cell})
        WHEN {cell} LIKE '="%"' OR {cell} LIKE {engine.text("'%")}
            THEN trim(regexp_extract({cell}, {wrapped}, 1))
        WHEN {cell} LIKE '%.0%' AND regexp_like({cell}, '^[0-9]+[.]0+$')
            THEN split_part({cell}, '.', 1)
        ELSE {stated(engine, cell)} END"""


def customer(engine: Engine, cell: str) -> str:
    """NULL for a guest."""
    nobody = [word.lower() for kind in ("null", "missing", "guests") for word in WORDS[kind]]
    return f"""CASE WHEN {cell} LIKE '%@%' THEN lower({cell})
        WHEN NOT {among(engine, f"lower({cell})", nobody)}
        THEN nullif(nullif({identifier(engine, cell)}, '0'), '') END"""


def marked(engine: Engine, cell: str) -> str:
    """Whether a cell says yes, or holds a real date or an amount."""
    unset = among(engine, f"lower({cell})", sorted(UNSET))
    return f"""CASE WHEN {cell} IS NULL OR {unset} THEN false
        ELSE NOT regexp_like({cell}, '{NEVER}') END"""


def dotted(cell: str) -> str:
    return f"regexp_like({cell}, '{_DOTTED}')"


def pointed(cell: str) -> str:
    """Its point cannot stand between thousands, as in 9.50 or 0.500."""
    return f"regexp_like({cell}, '[.]([0-9]{{1,2}}|[0-9]{{4,}})([^0-9]|$)|^-?0[.]')"


def number(cell: str, *, dots_group: bool, money: bool = False) -> str:
    """As in 2, 1.5, 1,5, 5,000, 5 000, 1.234,5, (2) and 2-; money may also name its currency.

    A spreadsheet's #DIV/0! is not zero.
    """
    signed = f"translate({cell}, '{_WIDE_DIGITS}(\u2212) \u00a0\u202f\u2019', '0123456789--')"
    digits = "[.,]?[0-9][0-9.,]*" if money else "^-?([0-9.,]+)-?$"
    bare = f"regexp_extract({signed}, '{digits}', {0 if money else 1})"
    spelled = f"""CASE WHEN {signed} LIKE '%-%' THEN '-' ELSE '' END || CASE
        WHEN regexp_like({bare}, '^[1-9][0-9]{{0,2}}(,[0-9]{{3}})+([.][0-9]+)?$')
            THEN replace({bare}, ',', '')
        WHEN {bare} LIKE '%,%' OR {bare} LIKE '%.%.%'
            THEN replace(replace({bare}, '.', ''), ',', '.')
        ELSE {bare} END"""
    grouped = f"WHEN {dotted(cell)} THEN try_cast(replace({cell}, '.', '') AS DOUBLE)"
    # Not coalesce, out of which DuckDB lifts the slow branch to compute it for every line.
    usual = f"try_cast({cell} AS DOUBLE)"
    return f"""try_cast(CASE {grouped if dots_group else ""}
        WHEN {cell} IS NULL OR {usual} IS NOT NULL OR {cell} LIKE '#%' THEN {usual}
        ELSE try_cast({spelled} AS DOUBLE) END AS DECIMAL(15, 3))"""
