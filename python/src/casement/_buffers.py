"""Memory that passes to and from the library without a copy."""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from ctypes import PYFUNCTYPE, byref, c_int, c_ssize_t, c_void_p, py_object, pythonapi
from typing import Any

from ._library import Part

# Below this many bytes, a copy is quicker than finding a buffer's address.
LEAST_BORROWED = 16 << 10

_get_buffer = PYFUNCTYPE(c_int, py_object, c_void_p, c_int)(("PyObject_GetBuffer", pythonapi))
_release_buffer = PYFUNCTYPE(None, c_void_p)(("PyBuffer_Release", pythonapi))
_new_bytes = PYFUNCTYPE(py_object, c_void_p, c_ssize_t)(("PyBytes_FromStringAndSize", pythonapi))
_PyBuffer = c_void_p * 16  # a Py_buffer fits, and begins with the address


def address_of(data: bytes | memoryview) -> int:
    """Returns where contiguous bytes lie for as long as data lives. ctypes has no way to that for a read-only buffer."""
    described = _PyBuffer()
    try:
        _get_buffer(data, byref(described), 0)
        return described[0] or 0
    finally:
        _release_buffer(byref(described))


def blank_bytes(size: int) -> bytes:
    """Returns bytes that the library is to fill in before anything else sees them."""
    blank: bytes = _new_bytes(None, size)
    return blank


@functools.lru_cache(maxsize=256)
def _array_type(size: int) -> "type[ctypes.Array[ctypes.c_ubyte]]":
    """Keeps recent types, since making one takes as long as passing some twenty messages."""
    return ctypes.c_ubyte * size


def view_at(address: int, size: int, owner: object) -> memoryview:
    """Returns a read-only view, which keeps the owner of the memory alive."""
    array = _array_type(size).from_address(address)
    vars(array)["owner"] = owner
    return memoryview(array).cast("B").toreadonly()


class Borrowed:
    """A contiguous buffer, which ctypes passes by its address. len counts its bytes."""

    def __init__(self, view: memoryview) -> None:
        self._view = view
        self._as_parameter_ = c_void_p(address_of(view))

    def __len__(self) -> int:
        return self._view.nbytes


class Parts:
    """Buffers that make one message, end to end. A call that cannot take them so gets a joined copy."""

    def __init__(self, parts: Sequence[bytes | memoryview]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    @functools.cached_property
    def _as_parameter_(self) -> bytes:
        return b"".join(self._parts)

    def as_array(self) -> "ctypes.Array[Part]":
        return (Part * len(self._parts))(*[Part(address_of(part), len(part)) for part in self._parts])


# Data is what ctypes passes as a pointer, and whose len counts bytes.
Data = bytes | Borrowed | Parts
Encoder = Callable[[Any], Data]

_FIELD_NAME = re.compile(":[^:]*:")


def borrow(value: Any) -> Data:
    """Returns the bytes of anything with a buffer, in C order."""
    try:
        view = memoryview(value)
    except TypeError:
        raise TypeError(
            f"this object takes bytes, or anything with a buffer, and not {type(value).__name__}; "
            "an object of pickles takes other values only if it is opened with type='pickle'"
        ) from None
    if "O" in view.format and "O" in _FIELD_NAME.sub("", view.format):
        raise TypeError("an array of Python objects holds their addresses, and not their contents")
    if view.nbytes < LEAST_BORROWED or not view.c_contiguous:
        return view.tobytes()
    return Borrowed(view)
