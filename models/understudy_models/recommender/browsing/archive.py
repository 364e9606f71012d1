"""Saves the browsing sessions read from Redis in one file, for later training runs."""

import io
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import msgspec
import numpy as np

from understudy_models.errors import UserError
from understudy_models.files import write_whole
from understudy_models.recommender.browsing.sessions import (
    COLUMNS,
    HOUR,
    NO_SESSIONS,
    Sessions,
    concatenated,
)

FORMAT = 1
MOST_VIEWS = 5_000_000
_LONGEST_KEPT = 365 * 86_400


def read(file: Path) -> Sessions:
    try:
        with file.open("rb") as content, np.load(content) as saved:
            if saved["format"] != FORMAT:
                raise ValueError(f"it has format {saved['format']}, and {FORMAT} is expected")
            product_ids = msgspec.json.decode(saved["product_ids"].tobytes(), type=list[str])
            return Sessions(**{name: saved[name] for name in COLUMNS}, product_ids=product_ids)
    except FileNotFoundError:
        return NO_SESSIONS
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise UserError(
            f"the sessions of earlier runs in {file} cannot be read: {error}; restore the file, "
            "or delete it to learn from newer events alone"
        ) from None


def add(file: Path, new: Sessions) -> None:
    """Merges the `new` sessions into the file. Adding the same sessions again changes nothing."""
    kept = concatenated(read(file), new).without_repeats()
    kept = kept.select(kept.time > new.time.max() - _LONGEST_KEPT).select(slice(-MOST_VIEWS, None))
    kept = kept.within([kept.product_ids[i] for i in np.unique(kept.product).tolist()])
    # Exact times could be matched with a web server's log, so only the hour is kept.
    kept = replace(kept, time=kept.time // HOUR * HOUR)
    content, columns = io.BytesIO(), {name: getattr(kept, name) for name in COLUMNS}
    product_ids = np.frombuffer(msgspec.json.encode(kept.product_ids), np.uint8)
    np.savez(content, format=FORMAT, product_ids=product_ids, **columns)
    write_whole(file, content.getvalue())
