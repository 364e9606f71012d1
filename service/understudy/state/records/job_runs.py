"""Records how a job ended, so that `status` and the gateway's metrics can report a failure."""

from contextlib import suppress

from understudy.state.records import records
from understudy.state.records.kinds import JobRun, Refresh
from understudy.state.redis.connection import connected
from understudy_models.errors import UserError


def record_run(redis_url: str | None, store: str, job: str, error: str = "") -> None:
    """Records a job's outcome in Redis; an empty `error` means success.

    Never raises, since the job's own outcome matters more.
    """
    if not redis_url:
        return
    note = error.partition("\n")[0][:500]
    with suppress(UserError), connected(redis_url) as redis:
        if job == "refresh":  # A refresh records its own outcome, unless it crashes.
            if error:
                records.add(redis, Refresh(store=store, refused=True, note=note))
            return
        runs = records.read_decisions(redis).in_force(JobRun, store)
        if error or any(run.failed for run in runs if run.job == job):
            records.add(redis, JobRun(store=store, job=job, failed=bool(error), note=note))
