from threading import Event, get_ident

from tests.support.processes import eventually
from understudy.serving.threads import Pool


def test_jobs_beyond_the_thread_limit_wait_and_all_run():
    pool, release, ran_on = Pool(3), Event(), []
    for _ in range(50):
        pool.submit(lambda: (release.wait(30), ran_on.append(get_ident())))
    assert pool.unfinished == 50
    release.set()
    eventually(lambda: pool.unfinished == 0)
    assert len(ran_on) == 50 and len(set(ran_on)) == 3
