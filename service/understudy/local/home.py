"""What `up` keeps in the state folder. It touches nothing else there.

STATE/copy-v2/              the gateway's last good copy
STATE/up-v1/logs/           each child's output
STATE/up-v1/shops/NAME/     one shop's Redis files and models
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from understudy.state.replica.state_folder import StateFolder
from understudy_models.errors import UserError
from understudy_models.files import private_folder
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.sources.address import name_of
from understudy_models.tables.inputs import Inputs


@dataclass(frozen=True)
class Home:
    state_dir: Path
    logs: Path
    redis: Path
    models: Path

    def drop_copied_lists(self) -> None:
        """They may be another shop's. Blocks, the switch and who is forgotten stay."""
        StateFolder(self.state_dir).drop_versions()


@contextmanager
def claimed(state_dir: Path, inputs: Inputs, user_key: str) -> Iterator[Home]:
    root = state_dir / "up-v1"
    if not root.is_dir() and any(StateFolder(state_dir).load()):
        raise UserError(f"--state-dir {state_dir} belongs to `understudy serve`; choose another")
    try:
        lock = os.open(private_folder(root), os.O_RDONLY)
    except OSError as error:
        raise UserError(f"--state-dir {state_dir}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"--state-dir {state_dir} is in use by another `understudy up`"
            ) from None
        shop = root / "shops" / _name(inputs, user_key)
        folders = (root / "logs", shop / "redis", shop / "models")
        yield Home(state_dir, *map(private_folder, folders))
    finally:
        os.close(lock)


def _name(inputs: Inputs, user_key: str) -> str:
    """The same files are the same shop, so its events and history are there the next time."""
    given = (*inputs.orders, inputs.catalog)
    files = [str(s.resolve()) if isinstance(s, Path) else s and name_of(s) for s in given]
    files += map(name_of, inputs.addresses)
    identity = repr((files, inputs.serve_column, Pseudonyms(user_key).fingerprint))
    return hashlib.sha256(identity.encode()).hexdigest()[:12]
