"""A request id names its cohort under a seal, so that any replica can count a click on it."""

import random
import time
from zlib import crc32

from understudy.core.cohorts import COHORTS, Cohort
from understudy_models.pseudonyms import Pseudonyms

# Made from the whole of each label, so that a cohort keeps its code when others are added.
_CODES = {cohort: f"{crc32(' '.join(cohort).encode()):08x}" for cohort in COHORTS}
_COHORTS = {code: cohort for cohort, code in _CODES.items()}


class RequestIds:
    def __init__(self, keyed_hash: Pseudonyms) -> None:
        self._hash = keyed_hash

    def issue(self, cohort: Cohort, store: str) -> str:
        unique = f"{int(time.time() * 1000):011x}{random.getrandbits(44):011x}"
        return self._sealed(f"{unique}-{_CODES[cohort]}", store)

    def issued_at(self, request_id: str) -> float:
        """Of an id that has a cohort, in seconds since the epoch."""
        return int(request_id[:11], 16) / 1000

    def cohort_of(self, request_id: str, store: str) -> Cohort | None:
        """None for an id that no gateway with this key has issued for this store."""
        body = request_id.rpartition("-")[0]
        return (
            _COHORTS.get(body.partition("-")[2])
            if request_id == self._sealed(body, store)
            else None
        )

    def _sealed(self, body: str, store: str) -> str:
        return f"{body}-{self._hash(f'request {body} {store}') >> 32:08x}"
