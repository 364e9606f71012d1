import asyncio
from types import SimpleNamespace

import pytest

from understudy.runtime.calls import CallError, Code
from understudy.runtime.event_log import EventLog
from understudy.runtime.methods import PROTO, methods_of
from understudy.v1.model_pb2 import DESCRIPTOR

MEGABYTE = 2**20


def method_of(**service):
    descriptor = DESCRIPTOR.services_by_name["ModelService"]
    (method,) = methods_of(descriptor, SimpleNamespace(**service), EventLog())
    return method


def test_a_large_request_is_overloaded_only_while_others_hold_the_room():
    def predict(others, call):
        return [call.overloaded, *(method.answer((), size, 1)[0] for size in others)]

    method = method_of(Predict=predict)

    for _ in range(2):
        assert method.answer([10 * MEGABYTE, 100], 10 * MEGABYTE, 1) == [False, True, False]


def test_a_bug_is_reported_and_its_text_is_kept_from_the_caller():
    def predict(*_):
        raise KeyError("shopper 15221")

    async def predict_async(*_):
        predict()

    bugs = []
    method = method_of(Predict=predict, PredictAsync=predict_async, on_bug=bugs.append)
    for answer in (method.answer, lambda *call: asyncio.run(method.answer_async(*call))):
        with pytest.raises(CallError) as refusal:
            answer(None, 0, 1)
        assert (refusal.value.code, str(refusal.value)) == (Code.INTERNAL, "internal error")
    assert len(bugs) == 2


def test_an_unreadable_message_is_reported_to_the_service():
    seen = []
    method = method_of(Predict=None, on_unreadable=lambda: seen.append(True))
    with pytest.raises(CallError, match="not a PredictRequest"):
        method.read(PROTO, b"\xff")
    assert seen == [True]
