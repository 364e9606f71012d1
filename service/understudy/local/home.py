"""Manages the files that `understudy run` and `understudy up` keep in the state folder, next to the
gateway's saved copy of Redis.

STATE/run-v1/               Redis's files, the models, the user key and the addresses
STATE/up-v1/logs/           each child's output
STATE/up-v1/shops/NAME/     one shop's Redis files and models
"""

import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from understudy.local.discovery import RUN_FOLDER
from understudy.state.replica.state_folder import StateFolder
from understudy_models.errors import UserError
from understudy_models.files import private_folder, write_whole
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.sources.address import name_of
from understudy_models.tables.inputs import Inputs

_FOLDERS = {"run": RUN_FOLDER, "up": "up-v1"}


@contextmanager
def claimed(state_dir: Path, command: str) -> Iterator[Path]:
    """Locks and yields the subfolder of `state_dir` that belongs to `command` ("run" or "up").

    A state folder that another command owns is refused, so that demo data never mixes with
    production data. As an exception, `understudy run` may take over the folder of an `understudy
    serve`.
    """
    home = state_dir / _FOLDERS[command]
    owners = [name for name, folder in _FOLDERS.items() if (state_dir / folder).is_dir()]
    if command == "up" and not owners and any(StateFolder(state_dir).load()):
        owners = ["serve"]
    if owners and command not in owners:
        raise UserError(
            f"--state-dir {state_dir} belongs to `understudy {owners[0]}`; choose another"
        )
    try:
        lock = os.open(private_folder(home), os.O_RDONLY)
    except OSError as error:
        raise UserError(f"--state-dir {state_dir}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"--state-dir {state_dir} is in use by another `understudy {command}`"
            ) from None
        # The folder often lies inside a Git clone, and holds the user key and customers' data.
        write_whole(home / ".gitignore", b"*\n")
        yield home
    finally:
        os.close(lock)


def kept_user_key(home: Path) -> str:
    """Returns the secret key that hashes customer ids, generating it on first use. Stored events,
    erasures and models can be matched to shoppers only with this key.
    """
    path = home / "user-key"
    if not path.exists():
        write_whole(path, f"{secrets.token_hex()}\n".encode())
    if key := path.read_text(encoding="utf-8").strip():
        return key
    raise UserError(f"{path} is empty: restore it from a backup")


def shop_folder(home: Path, inputs: Inputs, user_key: str) -> Path:
    """Returns a folder named after the inputs, so that the same inputs find their earlier state."""
    given = (*inputs.orders, inputs.catalog)
    files = [str(s.resolve()) if isinstance(s, Path) else s and name_of(s) for s in given]
    files += map(name_of, inputs.addresses)
    identity = repr((files, inputs.serve_column, Pseudonyms(user_key).fingerprint))
    return home / "shops" / hashlib.sha256(identity.encode()).hexdigest()[:12]
