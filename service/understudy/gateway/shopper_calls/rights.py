"""GetShopper and ForgetShopper: a shopper's rights to see their data and to have it erased."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import BoundedSemaphore

from redis import Redis

from understudy.core.defaults import DEFAULT_STORE
from understudy.core.session import Session
from understudy.gateway.limits import MAX_STORE_BYTES, Malformed, check_text
from understudy.gateway.queries import purchases_query
from understudy.gateway.shopper_calls.writer import NotStored
from understudy.model_client.predictions import Prediction, Predictor
from understudy.runtime.threads import waiting
from understudy.shoppers.entries import CART_ADD, CART_REMOVE, CLICK, PURCHASE, REFUND, VIEW
from understudy.shoppers.erasure import ShopperRecords
from understudy.shoppers.identity import normalized
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.redis.heads import NewerFormat
from understudy.state.snapshot import Snapshot, is_real
from understudy_models.pseudonyms import Pseudonyms

_MOST_AT_ONCE = 16  # The most privacy calls that run at once. Each reads all of a store's events.
_MODEL_SECONDS = 1.0
_LONGEST_FOLLOWING, _FOLLOWING_PAUSE = 5.0, 0.05


@dataclass(frozen=True)
class ShopperData:
    forgotten: bool
    # The shopper's activity in full, with product ids exactly as the storefront sent them.
    events: Session
    # The shopper's purchases that the model holds. None if the model failed or cannot list them.
    in_model: Sequence[str] | None

    @property
    def is_held(self) -> bool:
        events = self.events
        return any((events.viewed, events.cart, events.bought, events.refunded, self.in_model))


class ShopperRights:
    """Shows or erases a shopper's data. The methods raise Malformed, Unusable or NotStored."""

    def __init__(
        self,
        redis: Callable[[], Redis],
        snapshot: Callable[[], Snapshot],
        # Returns a shopper's recent activity, given a store and a user id.
        session: Callable[[str, str], Session],
        pseudonyms: Pseudonyms,
        model: Predictor | None,
    ) -> None:
        """`model` is None unless it can list a shopper's purchases, which needs gRPC."""
        self._redis, self._snapshot, self._session = redis, snapshot, session
        self._pseudonyms, self._model = pseudonyms, model
        self._slots = BoundedSemaphore(_MOST_AT_ONCE)

    def get(self, store: str, user_id: str) -> ShopperData:
        store = _checked(store, user_id)
        return self._describe(store, user_id, self._records(store, user_id))

    def forget(self, store: str, user_id: str) -> tuple[ShopperData, int]:
        """Erases the shopper. Returns the data held until now, and how many events were removed."""
        store = _checked(store, user_id)
        records = self._records(store, user_id)
        before = self._describe(store, user_id, records)
        with self._asking_redis():
            removed = records.forget()
            deadline = time.monotonic() + _LONGEST_FOLLOWING
            while any(p not in self._snapshot().shop(store).forgotten for p in records.erased):
                if time.monotonic() > deadline:
                    raise NotStored("this gateway has yet to apply the erasure; call again")
                time.sleep(_FOLLOWING_PAUSE)
        return before, removed

    def _records(self, store: str, user_id: str) -> ShopperRecords:
        with self._asking_redis():
            return ShopperRecords(self._redis(), store, user_id, self._pseudonyms)

    def _describe(self, store: str, user_id: str, records: ShopperRecords) -> ShopperData:
        shop, served = self._snapshot().shop(store), self._session(store, user_id)
        with self._asking_redis():
            stored, forgotten = records.events()[::-1], records.is_forgotten()

        def products(
            in_memory: Sequence[str], *types: str, undone_by: Sequence[str] = ()
        ) -> list[str]:
            """Products with an event of `types` that no later event of `undone_by` has undone."""
            latest: dict[str, str] = {}
            for event in stored:
                if event.type in types or event.type in undone_by:
                    latest.setdefault(event.product_id, event.type)
            # Include products that are only in memory: for a moment after Redis loses events, pages
            # are still served from the gateway's copy.
            known = set(shop.served_ids(list(latest)))
            lost = [product for product in in_memory if product not in known]
            return [product for product, kind in latest.items() if kind in types] + lost

        events = Session(
            products(served.viewed, VIEW, CLICK),
            products(served.cart, CART_ADD, undone_by=(CART_REMOVE, PURCHASE)),
            products(served.bought, PURCHASE, undone_by=(REFUND,)),
            products(served.refunded, REFUND, undone_by=(PURCHASE,)),
        )
        data = ShopperData(
            forgotten, events, None if forgotten else self._ask_model(store, user_id)
        )
        if not (data.is_held or forgotten or is_real(store, shop)):
            raise Malformed("store has nothing published, and nothing of this shopper: check it")
        return data

    def _ask_model(self, store: str, user_id: str) -> Sequence[str] | None:
        if self._model is None:
            return None
        (reply,) = self._model.ask([purchases_query(store, normalized(user_id))], _MODEL_SECONDS)
        return reply.product_ids if isinstance(reply, Prediction) and reply.purchases_only else None

    @contextmanager
    def _asking_redis(self) -> Iterator[None]:
        if not self._slots.acquire(blocking=False):
            raise NotStored("too many such calls are under way; send this one again")
        try:
            with waiting():
                yield
        except (*REDIS_ERRORS, NewerFormat) as error:
            raise NotStored(f"Redis did not confirm ({type(error).__name__}); send again") from None
        finally:
            self._slots.release()


def _checked(store: str, user_id: str) -> str:
    if not check_text("user_id", user_id).strip():
        raise Malformed("user_id is required")
    return check_text("store", store, MAX_STORE_BYTES) or DEFAULT_STORE
