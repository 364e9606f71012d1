"""RecommendationService's calls, as protobuf messages in and out, for any transport."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from understudy.gateway.decision import Recommender
from understudy.gateway.limits import Malformed
from understudy.gateway.messages import read_batch, read_request, write_batch, write_shelf
from understudy.gateway.observability import metrics
from understudy.gateway.pages import Page, Shelf
from understudy.gateway.product_updates import ProductUpdates
from understudy.gateway.shopper_calls.recorder import NotStored, Recorder, read_events
from understudy.gateway.shopper_calls.rights import ShopperRights
from understudy.runtime.calls import CallError, Code, Fields, IncomingCall
from understudy.shoppers.events import Unusable
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.errors import UserError


@dataclass(frozen=True)
class RecommendationService:
    """The HTTP transport runs on an event loop, so it calls the methods that end in `Async`."""

    recommender: Recommender
    recorder: Recorder
    rights: ShopperRights
    products: ProductUpdates
    on_bug: Callable[[Exception], None]
    limits_values = True

    def Recommend(self, request: pb.RecommendRequest, call: IncomingCall) -> Fields:
        (shelf,) = self._shelves(read_request(request), call, in_batch=False)
        return write_shelf(shelf)

    async def RecommendAsync(self, request: pb.RecommendRequest, call: IncomingCall) -> Fields:
        (shelf,) = await self._shelves_async(read_request(request), call, in_batch=False)
        return write_shelf(shelf)

    def BatchRecommend(self, request: pb.BatchRecommendRequest, call: IncomingCall) -> Fields:
        return write_batch(self._shelves(read_batch(request), call, in_batch=True))

    async def BatchRecommendAsync(
        self, request: pb.BatchRecommendRequest, call: IncomingCall
    ) -> Fields:
        return write_batch(await self._shelves_async(read_batch(request), call, in_batch=True))

    def RecordEvents(self, request: pb.RecordEventsRequest, call: IncomingCall) -> Fields:
        with _needing_redis():
            return {"recorded": self.recorder.record(*read_events(request))}

    def GetShopper(
        self, request: pb.GetShopperRequest, call: IncomingCall
    ) -> pb.GetShopperResponse:
        with _needing_redis():
            data = self.rights.get(request.store, request.user_id)
        return pb.GetShopperResponse(
            forgotten=data.forgotten,
            viewed_product_ids=data.events.viewed,
            cart_product_ids=data.events.cart,
            purchased_product_ids=data.events.bought,
            refunded_product_ids=data.events.refunded,
            model_product_ids=data.in_model or (),
            model_answered=data.in_model is not None,
        )

    def ForgetShopper(
        self, request: pb.ForgetShopperRequest, call: IncomingCall
    ) -> pb.ForgetShopperResponse:
        with _needing_redis():
            before, removed = self.rights.forget(request.store, request.user_id)
        return pb.ForgetShopperResponse(events_removed=removed, was_held=before.is_held)

    def UpdateProducts(self, request: pb.UpdateProductsRequest, call: IncomingCall) -> Fields:
        with _needing_redis("products_not_stored"):
            return {"unknown_product_ids": self.products.update(request, _time_left(call))}

    def on_unreadable(self) -> None:
        metrics.errors["invalid_argument",].inc()

    def _shelves(self, page: Page, call: IncomingCall, in_batch: bool) -> Sequence[Shelf]:
        try:
            return self.recommender.recommend(page, _time_left(call), call.overloaded)
        except Malformed as error:
            raise _invalid(error, in_batch) from None

    async def _shelves_async(
        self, page: Page, call: IncomingCall, in_batch: bool
    ) -> Sequence[Shelf]:
        try:
            return await self.recommender.recommend_async(page, _time_left(call), call.overloaded)
        except Malformed as error:
            raise _invalid(error, in_batch) from None


@contextmanager
def _needing_redis(cause: str = "events_not_stored") -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise _invalid(error, in_batch=False) from None
    except (Unusable, UserError) as error:
        raise _counted(cause, Code.FAILED_PRECONDITION, str(error)) from None
    except NotStored as error:
        raise _counted(cause, Code.UNAVAILABLE, str(error)) from None


def _time_left(call: IncomingCall) -> float:
    if (time_left := call.time_left) <= 0:
        raise _counted("caller_gone", Code.DEADLINE_EXCEEDED, "too late")
    return time_left


def _invalid(error: Malformed, in_batch: bool) -> CallError:
    where = f"widgets[{error.widget}]." if in_batch and error.widget is not None else ""
    return _counted("invalid_argument", Code.INVALID_ARGUMENT, f"{where}{error}")


def _counted(cause: str, code: Code, why: str) -> CallError:
    metrics.errors[cause,].inc()
    return CallError(code, why)
