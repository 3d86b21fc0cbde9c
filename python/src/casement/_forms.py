"""Converts Python's values to what the library takes, and back."""

import ctypes
import functools
import json
import math
import operator
from collections.abc import Callable
from typing import Any, Union

from ._errors import DecodeError
from ._library import ANY, BYTES, GO_TYPE, JSON, STRING

# Data is what ctypes passes as a pointer, and whose len counts bytes.
Data = Union[bytes, "ctypes.Array[ctypes.c_ubyte]"]


@functools.lru_cache(maxsize=256)
def array_type(size: int) -> "type[ctypes.Array[ctypes.c_ubyte]]":
    """Keeps recent types, since making one takes as long as passing some twenty messages."""
    return ctypes.c_ubyte * size


def encode_bytes(value: Any) -> Data:
    if type(value) is bytes:
        return value
    try:
        view = memoryview(value)
    except TypeError:
        raise TypeError(f"this object takes bytes, or anything with a buffer, and not {type(value).__name__}") from None
    if view.format == "O":
        raise TypeError("an array of Python objects holds their addresses, and not their contents")
    if view.readonly or not view.c_contiguous:  # ctypes gives the address of neither
        return view.tobytes()
    return array_type(view.nbytes).from_buffer(view)


def decode_bytes(data: bytes) -> bytes:
    return data


def encode_string(value: Any) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"expected str, and not {type(value).__name__}")
    return value.encode(errors="surrogateescape")


def decode_string(data: bytes) -> str:
    """A Go string need not be UTF-8. Its other bytes become lone surrogates, which encode back to them."""
    return data.decode(errors="surrogateescape")


_json_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode_json(value: Any) -> bytes:
    return _json_encoder.encode(value).encode()


def decode_json(data: bytes) -> Any:
    try:
        return json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"cannot decode JSON: {error}") from error


# How to encode and decode each casement_type.
FORMS: dict[int, tuple[Callable[[Any], Data], Callable[[bytes], Any]]] = {
    ANY: (encode_bytes, decode_bytes),
    BYTES: (encode_bytes, decode_bytes),
    STRING: (encode_string, decode_string),
    JSON: (encode_json, decode_json),
    GO_TYPE: (encode_json, decode_json),
}


def c_string(name: bytes) -> bytes:
    if b"\0" in name:
        raise ValueError(f"the name {name!r} contains a NUL byte")
    return name


def c_name(name: str | None) -> bytes | None:
    return None if name is None else c_string(encode_string(name))


def int64(parameter: str, value: int) -> int:
    """Refuses what ctypes would silently wrap round."""
    value = operator.index(value)
    if not -(1 << 63) <= value < 1 << 63:
        raise ValueError(f"{parameter} is {value}, which does not fit in 64 bits")
    return value


def milliseconds(parameter: str, seconds: float) -> int:
    """Rounds away from zero, which has a meaning of its own."""
    if math.isnan(seconds):
        raise ValueError(f"{parameter} is NaN")
    size = math.ceil(min(abs(seconds) * 1000, 1 << 62))
    return size if seconds > 0 else -size
