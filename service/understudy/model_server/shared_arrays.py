"""Lets all of a server's workers share one copy of each model's arrays in memory.

The workers memory-map a file in the server's private folder, which is never changed once written.
The model folder's own files are not mapped, because overwriting one with `cp` would crash the
server.
"""

import mmap
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

import numpy as np

from understudy_models.files import file_name
from understudy_models.recommender.model_files import BROWSING
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.trained_arrays import (
    BrowsingTables,
    Tables,
    assembled,
    flattened,
)

_ALIGNMENT = 64


def shared(private_folder: Path, store: str, model: TrainedModel) -> TrainedModel:
    """Returns the model with its arrays in shared memory, or unchanged if the disk has no room."""
    arrays = flattened(model.tables) | flattened(model.browsing, BROWSING)
    content, offsets = bytearray(), {}
    for name, array in arrays.items():
        offsets[name] = len(content)
        content += array.tobytes() + bytes(-array.nbytes % _ALIGNMENT)
    try:
        memory = _mapped(private_folder / "models" / file_name(store), content)
    except OSError:
        return model
    views = {n: np.ndarray(a.shape, a.dtype, memory, offsets[n]) for n, a in arrays.items()}
    tables, browsing = assembled(Tables, views), assembled(BrowsingTables, views, BROWSING)
    return replace(model, tables=tables, browsing=browsing)


def _mapped(folder: Path, content: bytearray) -> mmap.mmap:
    """Maps a file that holds `content`. Workers with the same content share one file."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{blake2b(content, digest_size=16).hexdigest()}.arrays"
    for older in set(folder.glob("*.arrays")) - {path}:
        # A worker that has mapped the deleted file can still read it.
        older.unlink(missing_ok=True)
    if not path.exists():
        if shutil.disk_usage(folder).free < 2 * len(content):
            raise OSError("the workers' metrics need the space that is left")
        with tempfile.NamedTemporaryFile(dir=folder) as draft, suppress(FileExistsError):
            draft.write(content)
            draft.flush()
            os.link(draft.name, path)
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
