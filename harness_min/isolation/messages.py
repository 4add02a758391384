"""Typed replies. What a child sends is JSON, never a pickle, and is checked against a type."""

import dataclasses
import functools
import json
import types
import typing
from typing import Any

LIMIT = 2**26  # bytes in a reply: room for the assembly of many kernels, yet no threat to memory

hints = functools.cache(typing.get_type_hints)


def encode(value: object) -> bytes:
    return json.dumps(value, default=_fields).encode()


def decode(kind: Any, message: bytes) -> Any:
    """Return the message as a `kind`, or raise ValueError."""
    try:
        return convert(kind, json.loads(message, parse_constant=int))  # int() refuses NaN
    except (RecursionError, OverflowError) as error:
        raise ValueError(f"a message that cannot be read: {error}") from None


def convert(kind: Any, value: Any) -> Any:
    """Turn parsed JSON into a `kind`: a plain type or a dataclass, or a list, tuple[T, ...],
    dict[str, T] or union of those. Raise ValueError where it does not fit."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or type(value) is kind or (origin is typing.Literal and value in parts):
        return value
    if kind is float and type(value) is int:
        return float(value)
    if origin in (typing.Union, types.UnionType):
        for part in parts:
            try:
                return convert(part, value)
            except ValueError:
                continue
    elif origin in (list, tuple) and type(value) is list:
        return origin(convert(parts[0], item) for item in value)
    elif origin is dict and type(value) is dict:
        return {key: convert(parts[1], item) for key, item in value.items()}
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind) and type(value) is dict:
        if value.keys() == {field.name for field in dataclasses.fields(kind)}:
            return kind(**{key: convert(hints(kind)[key], item) for key, item in value.items()})
    raise ValueError(f"a {type(value).__name__} where {kind} was expected")


def _fields(value: Any) -> object:
    if not dataclasses.is_dataclass(value):
        return repr(value)  # fit only for a field of type Any or str
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
