"""Gives each job a private temporary folder. The folder holds customers' orders, so if a job is
killed, the next job deletes the folder that was left behind.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "understudy-orders-"
_LOCK = "in-use"


def is_scratch(path: Path) -> bool:
    temporary = Path(tempfile.gettempdir())
    return any(up.parent == temporary and up.name.startswith(_PREFIX) for up in path.parents)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a locked temporary folder, after removing any that this user's killed runs left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name:
        draft = Path(name, "draft")
        with draft.open("wb") as lock:
            with suppress(OSError):  # Some file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
                # Give the lock file its real name only once it is locked. Otherwise another job
                # could take this folder for abandoned and delete it.
                draft.rename(draft.with_name(_LOCK))
            yield Path(name)
