"""Lets a server's background thread do long work without making requests wait for the GIL."""

import time

_WORK_SECONDS = 0.0003
_REST_SECONDS = 0.0003


class GiveWay:
    """A callable for long loops, which sleeps after every 0.3 ms of work to release the GIL.

    Otherwise a request would wait up to 5 ms each time that it needs the GIL.
    """

    def __init__(self) -> None:
        self._rested = time.perf_counter()

    def __call__(self) -> None:
        if time.perf_counter() - self._rested > _WORK_SECONDS:
            time.sleep(_REST_SECONDS)
            self._rested = time.perf_counter()
