"""Helpers for files that only their owner can read, and that are written atomically."""

import os
import tempfile
from pathlib import Path
from urllib.parse import quote


def file_name(text: str) -> str:
    """Encodes any text as one safe path component. `urllib.parse.unquote` reverses the encoding."""
    return quote(text, safe="").replace(".", "%2E")


def private_folder(path: Path) -> Path:
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def signature(path: Path | str) -> object:
    """A value that changes whenever the file does, or None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path costs more than the call)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def write_whole(path: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=private_folder(path.parent), prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
