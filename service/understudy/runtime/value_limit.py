"""Refuses a request that holds too many values, without parsing it.

An empty message takes 2 bytes on the wire and about 80 once parsed, so a limit on a request's size
does not bound its memory. Both checks stop at the limit, whatever follows it.
"""

import re
from contextlib import suppress

import msgspec
from google.protobuf.descriptor import Descriptor

from understudy.runtime.calls import CallError, Code

# The most values in one request. The largest valid page request has about 11,200.
MOST_VALUES = 30_000

_VARINT, _LENGTH_DELIMITED = 0, 2  # Protobuf's wire types.
_FIXED_SIZES = {1: 8, 5: 4}
_LONGEST_VARINT_BITS = 70
# Every JSON value in a list or an object follows one of `,[{` outside a string.
_JSON_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_UP_TO_A_VALUE = rb'[^",\[{]*+(?:%s[^",\[{]*+){0,2}+[,\[{]' % _JSON_STRING
_TOO_MANY_JSON_VALUES = re.compile(rb"(?:%s){%d}+" % (_UP_TO_A_VALUE, MOST_VALUES), re.DOTALL)


def check_proto(body: bytes, descriptor: Descriptor) -> None:
    """Refuses a protobuf body that has too many values, or is too malformed to count them."""
    if len(body) > 2 * MOST_VALUES:
        try:
            _count_values(memoryview(body), descriptor, MOST_VALUES)
        except IndexError:
            raise CallError(Code.INVALID_ARGUMENT, f"the body is not a {descriptor.name}") from None


def check_json(body: bytes, descriptor: Descriptor) -> None:
    if len(body) > 2 * MOST_VALUES and _TOO_MANY_JSON_VALUES.match(body):
        raise _too_many(_largest_json_field(body, descriptor))


def _count_values(message: memoryview, descriptor: Descriptor, allowed: int) -> int:
    """Returns how many values the message holds, with those of its inner messages."""
    position = count = 0
    while position < len(message):
        tag, position = _varint(message, position)
        field, wire_type = descriptor.fields_by_number.get(tag >> 3), tag & 7
        count += 1
        if wire_type == _LENGTH_DELIMITED:
            size, start = _varint(message, position)
            position = start + size
            if size and field and field.message_type:
                count += _count_values(message[start:position], field.message_type, allowed - count)
        elif wire_type == _VARINT:
            _, position = _varint(message, position)
        else:
            position += _FIXED_SIZES.get(wire_type, 0)
        if count > allowed:
            raise _too_many(field.name if field else "the message")
    return count


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    """Decodes the protobuf varint at `position`. Returns its value and the next position."""
    number = shift = 0
    while (byte := message[position]) > 0x7F:
        number, shift, position = number | (byte & 0x7F) << shift, shift + 7, position + 1
        if shift > _LONGEST_VARINT_BITS:
            raise IndexError
    return number | byte << shift, position + 1


def _largest_json_field(body: bytes, descriptor: Descriptor) -> str:
    spellings = {name for field in descriptor.fields for name in (field.name, field.json_name)}
    unparsed = msgspec.defstruct("Unparsed", [(n, msgspec.Raw, msgspec.Raw()) for n in spellings])
    with suppress(msgspec.DecodeError, RecursionError):
        fields = msgspec.json.decode(body, type=unparsed)
        largest: str = max(spellings, key=lambda name: len(getattr(fields, name)))
        if len(getattr(fields, largest)) > len(body) / 2:
            return largest
    return "the body"


def _too_many(where: str) -> CallError:
    why = f"{where} holds too many entries: a request has at most {MOST_VALUES:,} values in all"
    return CallError(Code.INVALID_ARGUMENT, why)
