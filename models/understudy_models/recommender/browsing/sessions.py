"""Visits to the shop, as lists of viewed products. A session holds no visitor or shopper id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.trained_arrays import Indices, Mask

# In place of an id, a session has the number of one of this many groups that people are hashed
# into. Each group counts once for a product, so a person who returns is not counted again, even
# by a later training run.
GROUPS = 1024
_PAUSE = 30 * 60  # Seconds without an event that end a session.
HOUR, _DAY = 3600, 86_400
# A visitor is a crawler if they open more products in a day than the upper limit, or more than
# both the lower limit and half of all the products that anyone viewed.
_CRAWL_LIMITS = 30, 200
COLUMNS = ("session", "product", "time", "group", "in_cart")


@dataclass(frozen=True)
class Sessions:
    """A row for each product of each session.

    Sessions are in the order in which they ended, and products in the order of their last views.
    """

    session: NDArray[np.int32]  # Each row's session number, in ascending order.
    product: NDArray[np.int32]  # An index into `product_ids`.
    time: NDArray[np.int64]  # Seconds since the epoch.
    group: NDArray[np.uint16]
    in_cart: Mask
    product_ids: Sequence[str]

    def __len__(self) -> int:
        return len(self.session)

    def select(self, rows: Mask | Indices | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    def starts(self) -> Indices:
        """Returns the index of each session's first row, followed by the total number of rows."""
        return np.append(np.flatnonzero(np.diff(self.session, prepend=-1)), len(self))

    def renamed(self, rename: Callable[[str], str]) -> "Sessions":
        """Renames the products. Products that get the same id, such as variants, are merged."""
        names = list(map(rename, self.product_ids))
        return self.within(list(dict.fromkeys(names)), names)

    def within(self, product_ids: Sequence[str], names: Sequence[str] | None = None) -> "Sessions":
        """Renumbers products by their place in `product_ids`, and drops those not in that list.

        `names`, if given, are looked up in place of `self.product_ids`.
        """
        number = dict(zip(product_ids, range(len(product_ids)), strict=True))
        numbers = np.array([number.get(name, -1) for name in names or self.product_ids], np.int32)
        found = replace(self, product=numbers[self.product], product_ids=product_ids)
        if (known := numbers[numbers >= 0]).size < numbers.size:
            found = found.select(found.product >= 0)
        return found if len(np.unique(known)) == len(known) else _each_product_once(found)

    def counted_rows(self) -> Indices:
        """Returns the rows that training counts, sorted by product: the latest view of each product
        by each hashed group of visitors.
        """
        return _last_of_each(self.product.astype(np.int64) * GROUPS + self.group)

    def without_repeats(self) -> Self:
        """Drops each session whose products were all viewed again by the same hashed visitor
        group.
        """
        return self.select(np.isin(self.session, self.session[self.counted_rows()]))


NO_SESSIONS = Sessions(
    np.zeros(0, np.int32),
    np.zeros(0, np.int32),
    np.zeros(0, np.int64),
    np.zeros(0, np.uint16),
    np.zeros(0, bool),
    (),
)


def from_events(
    visitor: NDArray[np.uint64],
    shopper: NDArray[np.uint64],
    product: NDArray[np.int32],
    time: NDArray[np.int64],
    is_cart_add: Mask,
    product_ids: Sequence[str],
) -> Sessions:
    """Splits events into sessions, and leaves crawlers out.

    `visitor` and `shopper` are pseudonyms, and `shopper` is 0 for a guest.
    """
    if not len(time):
        return NO_SESSIONS
    order = np.lexsort((time, visitor))
    visitor, time = visitor[order], time[order]
    is_new_visitor = np.append(True, visitor[1:] != visitor[:-1])
    is_new_session = is_new_visitor | (np.diff(time, prepend=time[0]) > _PAUSE)
    starts, session = np.flatnonzero(is_new_session), is_new_session.cumsum(dtype=np.int32) - 1
    # A signed-in shopper is the same person in every browser. Only the first event decides: if a
    # later sign-in changed the group, the next training run would count the session again.
    signed_in = shopper[order[starts]]
    group = (np.where(signed_in, signed_in, visitor[starts]) % GROUPS).astype(np.uint16)
    found = _each_product_once(
        Sessions(session, product[order], time, group[session], is_cart_add[order], product_ids)
    )
    visitor_number = (is_new_visitor[starts].cumsum() - 1)[found.session]
    return _by_end(found.select(~_is_crawlers(found, visitor_number)))


def from_purchases(purchases: Purchases) -> Sessions:
    """Turns purchases into sessions: one for each shopper, and one for each guest order."""
    is_guest = purchases.shopper == GUEST
    buyer = np.where(is_guest, len(purchases.pseudonyms) + purchases.order, purchases.shopper)
    # An order's lines are sorted by product id, which says nothing about what went with what.
    rows = np.lexsort((np.random.default_rng(0).random(len(buyer)), purchases.order, buyer))
    columns = buyer.astype(np.int32), purchases.product, purchases.time
    group, in_cart = (buyer % GROUPS).astype(np.uint16), np.ones(len(buyer), bool)
    found = Sessions(*columns, group, in_cart, purchases.product_ids).select(rows)
    return _by_end(_each_product_once(found))


def joined(stored: Sessions, logged: Sessions) -> Sessions:
    """Combines the sessions from Redis and from the shop's own log, without duplicates.

    The two sources may have different ids for one visitor, so a session from Redis counts as a
    duplicate if a logged session has the same products and ended in the same hour.
    """
    if stored and logged:
        is_copy = np.isin(_fingerprints(stored), _fingerprints(logged))
        stored = stored.select(~is_copy.repeat(np.diff(stored.starts())))
    return concatenated(stored, logged)


def concatenated(first: Sessions, second: Sessions) -> Sessions:
    if not (first and second):
        return first or second
    product_ids = list(dict.fromkeys([*first.product_ids, *second.product_ids]))
    second = replace(second.within(product_ids), session=second.session + first.session[-1] + 1)
    parts = first.within(product_ids), second
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS
    }
    return _by_end(Sessions(**columns, product_ids=product_ids))


def _fingerprints(sessions: Sessions) -> NDArray[np.int64]:
    """For each session, a hash of its products and of the hour in which it ended."""
    hashes, starts = np.fromiter(map(hash, sessions.product_ids), np.int64), sessions.starts()
    last_hour = sessions.time[starts[1:] - 1] // HOUR
    return np.asarray(np.add.reduceat(hashes[sessions.product], starts[:-1]) + last_hour)


def _last_of_each(keys: NDArray[np.int64]) -> Indices:
    """Returns the index of each distinct key's last occurrence, sorted by key."""
    order = keys.argsort(kind="stable")
    return np.asarray(order[np.diff(keys[order], append=-1) != 0])


def _each_product_once(sessions: Sessions) -> Sessions:
    """Keeps a session's last row of each product, marked `in_cart` if any of its rows was."""
    keys = sessions.session.astype(np.int64) << 32 | sessions.product
    rows = np.sort(_last_of_each(keys))
    return replace(sessions.select(rows), in_cart=np.isin(keys[rows], keys[sessions.in_cart]))


def _is_crawlers(sessions: Sessions, visitor: Indices) -> Mask:
    """Whether each row is a crawler's. Rows are sorted by `visitor`, and then by time."""
    limit = np.clip(np.count_nonzero(np.bincount(sessions.product)) // 2, *_CRAWL_LIMITS)
    is_new_day = np.diff(visitor, prepend=-1) | np.diff(sessions.time // _DAY, prepend=0)
    starts = np.flatnonzero(is_new_day)
    return np.isin(visitor, visitor[starts[np.diff(starts, append=len(visitor)) > limit]])


def _by_end(sessions: Sessions) -> Sessions:
    """Sorts and renumbers the sessions by the time at which they ended."""
    starts = sessions.starts()
    by_end = sessions.time[starts[1:] - 1].argsort(kind="stable")
    number = by_end.argsort().astype(np.int32).repeat(np.diff(starts))
    return replace(sessions, session=number).select(number.argsort(kind="stable"))
