"""proto3 JSON for any message, from its descriptor.

protobuf's json_format takes longer than a whole answer, and its errors quote the caller's values.
So the common kinds of field are handled here, and only the others are left to it.
"""

import json
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, NamedTuple, NoReturn

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.timestamp_pb2 import Timestamp

from understudy.runtime.calls import CallError, Code, Fields

# The most objects in one JSON list: far more than any call needs, yet quick to read.
_MOST_OBJECTS = 1000
_LONGEST_NAME = 64


class _Kind(NamedTuple):
    usual_type: type
    expected: str


_KINDS = {
    FieldDescriptor.TYPE_STRING: _Kind(str, "a string"),
    FieldDescriptor.TYPE_BOOL: _Kind(bool, "true or false"),
    FieldDescriptor.TYPE_INT32: _Kind(int, "a whole number of 32 bits"),
    FieldDescriptor.TYPE_DOUBLE: _Kind(float, "a number"),
}


class _FieldError(Exception):
    """A JSON value does not fit its field. Enclosing fields add their names to the message."""


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    values = dict(pairs)
    if len(values) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise _FieldError(f".{key[:_LONGEST_NAME]} is given more than once: send it once")
    return values


def _refuse_constant(name: str) -> NoReturn:
    raise _FieldError(f" is not JSON: it holds {name}")


# Use the standard library's decoder, because msgspec's silently accepts a repeated key.
_decode = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_refuse_constant).decode


def read_json(body: bytes, message_type: type[Message]) -> Message:
    """Parses JSON into a message. The error names any unknown, repeated or wrongly typed field."""
    message = message_type()
    try:
        _fill(message, _decode(body.decode()))
    except (ValueError, RecursionError) as error:
        detail = error if isinstance(error, json.JSONDecodeError) else type(error).__name__
        raise CallError(Code.INVALID_ARGUMENT, f"the body is not JSON: {detail}") from None
    except _FieldError as error:
        # A JSON key may hold a lone surrogate, which UTF-8 cannot encode.
        text = str(error).encode(errors="replace").decode()
        raise CallError(
            Code.INVALID_ARGUMENT, text[1:] if text[0] == "." else f"the body{text}"
        ) from None
    return message


def _fill(message: Message, values: object) -> None:
    if type(values) is not dict:
        raise _FieldError(" must be a JSON object")
    readers = _readers(message.DESCRIPTOR)
    for key, value in values.items():
        if key not in readers:
            raise _FieldError(_unknown(key, message.DESCRIPTOR))
        read, other_spelling = readers[key]
        if other_spelling in values:
            raise _FieldError(f".{key} and {other_spelling} are the same field: send one")
        try:
            if value is not None:
                read(message, value)
        except _FieldError as error:
            raise _FieldError(f".{key}{error}") from None


def _unknown(key: str, descriptor: Any) -> str:
    key = key[:_LONGEST_NAME]
    close = get_close_matches(key, _readers(descriptor), 1)
    hint = f"; did you mean {close[0]}?" if close else ""
    return f".{key} is not a field of {descriptor.name}{hint}"


_Reader = Callable[[Message, Any], None]


@cache
def _readers(descriptor: Descriptor) -> dict[str, tuple[_Reader, str | None]]:
    """Maps a field's snake_case and camelCase names to its reader and its other name."""
    readers: dict[str, tuple[_Reader, str | None]] = {}
    for field in descriptor.fields:
        read, name, json_name = _reader(field), field.name, field.json_name
        readers[json_name] = read, name
        readers[name] = read, json_name if json_name != name else None
    return readers


def _reader(field: FieldDescriptor) -> _Reader:
    name, kind = field.name, _KINDS.get(field.type)

    def read_anything(message: Message, value: Any) -> None:
        try:
            json_format.ParseDict({name: value}, message)
        except json_format.ParseError:
            raise _FieldError(f" must be {kind.expected if kind else 'of its type'}") from None

    def read_scalar(message: Message, value: Any) -> None:
        assert kind
        try:
            if type(value) is kind.usual_type:
                setattr(message, name, value)
            elif type(value) is bool:  # json_format would accept a boolean as a number.
                raise ValueError
            else:
                read_anything(message, value)
        except (ValueError, OverflowError):
            raise _FieldError(f" must be {kind.expected}") from None

    def read_enum(message: Message, value: Any) -> None:
        assert field.enum_type
        known = field.enum_type.values_by_name
        if type(value) is str and value in known:
            setattr(message, name, known[value].number)
        elif type(value) is int and -(2**31) <= value < 2**31:
            setattr(message, name, value)
        else:
            raise _FieldError(f" must be one of {', '.join(known)}")

    def read_strings(message: Message, value: Any) -> None:
        try:
            if type(value) is not list:
                raise TypeError
            getattr(message, name).extend(value)
        except (TypeError, UnicodeError):
            raise _FieldError(" must be a list of strings") from None

    def read_object(message: Message, value: Any) -> None:
        getattr(message, name).SetInParent()
        _fill(getattr(message, name), value)

    def read_objects(message: Message, value: Any) -> None:
        if type(value) is not list:
            raise _FieldError(" must be a list of objects")
        if len(value) > _MOST_OBJECTS:
            raise _FieldError(" holds too many entries")
        add = getattr(message, name).add
        for index, entry in enumerate(value):
            try:
                _fill(add(), entry)
            except _FieldError as error:
                raise _FieldError(f"[{index}]{error}") from None

    if _holds_objects(field):
        return read_objects if field.is_repeated else read_object
    if field.is_repeated:
        return read_strings if field.type == field.TYPE_STRING else read_anything
    if field.enum_type:
        return read_enum
    return read_scalar if kind else read_anything


def _holds_objects(field: FieldDescriptor) -> bool:
    """Whether the field holds ordinary messages. Maps and well-known types have special JSON."""
    inner = field.message_type
    return bool(
        inner and inner.file.package != "google.protobuf" and not inner.GetOptions().map_entry
    )


def write_json(answer: Message | Fields, message_type: type[Message]) -> bytes:
    if isinstance(answer, Message):
        return msgspec.json.encode(json_format.MessageToDict(answer))
    return msgspec.json.encode(_writer(message_type.DESCRIPTOR)(**answer))


@cache
def _writer(descriptor: Descriptor) -> Callable[..., object]:
    """Returns a function that turns a message's constructor arguments into a JSON-ready value."""
    if descriptor.full_name == "google.protobuf.Timestamp":
        return lru_cache(256)(lambda **fields: Timestamp(**fields).ToJsonString())
    if not all(map(_is_common, descriptor.fields)):
        return lambda **fields: json_format.MessageToDict(GetMessageClass(descriptor)(**fields))
    struct_type = msgspec.defstruct(
        descriptor.name,
        [(f.name, Any, None if f.has_presence else f.default_value) for f in descriptor.fields],
        rename={field.name: field.json_name for field in descriptor.fields},
        omit_defaults=True,
    )
    converters = {
        field.name: _converter(field)
        for field in descriptor.fields
        if field.enum_type or field.message_type
    }

    def write(**fields: Any) -> object:
        for name, convert in converters.items():
            if (value := fields.get(name)) is not None:
                fields[name] = convert(value)
        return struct_type(**fields)

    return write if converters else struct_type


def _is_common(field: FieldDescriptor) -> bool:
    if field.message_type:
        return _holds_objects(field) or field.message_type.name == "Timestamp"
    if field.enum_type:
        return not field.is_repeated and not field.has_presence
    if field.type == field.TYPE_DOUBLE:
        return field.has_presence  # msgspec would not omit a double that is at its default, 0.0.
    return field.type in _KINDS


def _converter(field: FieldDescriptor) -> Callable[[Any], object]:
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values if value.number}
        return lambda number: names.get(number, number)
    write = _writer(field.message_type)
    if field.is_repeated:
        return lambda entries: [write(**entry) for entry in entries]
    return lambda entry: write(**entry)
