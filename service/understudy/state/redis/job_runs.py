"""Records how a job ended, so that `status` and the gateway's metrics can report a failure."""

from contextlib import suppress

from understudy.state.redis import records
from understudy.state.redis.connection import connected
from understudy.state.redis.record_kinds import JobRun
from understudy_models.errors import UserError


def record_run(redis_url: str | None, store: str, job: str, error: str = "") -> None:
    """No `error` means success. Never raises, since the job's own outcome matters more."""
    run = JobRun(store=store, job=job, failed=bool(error), note=error.partition("\n")[0][:500])
    if redis_url:
        with suppress(UserError), connected(redis_url) as redis:
            records.add(redis, run)
