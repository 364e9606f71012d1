"""Works out which columns of a browsing log hold the product, time, visitor and event type, and
which event types mean a view or a cart add.
"""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from understudy_models.errors import UserError
from understudy_models.tables.columns import Column, Kind, profile
from understudy_models.tables.engine import Engine
from understudy_models.tables.file_tables import Table, open_tables
from understudy_models.tables.formats import Format, Schema, StatusWords
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import Answer, Question

_KNOWN = tomllib.loads(Path(__file__).with_name("formats.toml").read_text(encoding="utf-8"))
_PLAIN = Format("plain", columns=_KNOWN["columns"], statuses=_KNOWN["event_types"])
_HINT = "Name the column with --events-column ROLE=HEADER."
_MEANINGS = {"view": "it is a view", "cart_add": "it is a cart add", "other": "it is neither"}


@dataclass(frozen=True)
class EventMapping:
    tables: list[Table]
    meanings: dict[str, str]  # Event type as written in the log -> "view", "cart_add" or "other".
    questions: list[Question]


def map_events(engine: Engine, files: Iterable[Path], inputs: Inputs) -> EventMapping:
    schema = Schema([_PLAIN], ("product_id", "timestamp"), _HINT, inputs.events_columns)
    schema.check_roles("--events-column")
    tables = open_tables(files, schema, inputs.encoding)
    by_header: dict[tuple[str, ...], list[Table]] = {}
    for table in tables:
        if not table.layout.columns_of("visitor_id", "user_id"):
            raise UserError(f"{table.name} has no column for visitor_id or user_id. {_HINT}")
        by_header.setdefault(tuple(table.layout.header), []).append(table)
    words = StatusWords(_PLAIN.statuses, _declared(inputs.event_type))
    meanings, questions = dict[str, str](), list[Question]()
    for alike in by_header.values():
        layout, source = alike[0].layout, inputs.shown(alike[0].sheet.path)
        if (at := layout.positions.get("event_type")) is not None:
            # Ignore rows without a product, such as log-ins: their event types need not be
            # understood.
            has_product = f"trim(c{layout.positions['product_id']}::TEXT) <> ''"
            cells = {
                c: n for c, n in profile(engine, alike, [at], has_product)[at].cells.items() if c
            }
            meanings |= {cell: known for cell in cells if (known := words.meaning("", cell))}
            if unknown := {cell: cells[cell] for cell in cells.keys() - meanings}:
                questions.append(_which_types(source, Column(layout.names["event_type"], unknown)))
        elif "event_type" not in layout.settled:
            columns = profile(engine, alike, layout.undeclared).values()
            questions += [_is_type(source, c) for c in columns if c.kind is Kind.CODES]
    return EventMapping(tables, meanings, questions)


def _declared(settings: Iterable[str]) -> dict[str, list[str]]:
    declared: dict[str, list[str]] = {meaning: [] for meaning in _MEANINGS}
    for meaning, _, word in (setting.partition("=") for setting in settings):
        if meaning not in declared or not word:
            raise UserError("--event-type takes view=WORD, cart_add=WORD or other=WORD")
        declared[meaning].append(word)
    return declared


def _which_types(source: str, column: Column) -> Question:
    return Question(
        source,
        column.name,
        f"what do these event types in {column.name!r} mean?",
        column.shown(),
        [Answer(text, "event_type", f"{key}=", per_value=True) for key, text in _MEANINGS.items()],
        undefined=sorted(column.cells)[:100],
        assumed="they are neither views nor cart adds",
    )


def _is_type(source: str, column: Column) -> Question:
    return Question(
        source,
        column.name,
        f"no column is known as the event type. Is it {column.name!r}?",
        column.shown(),
        [
            Answer("it is", "events_column", f"event_type={column.name}"),
            *_which_types(source, column).answers,
            Answer("every row is a view", "events_column", "event_type="),
        ],
        undefined=sorted(filter(None, column.cells)),
        assumed="every row is a view",
    )
