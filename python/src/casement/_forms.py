"""Converts Python's values to what the library takes, and back."""

import json
import math
import operator
import struct
from collections.abc import Callable
from typing import Any

from . import _pickling
from ._buffers import Data, Encoder, borrow
from ._errors import DecodeError, RangeError
from ._library import ANY, BYTES, GO_TYPE, INT64, JSON, PICKLE, STRING

# A decoder is given bytes, or a view of a large message.
Decoder = Callable[[Any], Any]


def encode_bytes(value: Any) -> Data:
    return value if type(value) is bytes else borrow(value)


def decode_bytes(data: bytes | memoryview) -> bytes:
    return data if type(data) is bytes else bytes(data)


def encode_string(value: Any) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"expected str, and not {type(value).__name__}")
    return value.encode("utf-8", "surrogateescape")


def decode_string(data: bytes | memoryview) -> str:
    """A Go string need not be UTF-8. Its other bytes become lone surrogates, which encode back to them."""
    return str(data, "utf-8", "surrogateescape")


_json_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode_json(value: Any) -> bytes:
    return _json_encoder.encode(value).encode()


def decode_json(data: bytes | memoryview) -> Any:
    try:
        return json.loads(str(data, "utf-8"))
    except (ValueError, RecursionError) as error:
        raise _undecodable("JSON", data, error) from error


def decode_pickle(data: bytes | memoryview) -> Any:
    try:
        return _pickling.decode(data)
    except Exception as error:  # unpickling runs any code
        raise _undecodable("a pickle", data, error) from error


def _undecodable(what: str, data: bytes | memoryview, cause: Exception) -> DecodeError:
    error = DecodeError(f"cannot decode {what}: {cause}")
    error.data = bytes(data)
    return error


_int64 = struct.Struct("=q")


def encode_int(value: Any) -> bytes:
    return _int64.pack(int64("the value", value))


def decode_int(data: bytes) -> Any:
    return _int64.unpack(data)[0]


# How to encode and decode each casement_type.
FORMS: dict[int, tuple[Encoder, Decoder]] = {
    ANY: (encode_bytes, decode_bytes),
    BYTES: (encode_bytes, decode_bytes),
    STRING: (encode_string, decode_string),
    JSON: (encode_json, decode_json),
    GO_TYPE: (encode_json, decode_json),
    INT64: (encode_int, decode_int),
    PICKLE: (_pickling.encode, decode_pickle),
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
        raise RangeError(f"{parameter} is {value}, which does not fit in 64 bits")
    return value


def milliseconds(parameter: str, seconds: float) -> int:
    """Rounds away from zero, which has a meaning of its own."""
    if 0 <= seconds < 1e15:
        return math.ceil(seconds * 1000)
    if math.isnan(seconds):
        raise ValueError(f"{parameter} is NaN")
    size = math.ceil(min(abs(seconds) * 1000, 1 << 62))
    return size if seconds > 0 else -size
