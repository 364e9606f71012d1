"""RecommendationService: the gRPC face of the decision."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import grpc

from understudy.gateway import messages, metrics
from understudy.gateway.decision import Decider
from understudy.gateway.recorder import NotStored, Recorder
from understudy.gateway.rollout import RolloutWatch
from understudy.gateway.telemetry import Telemetry
from understudy.gateway.vocabulary import NOTHING, Answer, Page, Reason
from understudy.serving.event_log import EventLog
from understudy.store.shopper_events import WrongUserKey
from understudy.v1 import recommendation_pb2 as pb

_Request = TypeVar("_Request")
_Read = TypeVar("_Read")


@dataclass(frozen=True)
class Service:
    decider: Decider
    telemetry: Telemetry
    recorder: Recorder
    rollout: RolloutWatch | None
    log: EventLog

    def Recommend(
        self, request: pb.RecommendRequest, context: grpc.ServicerContext
    ) -> pb.RecommendResponse:
        response = pb.RecommendResponse()
        page = _checked(messages.read_request, request, context)
        self._answer(page, context, lambda: response)
        return response

    def BatchRecommend(
        self, request: pb.BatchRecommendRequest, context: grpc.ServicerContext
    ) -> pb.BatchRecommendResponse:
        response = pb.BatchRecommendResponse()
        self._answer(_checked(messages.read_batch, request, context), context, response.widgets.add)
        return response

    def RecordEvents(
        self, request: pb.RecordEventsRequest, context: grpc.ServicerContext
    ) -> pb.RecordEventsResponse:
        store, user_id, events = _checked(messages.read_events, request, context)
        try:
            return pb.RecordEventsResponse(recorded=self.recorder.record(store, user_id, events))
        except WrongUserKey as error:
            _abort(context, "events_not_stored", grpc.StatusCode.FAILED_PRECONDITION, str(error))
        except NotStored as error:
            _abort(context, "events_not_stored", grpc.StatusCode.UNAVAILABLE, str(error))
        except Exception as error:
            self.log.emit_bug(error)
            _abort(context, "internal", grpc.StatusCode.INTERNAL, "the events were not stored")

    def _answer(
        self,
        page: Page,
        context: grpc.ServicerContext,
        next_response: Callable[[], pb.RecommendResponse],
    ) -> None:
        started, time_left = time.monotonic(), context.time_remaining()
        if time_left <= 0 or not context.is_active():
            _abort(context, "caller_gone", grpc.StatusCode.DEADLINE_EXCEEDED, "too late")
        try:
            answers = self.decider.answer(page, time_left)
            if self.rollout:
                self.rollout.observe(page, answers, time_left)
        except Exception as error:  # Even a bug of ours must not fail the page.
            self.log.emit_bug(error)
            metrics.errors["internal",].inc()
            answers = [Answer(NOTHING, reason=Reason.MODEL_ERROR) for _ in page.widgets]
        request_ids = self.telemetry.answered(page, answers, time.monotonic() - started)
        for request_id, answer in zip(request_ids, answers, strict=True):
            messages.write_answer(next_response(), request_id, answer)


def _checked(
    read: Callable[[_Request], _Read], request: _Request, context: grpc.ServicerContext
) -> _Read:
    try:
        return read(request)
    except messages.Malformed as error:
        _abort(context, "invalid_argument", grpc.StatusCode.INVALID_ARGUMENT, str(error))


def _abort(context: grpc.ServicerContext, cause: str, code: grpc.StatusCode, why: str) -> NoReturn:
    metrics.errors[cause,].inc()
    context.abort(code, why)
