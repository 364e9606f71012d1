"""The pieces of Markdown that the pages share. A page is a sequence of blocks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def codes(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def source_link(file: Path) -> str:
    path = file.relative_to(ROOT)
    return f"[{path}](../../{path})"
