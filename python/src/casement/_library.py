"""casement.h, for ctypes."""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from . import _errors

OK, TIMEOUT, END, NOT_FOUND, INVALID, CLOSED, SEND_CLOSED, NO_SPACE = range(8)
MISMATCH, EXPIRED, BUSY, DENIED, CORRUPT, VERSION, FORKED = range(8, 15)
QUEUE, TOPIC, MAP, CACHE = range(1, 5)
ANY, BYTES, STRING, JSON, GO_TYPE = range(5)
UPCOMING, LATEST, OLDEST = range(3)
FOREVER, TRY = -1, 0

_EXCEPTIONS: dict[int, type[Exception]] = {
    TIMEOUT: TimeoutError,
    END: EOFError,
    NOT_FOUND: FileNotFoundError,
    INVALID: ValueError,
    CLOSED: _errors.ClosedError,
    SEND_CLOSED: _errors.SendClosedError,
    NO_SPACE: _errors.NoSpaceError,
    MISMATCH: _errors.MismatchError,
    EXPIRED: _errors.ExpiredError,
    BUSY: _errors.BusyError,
    DENIED: PermissionError,
    CORRUPT: _errors.CorruptError,
    VERSION: _errors.VersionError,
    FORKED: _errors.ForkError,
}


# word makes a 64-bit argument of an int.
word: Callable[[int], object] = c_int64.from_param


class Options(ctypes.Structure):
    """casement_options."""

    _fields_ = (
        ("type", c_int32),
        ("auto_remove", c_int32),
        ("limit", c_int64),
        ("max_bytes", c_int64),
        ("ack_deadline_ms", c_int64),
        ("dead_letter", c_char_p),
        ("dead_letter_attempts", c_int64),
    )


class RawMessage(ctypes.Structure):
    """casement_message. A slice of its data is a copy, as bytes."""

    _fields_ = (
        ("handle", c_uint64),
        ("data", POINTER(ctypes.c_char)),
        ("size", c_size_t),
        ("attempts", c_int64),
        ("missed", c_int64),
    )


class Library:
    """The calls, without their prefix. Each lets other threads run meanwhile, and returns a status."""

    def __init__(self) -> None:
        dll = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcasement.so"))

        def declare(name: str, *parameters: Any) -> Callable[..., int]:
            function = dll["casement_" + name]
            function.argtypes = parameters
            return function

        handle, data, message = c_uint64, (c_void_p, c_size_t), POINTER(RawMessage)
        self.close = declare("close", handle)
        self.open_segment = declare("open_segment", c_char_p, c_int64, POINTER(handle))
        self.remove_segment = declare("remove_segment", c_char_p)
        self.open = declare("open", handle, c_int32, c_char_p, POINTER(Options), POINTER(handle))
        self.types = declare("types", handle, POINTER(c_int32), POINTER(c_int32))
        self.len = declare("len", handle, POINTER(c_int64))
        self.push = declare("push", handle, *data, c_int64)
        self.close_send = declare("close_send", handle)
        self.receive = declare("receive", handle, c_int64, message)
        self.pop = declare("pop", handle, c_int64, *data, message)
        self.ack = declare("ack", handle)
        self.nack = declare("nack", handle, c_int64)
        self.postpone = declare("postpone", handle, c_int64)
        self.fail = declare("fail", handle, c_char_p)
        self.extend = declare("extend", handle)
        self.subscribe = declare("subscribe", handle, c_char_p, c_int32, POINTER(handle))
        self.load = declare("load", handle, *data, message)
        self.store = declare("store", handle, *data, *data, c_int64)
        self.delete = declare("delete", handle, *data)
        self.keys = declare("keys", handle, POINTER(handle))

        # Converting arguments takes longer than most calls. These convert none, so each number must be a word.
        self.quick_push, self.quick_pop = dll["casement_push"], dll["casement_pop"]
        self.quick_receive, self.quick_ack, self.quick_close = dll["casement_receive"], dll["casement_ack"], dll["casement_close"]

        self._error = dll.casement_error
        self._error.restype = c_char_p

        self.is_forked = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_forked", True))

    def check(self, status: int) -> None:
        """Raises the exception for the status of this thread's last call, unless it is OK."""
        if status != OK:
            text = self._error().decode(errors="backslashreplace")
            raise _EXCEPTIONS.get(status, _errors.Error)(text)

    def new_handle(self, call: Callable[..., int], *arguments: object) -> int:
        """Makes a call whose last parameter is for a handle."""
        handle = c_uint64()
        try:
            self.check(call(*arguments, handle))
        except BaseException:  # Ctrl-C may follow a call that has succeeded
            self.close(handle)
            raise
        return handle.value


@functools.cache
def load() -> Library:
    """Loads the library. Nothing does so at import, since a process that has it cannot usefully fork."""
    return Library()
