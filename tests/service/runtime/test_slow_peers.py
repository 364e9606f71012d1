import pytest

from tests.support.core import Clock
from understudy.runtime.slow_peers import LONGEST_WAIT, MOST_SLOW, SlowPeers
from understudy.runtime.threads import Pool


class Peer:
    cancelled = False

    def cancel(self):
        self.cancelled = True


class Worker:
    def __init__(self):
        self.pool, self.clock, self.megabytes = Pool(32), Clock(), 100
        self.slow_peers = SlowPeers(self.pool, self.clock, lambda: self.megabytes * 2**20)

    def waits_for(self, count, reviews=2):
        peers = [Peer() for _ in range(count)]
        for peer in peers:
            self.pool.count_working(+1)
            self.slow_peers.begin(peer)
        for _ in range(reviews):
            self.review()
        return peers

    def review(self, after=0.01):
        self.clock.time += after
        self.slow_peers.review()


@pytest.fixture
def worker():
    return Worker()


def test_a_wait_that_lasts_gives_up_its_place_until_it_ends(worker):
    (peer,) = worker.waits_for(1, reviews=1)
    assert worker.pool.working == 1
    worker.review()
    assert worker.pool.working == 0
    worker.slow_peers.end(peer)
    worker.review(after=LONGEST_WAIT)
    assert (worker.pool.working, peer.cancelled) == (1, False)


def test_in_the_end_it_is_cancelled(worker):
    (peer,) = worker.waits_for(1)
    worker.review(after=LONGEST_WAIT - 1)
    assert not peer.cancelled
    worker.review(after=2)
    assert peer.cancelled
    worker.slow_peers.end(peer)
    assert worker.pool.working == 1


def test_the_oldest_make_room_when_there_are_too_many(worker):
    old, new = worker.waits_for(5), worker.waits_for(MOST_SLOW)
    assert all(peer.cancelled for peer in old)
    assert not any(peer.cancelled for peer in new)


def test_an_expected_wait_has_no_place_from_the_start(worker):
    worker.pool.count_working(+1)
    with worker.slow_peers.expected(Peer()):
        assert worker.pool.working == 0
    assert worker.pool.working == 1


@pytest.mark.parametrize("sign", ["memory grows", "a large message arrives"])
def test_waits_keep_their_places_only_while_there_are_signs_of_uploads(worker, sign):
    first, *_ = worker.waits_for(4, reviews=1)
    if sign == "memory grows":
        worker.megabytes += 50
    else:
        worker.slow_peers.end(first, received_bytes=2**20)
        worker.slow_peers.begin(first)
    worker.review()
    assert worker.pool.working == 4
    worker.review(after=1)
    assert worker.pool.working == 0


def test_slow_peers_are_cancelled_before_they_fill_the_memory(worker):
    (peer,) = worker.waits_for(1)
    worker.megabytes += 300
    worker.review(after=1)
    assert not peer.cancelled
    worker.megabytes += 100
    worker.review()
    assert peer.cancelled


def test_memory_that_grew_earlier_is_not_held_against_them(worker):
    worker.review()
    worker.megabytes += 1000
    worker.review(after=1)
    (peer,) = worker.waits_for(1)
    assert (worker.pool.working, peer.cancelled) == (0, False)
