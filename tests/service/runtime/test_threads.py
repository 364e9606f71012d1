from threading import Event, get_ident

import pytest

from tests.support.core import Clock
from tests.support.processes import eventually
from understudy.runtime.threads import Pool, waiting


def test_jobs_beyond_the_limit_are_queued_and_all_run():
    pool, release, ran_on = Pool(3), Event(), []
    for _ in range(50):
        pool.submit(lambda: (release.wait(30), ran_on.append(get_ident())))
    assert (pool.working, pool.queued) == (3, 47)
    release.set()
    eventually(lambda: len(ran_on) == 50)
    assert len(set(ran_on)) == 3


def test_a_job_that_waits_makes_room_for_the_next():
    pool, second_ran = Pool(1), Event()

    def first():
        with waiting():
            second_ran.wait(60)

    pool.submit(first)
    pool.submit(second_ran.set)
    assert second_ran.wait(30)


@pytest.mark.parametrize(("jobs", "waited", "first"), [(10, 0, 0), (1000, 0, 999), (1000, 1, 0)])
def test_a_long_queue_is_served_newest_first_but_nobody_starves(jobs, waited, first):
    pool, release, order = Pool(1, clock := Clock()), Event(), []
    pool.submit(release.wait, 30)
    for number in range(jobs):
        pool.submit(order.append, number)
    clock.time = waited
    release.set()
    eventually(lambda: len(order) == jobs)
    assert order[0] == first


def test_a_job_stays_queued_while_no_thread_can_be_started(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    pool, ran = Pool(1), Event()
    with monkeypatch.context() as patch:
        patch.setattr("understudy.runtime.threads.start_new_thread", refuse)
        pool.submit(ran.set)
    assert (pool.working, pool.queued) == (0, 1)
    pool.resume()
    assert ran.wait(30)


def test_a_job_that_raises_gives_its_place_back():
    pool, ran = Pool(1), Event()
    pool.submit(lambda: 1 / 0)
    pool.submit(ran.set)
    assert ran.wait(30)
