"""A follower, polled by hand."""

import time

from tests.support.processes import eventually
from understudy.shoppers.lookup import remove_events
from understudy.state.records import records
from understudy.state.records.kinds import Block
from understudy.state.replica.chores import Restorer


def shop(follower, store="default"):
    follower.poll()
    return follower.snapshot.shop(store)


def ranking(follower, store="default"):
    lists = shop(follower, store).lists
    return lists and lists.bestsellers[""]


def problems(follower):
    follower.poll()
    return set(follower.problems)


def has_put_back(follower):
    return eventually(lambda: problems(follower) == {"redis_refilled"})


def dump(redis):
    return {key: redis.dump(key) for key in redis.scan_iter()}


def restorer(client, hours_later=0):
    return Restorer(client, remove_events, lambda: time.time() + hours_later * 3600)


def block(redis, *ids, store="default", lifted=False):
    records.add(redis, *(Block(store=store, product_id=i, lifted=lifted) for i in ids))
