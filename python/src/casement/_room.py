"""Where the library puts a message or a value."""

import ctypes
from ctypes import byref
from typing import Any

from ._handle import Finalizer
from ._library import RawMessage, lib
from ._views import view_of_message

# The shortcuts of loader/python.c return a status, or else where the bytes end that begin at START.
START = 64
CAPACITY = 1023

_Array = ctypes.c_char * (START + CAPACITY + 1)


class Room(Finalizer):
    """loader/python.c's. When nothing refers to it, it closes the message that it has. So no exception can leak one."""

    __slots__ = ("array", "pointer", "raw")

    def __init__(self) -> None:
        self.array: Any = _Array()
        self.raw = RawMessage.from_buffer(self.array)
        self.pointer = byref(self.array)
        super().__init__(lib.casement_python_close, self.pointer)

    def is_lent(self) -> bool:
        """Reports whether the message's bytes lie elsewhere, and are valid only until it is closed."""
        return bool(self.raw.size > CAPACITY)

    def copy(self) -> bytes:
        data: bytes = self.raw.data[: self.raw.size]
        return data

    def view(self) -> memoryview:
        """Returns bytes that are lent. The view keeps the room, which must not be used again."""
        return view_of_message(ctypes.addressof(self.raw.data.contents), self.raw.size, self)


# These have no open message. A caller takes one out while it uses it, since a signal's handler may make a call too.
idle_rooms: list[Room] = []


def take_room() -> Room:
    try:
        return idle_rooms.pop()
    except IndexError:
        return Room()
