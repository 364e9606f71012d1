"""Signed request ids. Each encodes its widget's metric labels, so any gateway can count clicks."""

import random
import time
from zlib import crc32

from understudy.core.cohorts import COHORTS, Cohort
from understudy_models.pseudonyms import Pseudonyms

# A cohort (a set of metric labels) is encoded as a hash, so new cohorts leave old ids valid.
_CODES = {cohort: f"{crc32(' '.join(cohort).encode()):08x}" for cohort in COHORTS}
_COHORTS = {code: cohort for cohort, code in _CODES.items()}


class RequestIds:
    def __init__(self, keyed_hash: Pseudonyms) -> None:
        self._hash = keyed_hash

    def issue(self, cohort: Cohort, store: str) -> str:
        unique = f"{int(time.time() * 1000):011x}{random.getrandbits(44):011x}"
        return self._signed(f"{unique}-{_CODES[cohort]}", store)

    def issued_at(self, request_id: str) -> float:
        """When the id was issued, in seconds since the epoch. Verify it with `cohort_of` first."""
        return int(request_id[:11], 16) / 1000

    def cohort_of(self, request_id: str, store: str) -> Cohort | None:
        """Returns the metric labels in a request id, or None if its signature is not valid here.

        A valid id was issued for this store, by a gateway with the same key.
        """
        body = request_id.rpartition("-")[0]
        return (
            _COHORTS.get(body.partition("-")[2])
            if request_id == self._signed(body, store)
            else None
        )

    def _signed(self, body: str, store: str) -> str:
        return f"{body}-{self._hash(f'request {body} {store}') >> 32:08x}"
