"""Long work in a server's background thread, without making requests wait for it."""

import time

_WORK_SECONDS = 0.0003
_REST_SECONDS = 0.0003


class GiveWay:
    """A `Pause`. Python would let a busy thread run for 5 ms each time that a request needs it."""

    def __init__(self) -> None:
        self._rested = time.perf_counter()

    def __call__(self) -> None:
        if time.perf_counter() - self._rested > _WORK_SECONDS:
            time.sleep(_REST_SECONDS)
            self._rested = time.perf_counter()
