"""Access and erasure, as calls of the gateway."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import BoundedSemaphore

from redis import Redis

from understudy.core.filters import NO_FILTERS
from understudy.gateway.limits import MAX_STORE_BYTES, Malformed, check_text
from understudy.gateway.shopper_calls.writer import NotStored
from understudy.model_client.predictions import MAX_PRODUCTS, Prediction, Predictor, Query
from understudy.runtime.threads import waiting
from understudy.shoppers import erasure
from understudy.shoppers.streams import CART_ADD, CART_REMOVE, CLICK, PURCHASE, VIEW
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.snapshot import Snapshot, is_real
from understudy_models.placements import BUY_AGAIN
from understudy_models.pseudonyms import Pseudonyms

_MOST_AT_ONCE = 16  # Each reads all of a store's events.
_MODEL_SECONDS = 1.0


@dataclass(frozen=True)
class ShopperData:
    """Each list has the latest first."""

    forgotten: bool
    viewed: Sequence[str]
    cart: Sequence[str]
    purchased: Sequence[str]
    in_model: Sequence[str] | None  # None if the model did not say.

    @property
    def is_held(self) -> bool:
        return bool(self.viewed or self.cart or self.purchased or self.in_model)


class ShopperRights:
    """Its calls raise Malformed, Unusable and NotStored."""

    def __init__(
        self,
        redis: Callable[[], Redis],
        snapshot: Callable[[], Snapshot],
        pseudonyms: Pseudonyms,
        model: Predictor | None,
    ) -> None:
        """`model` is one that can list a shopper's purchases, as one that speaks gRPC can."""
        self._redis, self._pseudonyms, self._model = redis, pseudonyms, model
        self._snapshot = snapshot
        self._places = BoundedSemaphore(_MOST_AT_ONCE)

    def get(self, store: str, user_id: str) -> ShopperData:
        store = _checked(store, user_id)
        with self._asking_redis() as redis:
            events = erasure.events_of(redis, store, user_id, self._pseudonyms)
            forgotten = erasure.is_forgotten(redis, store, user_id, self._pseudonyms)

        def products(*types: str) -> list[str]:
            return list(dict.fromkeys(e.product_id for e in reversed(events) if e.type in types))

        last_step = {
            e.product_id: e.type for e in events if e.type in (CART_ADD, CART_REMOVE, PURCHASE)
        }
        shopper = ShopperData(
            forgotten,
            viewed=products(VIEW, CLICK),
            cart=[product for product in products(CART_ADD) if last_step[product] == CART_ADD],
            purchased=products(PURCHASE),
            in_model=None if forgotten else self._ask_model(store, user_id),
        )
        if not (shopper.is_held or forgotten or is_real(store, self._snapshot().shop(store))):
            raise Malformed("store has nothing published, and nothing of this shopper: check it")
        return shopper

    def forget(self, store: str, user_id: str) -> tuple[ShopperData, int]:
        """What was held until now, and how many events were removed."""
        held = self.get(store, user_id)
        store = _checked(store, user_id)
        with self._asking_redis() as redis:
            return held, erasure.forget(redis, store, user_id, self._pseudonyms)

    def _ask_model(self, store: str, user_id: str) -> Sequence[str] | None:
        if self._model is None:
            return None
        known_as = erasure.spellings(user_id)[0]
        query = Query(
            known_as, (), BUY_AGAIN, store, NO_FILTERS, MAX_PRODUCTS, (), purchases_only=True
        )
        (reply,) = self._model.ask([query], _MODEL_SECONDS)
        return reply.product_ids if isinstance(reply, Prediction) and reply.purchases_only else None

    @contextmanager
    def _asking_redis(self) -> Iterator[Redis]:
        if not self._places.acquire(blocking=False):
            raise NotStored("too many such calls are under way; send this one again")
        try:
            with waiting():
                yield self._redis()
        except REDIS_ERRORS as error:
            raise NotStored(f"Redis did not confirm ({type(error).__name__}); send again") from None
        finally:
            self._places.release()


def _checked(store: str, user_id: str) -> str:
    if not check_text("user_id", user_id).strip():
        raise Malformed("user_id is required")
    return check_text("store", store, MAX_STORE_BYTES) or "default"
