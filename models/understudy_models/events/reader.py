"""Reads browsing logs. DuckDB goes through the rows, and Python sees each distinct id once."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from understudy_models.errors import UserError
from understudy_models.events.log import BrowsingLog, EventSummary
from understudy_models.events.mapping import EventMapping, map_events
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.sources.contents import EVENTS
from understudy_models.sources.fetch import local_files
from understudy_models.tables import cell_sql, dates, ids
from understudy_models.tables.engine import DuckEngine, duck_engine
from understudy_models.tables.file_tables import Table
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import settle

_IDS_AT_ONCE = 100_000


def read_events(inputs: Inputs, pseudonyms: Pseudonyms) -> BrowsingLog:
    """The views and cart adds in `inputs.events`."""
    with (
        local_files(inputs.events, EVENTS, inputs.events_query, inputs) as files,
        duck_engine() as engine,
    ):
        inputs = replace(inputs, origins=files)
        mapping = map_events(engine, files, inputs)
        settle(mapping.questions, assume=inputs.assume)
        spelling = dates.Spelling(inputs.zone.key, _date_order(engine, mapping.tables, inputs))
        rows = (_typed_rows(engine, table, mapping, spelling) for table in mapping.tables)
        engine.rows("SET preserve_insertion_order = true")
        engine.keep("events", " UNION ALL ".join(rows))
        engine.view("wanted", "FROM events WHERE moment IS NOT NULL AND is_cart_add IS NOT NULL")
        [(lines, unreadable)] = engine.rows(
            "SELECT count(*), count(*) FILTER (moment IS NULL AND NOT is_blank) FROM events"
        )
        if 100 * unreadable > inputs.max_unreadable * lines:
            raise UserError(
                f"{mapping.tables[0].name}: {unreadable:,} of {lines:,} events have no readable "
                "time or do not line up with the header, which is more than --max-unreadable "
                f"({inputs.max_unreadable:g}%). --events-column timestamp=HEADER names the time."
            )
        product, product_ids = _products(engine)
        shopper = _numbered(engine, "user_id", pseudonyms)
        visitor = _numbered(engine, "visitor_id", pseudonyms.visitor)
        time, is_cart_add = _column(engine, "moment"), _column(engine, "is_cart_add")
    visitor = np.where(visitor == 0, shopper, visitor)
    kept = (visitor != 0) & (product >= 0)
    usable, cart_adds = int(kept.sum()), int(is_cart_add[kept].sum())
    summary = EventSummary(
        mapping.tables[0].source([inputs.shown(table.sheet.path) for table in mapping.tables]),
        lines=lines,
        views=usable - cart_adds,
        cart_adds=cart_adds,
        other_types=lines - unreadable - len(kept),
        without_ids=len(kept) - usable,
        unreadable=unreadable,
        questions=mapping.questions,
    )
    return BrowsingLog(
        visitor[kept],
        shopper[kept],
        product[kept],
        time[kept],
        is_cart_add[kept],
        product_ids,
        summary,
    )


def _date_order(engine: DuckEngine, tables: list[Table], inputs: Inputs) -> str | None:
    """The order of day and month in dates such as 03/04/2026, from the settings or the data."""
    found = {
        table.name: engine.rows(
            dates.date_counts(f"c{table.layout.positions['timestamp']}", engine.source(table))
        )
        for table in tables
        if not inputs.date_order
        and any(re.match(dates.NUMERIC_DATE, cell) for cell in table.sample("timestamp"))
    }
    return dates.shared_order(found) if found else inputs.date_order


def _typed_rows(
    engine: DuckEngine, table: Table, mapping: EventMapping, spelling: dates.Spelling
) -> str:
    """Returns SQL that parses a browsing log's rows. In the result, `moment` (the time) is NULL for
    an unreadable row, and `is_cart_add` is NULL for an event that is neither a view nor a cart add.
    """
    positions = table.layout.positions
    raw = ", ".join(f"c{at} AS raw_{role}" for role, at in positions.items())
    product, visitor, user = (
        f"trim(raw_{role}::TEXT)" if role in positions else "NULL::TEXT"
        for role in ("product_id", "visitor_id", "user_id")
    )
    is_cart_add = "false"
    if "event_type" in positions:
        cases = (
            f"WHEN {engine.text(cell)} THEN {meaning == 'cart_add'}"
            for cell, meaning in mapping.meanings.items()
            if meaning != "other"
        )
        is_cart_add = f"CASE raw_event_type::TEXT WHEN '' THEN NULL {' '.join(cases)} END::BOOLEAN"
    # Placeholders such as `guest` or 0 identify nobody. Real visitor ids keep their case.
    return f"""SELECT product_id, is_cart_add,
            NOT ragged AND coalesce(product_id, '') = '' AS is_blank,
            {cell_sql.customer(engine, "user_id")} AS user_id,
            CASE WHEN {cell_sql.customer(engine, "visitor_id")} IS NOT NULL
                THEN visitor_id END AS visitor_id,
            CASE WHEN NOT ragged AND moment BETWEEN {dates.EARLIEST} AND {dates.LATEST}
                THEN moment END AS moment
        FROM (SELECT ragged, {product} AS product_id, {visitor} AS visitor_id, {user} AS user_id,
                {is_cart_add} AS is_cart_add,
                {engine.seconds(table, "timestamp", spelling)} AS moment
            FROM (SELECT ragged, {raw} FROM {engine.source(table)}))"""


def _products(engine: DuckEngine) -> tuple[NDArray[np.int32], list[str]]:
    """Returns each event's product as an index (-1 if it has none), and the list of product ids."""
    cells = engine.rows("SELECT DISTINCT product_id FROM wanted WHERE product_id IS NOT NULL")
    clean = ids.id_reader(cell for (cell,) in cells)
    names = sorted({clean(cell) for (cell,) in cells} - {""})
    if any(map(ids.is_binary, names)):
        raise UserError("the events' product ids are binary: spell them as text in --events-query")
    places = {name: place for place, name in enumerate(names, 1)}
    numbers = _numbered(engine, "product_id", lambda cell: places.get(clean(cell), 0))
    return numbers.astype(np.int32) - 1, names


def _numbered(engine: DuckEngine, column: str, number: Callable[[str], int]) -> NDArray[np.uint64]:
    """Applies `number` once to each distinct cell, and returns each row's result (0 for NULL)."""
    distinct = engine.connection.execute(
        f"SELECT hash({column}) AS key, any_value({column}) FROM wanted GROUP BY key ORDER BY key"
    )
    pairs = np.fromiter(
        (
            (key, number(cell) if cell else 0)
            for some in iter(lambda: distinct.fetchmany(_IDS_AT_ONCE), [])
            for key, cell in some
        ),
        np.dtype((np.uint64, 2)),
    )
    keys, numbers = np.ascontiguousarray(pairs.T)
    found: NDArray[np.uint64] = numbers[np.searchsorted(keys, _column(engine, f"hash({column})"))]
    return found


def _column(engine: DuckEngine, expression: str) -> NDArray[Any]:
    rows = engine.connection.sql(f"SELECT {expression} AS cells FROM wanted")
    return np.asarray(rows.fetchnumpy()["cells"])
