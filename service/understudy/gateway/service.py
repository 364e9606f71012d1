"""RecommendationService's calls, as protobuf messages in and out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import grpc

from understudy.gateway import metrics
from understudy.gateway.decision import Recommender
from understudy.gateway.limits import MAX_WIDGETS, Malformed
from understudy.gateway.messages import read_page, write_shelf
from understudy.gateway.pages import Page, Shelf
from understudy.gateway.recorder import NotStored, Recorder, read_events
from understudy.store.shopper_events import WrongUserKey
from understudy.v1 import recommendation_pb2 as pb


@dataclass(frozen=True)
class RecommendationService:
    recommender: Recommender
    recorder: Recorder
    on_bug: Callable[[Exception], None]

    def Recommend(
        self, request: pb.RecommendRequest, context: grpc.ServicerContext
    ) -> pb.RecommendResponse:
        response = pb.RecommendResponse()
        (shelf,) = self._shelves(read_page(request, [request]), context, in_batch=False)
        write_shelf(response, shelf)
        return response

    def BatchRecommend(
        self, request: pb.BatchRecommendRequest, context: grpc.ServicerContext
    ) -> pb.BatchRecommendResponse:
        response = pb.BatchRecommendResponse()
        page = read_page(request, request.widgets[: MAX_WIDGETS + 1])  # Enough to refuse it.
        for shelf in self._shelves(page, context, in_batch=True):
            write_shelf(response.widgets.add(), shelf)
        return response

    def RecordEvents(
        self, request: pb.RecordEventsRequest, context: grpc.ServicerContext
    ) -> pb.RecordEventsResponse:
        try:
            return pb.RecordEventsResponse(recorded=self.recorder.record(*read_events(request)))
        except Malformed as error:
            _abort(context, "invalid_argument", grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except WrongUserKey as error:
            _abort(context, "events_not_stored", grpc.StatusCode.FAILED_PRECONDITION, str(error))
        except NotStored as error:
            _abort(context, "events_not_stored", grpc.StatusCode.UNAVAILABLE, str(error))
        except Exception as error:
            self.on_bug(error)
            context.abort(grpc.StatusCode.INTERNAL, "the events were not stored")

    def GetShopper(self, request: pb.GetShopperRequest, context: grpc.ServicerContext) -> NoReturn:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "not yet")

    ForgetShopper = GetShopper

    def _shelves(self, page: Page, context: grpc.ServicerContext, in_batch: bool) -> list[Shelf]:
        time_left = context.time_remaining()
        if time_left <= 0 or not context.is_active():
            _abort(context, "caller_gone", grpc.StatusCode.DEADLINE_EXCEEDED, "too late")
        try:
            return self.recommender.recommend(page, time_left)
        except Malformed as error:
            where = f"widgets[{error.widget}]." if in_batch and error.widget is not None else ""
            _abort(context, "invalid_argument", grpc.StatusCode.INVALID_ARGUMENT, f"{where}{error}")


def _abort(context: grpc.ServicerContext, cause: str, code: grpc.StatusCode, why: str) -> NoReturn:
    metrics.errors[cause,].inc()
    context.abort(code, why)
