"""Refuses Delta Lake, Iceberg and Hudi tables, whose files also hold deleted and old rows."""

import re
from collections.abc import Iterable
from pathlib import Path

from understudy_models.errors import UserError

_MARKS = {
    "a Delta Lake": re.compile(r"(^|/)_delta_log(/|$)"),
    "an Iceberg": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json(\.gz)?$"),
    "a Hudi": re.compile(r"(^|/)\.hoodie(/|$)"),
}
LOG_FOLDERS = ("_delta_log", ".hoodie")


def refuse_among(entries: Iterable[str], name: str) -> None:
    for entry in entries:
        for kind, mark in _MARKS.items():
            if mark.search(entry):
                raise UserError(
                    f"{name} is in {kind} table, whose files also hold deleted and replaced rows. "
                    "Write its current version out as Parquet, or pass it to "
                    "understudy.api as a data frame."
                )


def refuse_path(path: Path) -> None:
    """Raises if the path is, or is part of, a Delta Lake, Iceberg or Hudi table."""
    if path.is_dir():
        refuse_among((entry.relative_to(path).as_posix() for entry in path.rglob("*")), str(path))
    elif path.suffix != ".parquet":
        return
    root = (path if path.is_dir() else path.parent).absolute()
    while "=" in root.name:
        root = root.parent
    marks = [log for log in LOG_FOLDERS if (root / log).is_dir()]
    if root.name == "data":
        marks += [f"metadata/{entry.name}" for entry in root.parent.glob("metadata/*")]
    refuse_among(marks, str(path))
