"""The queries that read a shop platform's own database. Each platform is one SQL file here.

A file starts with comment lines: the platform's name, then notes for the user. Each query follows
a line that names its setting and the tables by which it is recognized:

    -- query: order_order order_line
    -- catalog_query: {prefix}posts {prefix}terms

`{prefix}` stands for any prefix that those tables share. Of several queries for one setting, the
first that is recognized is used. Quote names as "name", which becomes `name` for MySQL.
"""

import re
from dataclasses import dataclass
from importlib.resources import files

from understudy_models.errors import UserError
from understudy_models.sources.databases import Database

_QUERY_HEADING = re.compile(r"^-- (query|catalog_query): (.+)\n", re.MULTILINE)
_PREFIX = "{prefix}"


@dataclass(frozen=True)
class ShopPlatform:
    name: str
    notes: list[str]
    # Setting name (`query` or `catalog_query`) -> SQL, adapted to this database's table names.
    queries: dict[str, str]


def recognize(database: Database) -> ShopPlatform | None:
    tables = set(database.tables())
    for file in sorted(files(__name__).iterdir(), key=lambda file: file.name):
        if not file.name.endswith(".sql"):
            continue
        heading, *parts = _QUERY_HEADING.split(file.read_text(encoding="utf-8"))
        name, *notes = (line.removeprefix("-- ") for line in heading.strip().splitlines())
        queries: dict[str, str] = {}
        for setting, needed, sql in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            if setting not in queries and (prefix := _prefix(needed.split(), tables)) is not None:
                sql = re.sub(r'"(\w+)"', lambda quoted: database.quoted(quoted[1]), sql)
                queries[setting] = sql.replace(_PREFIX, prefix).strip()
        if queries:
            return ShopPlatform(name, notes, queries)
    return None


def _prefix(needed: list[str], tables: set[str]) -> str | None:
    """Returns the table-name prefix, such as `wp_`, under which all needed tables
    exist, or None.
    """
    ending = needed[0].removeprefix(_PREFIX)
    candidates = {""}
    if ending != needed[0]:  # A prefix goes into SQL unquoted, so it must be a plain word.
        candidates |= {table.removesuffix(ending) for table in tables if table.isidentifier()}
    prefixes = sorted(p for p in candidates if {n.replace(_PREFIX, p) for n in needed} <= tables)
    if len(prefixes) > 1:
        raise UserError(
            f"the database holds several shops, with the table prefixes {', '.join(prefixes)}. "
            "Connect as a user who may read only one shop's tables, or give --query."
        )
    return prefixes[0] if prefixes else None
