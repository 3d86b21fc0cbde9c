"""Waiting in slices. Python handles a signal only between calls, so one long call would ignore Ctrl-C."""

import math
import time
from collections.abc import Callable

from ._library import TIMEOUT, word

SLICE_MS = 50
SLICE = SLICE_MS / 1000
WHOLE_SLICE = word(SLICE_MS)


def slice_of(timeout: float) -> int:
    """Returns the milliseconds to wait next, out of this many seconds."""
    if not timeout >= 0:
        raise ValueError(f"timeout is {timeout}, and must be None or at least 0")
    return math.ceil(min(timeout * 1000, SLICE_MS))


def deadline_after_first_slice(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout - SLICE


def keep_waiting(call: Callable[[int], int], status: int, deadline: float) -> int:
    """Repeats a call, which takes milliseconds and has just given status, while it times out before the deadline."""
    while status == TIMEOUT and (left := deadline - time.monotonic()) > 0:
        status = call(slice_of(left))
    return status
