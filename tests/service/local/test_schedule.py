import os

import pytest

from understudy.local.schedule import Job, advance

HOUR = 3600


class Work:
    """Stands in for a job's process, which ends when the test says so."""

    def __init__(self, **options):
        self.runs, self.reports = 0, []
        self.job = Job(6 * HOUR, self._launch, self.reports.append, **options)

    def _launch(self):
        self.runs, self.exit_status = self.runs + 1, None
        return self

    def stop(self):
        self.exit_status = 130

    def failure(self):
        return "it broke"


def starts(work, status, times):
    """When the job starts, if each run ends with `status` a second later."""
    started = []
    for now in times:
        before = work.runs
        advance([work.job], now)
        work.exit_status = status
        started += [now] * (work.runs > before)
    return started


@pytest.mark.parametrize(("status", "report"), [(0, ""), (1, "it broke")])
def test_after_a_success_or_bad_input_a_job_waits_for_its_next_turn(status, report):
    work = Work()
    assert starts(work, status, range(0, 7 * HOUR, 60)) == [0, 6 * HOUR]
    assert work.reports == [report, report]


@pytest.mark.parametrize("status", [os.EX_TEMPFAIL, -9, 143])
def test_after_an_outage_or_a_kill_a_job_is_retried_ever_more_slowly(status):
    assert starts(Work(), status, range(80)) == [0, 6, 17, 38, 79]


@pytest.mark.parametrize(("status", "again"), [(1, [100]), (0, [])])
def test_a_failed_job_runs_again_when_its_file_changes(tmp_path, status, again):
    work = Work(files=[tmp_path / "orders.csv"])
    assert starts(work, status, range(100)) == [0]
    (tmp_path / "orders.csv").touch()
    assert starts(work, status, range(100, 200)) == again


def test_a_job_that_hangs_is_stopped_reported_and_retried():
    work = Work()
    for now in (0, 3 * HOUR, 3 * HOUR + 5):
        advance([work.job], now)
    assert (work.runs, work.reports) == (2, ["it was stopped after 3 hours"])


def test_jobs_wait_for_one_that_runs_alone_but_not_for_each_other():
    refresh, *_ = works = Work(runs_alone=True), Work(), Work()
    jobs = [work.job for work in works]
    advance(jobs, 0)
    assert [work.runs for work in works] == [1, 0, 0]
    refresh.exit_status = 0
    advance(jobs, 1)
    assert [work.runs for work in works] == [1, 1, 1]
