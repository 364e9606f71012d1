"""Saves each finished stage of a training run, so that a run that is killed can resume."""

import hashlib
import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast
from zipfile import BadZipFile

import numpy as np

from understudy_models.files import write_whole
from understudy_models.recommender.trained_arrays import assembled, flattened

Record = TypeVar("Record", bound=tuple[object, ...])


class Stages:
    """Training checkpoints in `folder`, if given. Those for other input or code are deleted."""

    def __init__(
        self,
        folder: Path | None,
        inputs: Callable[[], Iterable[Any]],
        progress: Callable[[str], None],
    ) -> None:
        """`inputs` gives all that the results depend on, as bytes or arrays."""
        self._folder, self.progress = folder, progress
        self._digest = _digest(inputs()) if folder else ""
        for file in folder.glob("*") if folder else ():
            if not file.name.startswith(self._digest):
                file.unlink(missing_ok=True)

    def run(self, title: str, kind: type[Record], work: Callable[[], Record]) -> Record:
        """Returns the stage's saved result, or else runs `work` and saves the result.

        `kind` is the result's type, a NamedTuple of arrays. `title` is shown as progress, and must
        be unique to the stage.
        """
        file = self._folder and self._folder / f"{self._digest} {title}.npz"
        if file:
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile):
                with file.open("rb") as content, np.load(content) as saved:
                    result = cast(Record, assembled(kind, saved))
                self.progress(f"{title}: done by an earlier run")
                return result
        self.progress(title)
        result = work()
        if file:
            archive = io.BytesIO()
            np.savez(archive, allow_pickle=False, **flattened(result))
            with suppress(OSError):  # Failing to save a stage must not fail the run.
                write_whole(file, archive.getvalue())
        return result


NOT_SAVED = Stages(None, tuple, lambda _: None)


def _digest(inputs: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in inputs:
        digest.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)
    for source in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(source.read_bytes())
    for library in ("numpy", "scipy", "scikit-learn"):
        digest.update(version(library).encode())
    return digest.hexdigest()[:32]
