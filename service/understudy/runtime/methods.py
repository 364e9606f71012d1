"""Wraps a service's methods with what every transport needs: parsing, limits, errors and tokens."""

import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from understudy.runtime import metrics
from understudy.runtime.calls import (
    SMALL_BYTES,
    CallError,
    Code,
    Fields,
    IncomingCall,
    LargeRequests,
)
from understudy.runtime.event_log import EventLog
from understudy.runtime.value_limit import check_proto

Answer = Message | Fields


class Codec(NamedTuple):
    content_type: str
    # Refuses a request body that holds too many values, given the message's descriptor.
    check_count: Callable[[bytes, Any], None]
    read: Callable[[bytes, type[Message]], Message]
    write: Callable[[Answer, type[Message]], bytes]


@dataclass(frozen=True)
class Method:
    service: str
    name: str
    request_type: type[Message]
    response_type: type[Message]
    _handle: Callable[[Any, IncomingCall], Answer]
    _handle_async: Callable[[Any, IncomingCall], Awaitable[Answer]] | None
    _limits_values: bool
    _large: LargeRequests
    _on_bug: Callable[[Exception], None]
    _on_unreadable: Callable[[], None]

    @property
    def blocks(self) -> bool:
        return self._handle_async is None

    def read(self, codec: Codec, body: bytes) -> Message:
        try:
            if self._limits_values:
                codec.check_count(body, self.request_type.DESCRIPTOR)
            return codec.read(body, self.request_type)
        except CallError:
            self._on_unreadable()
            raise

    def answer(self, request: Message, size: int, time_left: float) -> Answer:
        """Runs the method on a parsed request. Any failure is raised as CallError."""
        is_large = size > SMALL_BYTES
        try:
            return self._handle(
                request, IncomingCall(time_left, is_large and not self._large.admit(size))
            )
        except Exception as error:
            raise self._refusal(error) from None
        finally:
            if is_large:
                self._large.release(size)

    async def answer_async(self, request: Message, size: int, time_left: float) -> Answer:
        assert self._handle_async
        is_large = size > SMALL_BYTES
        try:
            call = IncomingCall(time_left, is_large and not self._large.admit(size))
            return await self._handle_async(request, call)
        except Exception as error:
            raise self._refusal(error) from None
        finally:
            if is_large:
                self._large.release(size)

    def _refusal(self, error: Exception) -> CallError:
        if isinstance(error, CallError):
            return error
        self._on_bug(error)
        # Hide the exception's message from the caller, since it could quote a shopper's id.
        return CallError(Code.INTERNAL, "internal error")


def parse(body: bytes, message_type: type[Message]) -> Any:
    try:
        return message_type.FromString(body)
    except DecodeError:
        expected = message_type.DESCRIPTOR.name
        raise CallError(Code.INVALID_ARGUMENT, f"the message is not a {expected}") from None


def serialize(answer: Answer, message_type: type[Message]) -> bytes:
    return (message_type(**answer) if isinstance(answer, dict) else answer).SerializeToString()


PROTO = Codec("application/proto", check_proto, parse, serialize)


def methods_of(service: ServiceDescriptor, implementation: object, log: EventLog) -> list[Method]:
    large = LargeRequests()
    return [
        Method(
            service.full_name,
            method.name,
            GetMessageClass(method.input_type),
            GetMessageClass(method.output_type),
            getattr(implementation, method.name),
            getattr(implementation, f"{method.name}Async", None),
            getattr(implementation, "limits_values", False),
            large,
            getattr(implementation, "on_bug", log.emit_bug),
            getattr(implementation, "on_unreadable", lambda: None),
        )
        for method in service.methods
    ]


class Tokens:
    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = [token.encode() for token in tokens]

    def check(self, authorization: str) -> None:
        scheme, _, offered = authorization.encode(errors="replace").partition(b" ")
        known = any(hmac.compare_digest(offered, token) for token in self._tokens)
        if not known or scheme.lower() != b"bearer":
            metrics.tokens_refused.inc()
            raise CallError(Code.UNAUTHENTICATED, "send `authorization: Bearer TOKEN`")
