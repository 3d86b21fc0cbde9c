"""casement.h and loader/python.c, for ctypes.

No call declares its parameters, since converting them would take longer than most calls. So each 64-bit
argument must be a word, and each output a byref. Each call lets other threads run meanwhile.
"""

import ctypes
import errno
import os
from collections.abc import Callable
from ctypes import POINTER, byref, c_char, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p

from . import _errors

OK, TIMEOUT, END, NOT_FOUND, INVALID, CLOSED, SEND_CLOSED, NO_SPACE = range(8)
MISMATCH, EXPIRED, BUSY, DENIED, CORRUPT, VERSION, FORKED, FAILED, TOO_SMALL, AGAIN, OVERFLOW = range(8, 19)
QUEUE, TOPIC, MAP, CACHE, SEMAPHORE = range(1, 6)
ANY, BYTES, STRING, JSON, GO_TYPE, INT64, PICKLE = range(7)
EXISTING = 256
UPCOMING, LATEST, OLDEST = range(3)
FOREVER, TRY, WATCH = -1, 0, -3

_EXCEPTIONS: dict[int, Callable[[str], BaseException]] = {
    TIMEOUT: TimeoutError,
    END: EOFError,
    NOT_FOUND: lambda text: FileNotFoundError(errno.ENOENT, text),
    INVALID: ValueError,
    CLOSED: _errors.ClosedError,
    SEND_CLOSED: _errors.SendClosedError,
    NO_SPACE: _errors.NoSpaceError,
    MISMATCH: _errors.MismatchError,
    EXPIRED: _errors.ExpiredError,
    BUSY: _errors.BusyError,
    DENIED: lambda text: PermissionError(errno.EACCES, text),
    CORRUPT: _errors.CorruptError,
    VERSION: _errors.VersionError,
    FORKED: _errors.ForkError,
    AGAIN: _errors.RunAgain,
    OVERFLOW: _errors.RangeError,
}

Call = Callable[..., int]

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
        ("data", POINTER(c_char)),
        ("size", c_size_t),
        ("attempts", c_int64),
        ("missed", c_int64),
    )


class Part(ctypes.Structure):
    """casement_part."""

    _fields_ = (("data", c_void_p), ("size", c_size_t))


class Batch(ctypes.Structure):
    """casement_batch. Each entry is two parts."""

    _fields_ = (("handle", c_uint64), ("entries", POINTER(Part)), ("count", c_size_t))


# This is only the loader. Go's runtime starts at the first open.
lib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcasement.so"))
lib.casement_error.restype = c_char_p
lib.casement_python_add.restype = c_int64


def check(status: int) -> None:
    """Raises the exception for the status of this thread's last call, unless it is OK."""
    if status != OK:
        text = "timed out" if status == TIMEOUT else lib.casement_error().decode(errors="backslashreplace")
        raise _EXCEPTIONS.get(status, _errors.Error)(text)


def new_handle(call: Call, *arguments: object) -> int:
    """Makes a call whose last parameter is for a handle."""
    handle = c_uint64()
    try:
        check(call(*arguments, byref(handle)))
    except BaseException:  # Ctrl-C may follow a call that has succeeded
        lib.casement_close(handle)
        raise
    return handle.value
