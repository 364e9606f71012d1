"""The headers and status words that the readers know, from their `formats.toml` files."""

import tomllib
from collections.abc import Iterator
from typing import Any

from scripts.reference.markdown import ROOT, codes, source_link, table

_PACKAGE = ROOT / "models/understudy_models"


def page() -> Iterator[str]:
    yield "# Formats"
    yield (
        "A file's format is recognized by its headers, whatever their case, spaces and "
        "punctuation. Each role takes the first of its headers that is present, and then tries "
        "those of the plain format. The [data guide](../data.md) says how to name other columns."
    )
    orders = _load("orders")
    yield from _section("Orders", "orders")
    yield from _formats("Orders", orders["formats"])
    yield "### Standard order statuses"
    yield _words("Meaning", "Statuses", orders["statuses"])

    yield from _section("Catalogues and stock feeds", "catalog/reading")
    yield from _formats("Catalogue", _load("catalog/reading")["catalog"])

    events = _load("events")
    yield from _section("Browsing logs", "events")
    yield _words("Role", "Headers", events["columns"])
    yield _words("Meaning", "Event types", events["event_types"])


def _load(folder: str) -> dict[str, Any]:
    return tomllib.loads((_PACKAGE / folder / "formats.toml").read_text(encoding="utf-8"))


def _section(heading: str, folder: str) -> Iterator[str]:
    yield f"## {heading}"
    yield f"From {source_link(_PACKAGE / folder / 'formats.toml')}."


def _formats(subject: str, formats: list[dict[str, Any]]) -> Iterator[str]:
    *platforms, plain = formats
    for entry in (plain, *platforms):
        yield f"### {subject}: {entry['name']}"
        if known_by := entry.get("known_by"):
            choices = known_by if isinstance(known_by[0], list) else [known_by]
            yield f"Recognized by {'; or by '.join(map(codes, choices))}."
        if advice := entry.get("advice"):
            yield advice
        if columns := entry.get("columns"):
            yield _words("Role", "Headers", columns)
        if statuses := entry.get("statuses"):
            yield _words("Meaning", "Statuses", statuses)


def _words(key: str, values: str, words: dict[str, list[str]]) -> str:
    return table((key, values), ((f"`{name}`", codes(found)) for name, found in words.items()))
