"""Waiting for one of the library's descriptors. Signals, gevent and asyncio then work as they do for a socket.

Each wait follows a try that has timed out, and repeats it whenever the descriptor is readable. Only a try takes
anything, and its result is returned with no pause between. So a wait that is cancelled has taken nothing.
"""

import itertools
import math
import os
import select
import sys
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

from ._library import TIMEOUT, TRY, WATCH
from ._process import Descriptor

if TYPE_CHECKING:
    import asyncio

# In seconds. On a free-threaded build, an object whose last reference another thread has dropped is freed only when
# the thread that made it next runs. That may be a frame, or a permit, for which others wait.
_LONGEST_SLEEP = 0.1 if "t" in sys.abiflags else 1e6


def mode_of(timeout: float | None) -> int:
    """Returns the timeout with which to make each try."""
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout is {timeout}, and must be None or at least 0")
    return TRY if timeout == 0 else WATCH


# The library's private timeout for a receive or a pop that is as WATCH, but first sleeps for up to 75 ms on this
# thread. A signal ends that too, and it takes half the processor time of a wait for the descriptor.
DOZE = -4
_LONGEST_DOZE = 0.08
BUILT_IN: object = type(len)


def first_mode_of(timeout: float | None) -> int:
    """Is mode_of for the first try of a receive or a pop. If gevent has replaced poll, this thread has others to run."""
    if (timeout is None or timeout > _LONGEST_DOZE) and type(select.poll) is BUILT_IN:
        return DOZE
    return mode_of(timeout)


def left_of(timeout: float | None, began: float) -> float | None:
    return None if timeout is None else max(timeout - (time.monotonic() - began), 0)


def deadline_of(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def _until(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 0), _LONGEST_SLEEP)


class Watch:
    """A descriptor, and those who wait for it. They stand in line, so that one message does not wake them all."""

    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self._lead = threading.RLock()  # a signal's handler may wait too
        self._lines: dict[asyncio.AbstractEventLoop, _Line] = {}
        self.is_inherited = False
        _watches.add(self)

    def note_fork(self) -> None:
        """Ends the waits that go on in a child, as a greenlet's does. The descriptor would tell them only of the parent."""
        if not self.is_inherited:
            self.is_inherited = True
            readable, writable = os.pipe()
            os.close(writable)
            os.dup2(readable, self._descriptor.number, inheritable=False)
            os.close(readable)

    def wait(self, attempt: Callable[[], int], deadline: float) -> int:
        """Returns the first result of attempt that is not TIMEOUT, or that at the deadline or after a fork."""
        try:
            if not self._lead.acquire(blocking=False):
                while not self._lead.acquire(timeout=_until(deadline)):
                    if time.monotonic() >= deadline:
                        return attempt()
                if (result := attempt()) != TIMEOUT:  # the descriptor may have been waiting for another's push
                    return result
            readable = select.poll()
            readable.register(self._descriptor.number, select.POLLIN)
            while True:
                readable.poll(math.ceil(_until(deadline) * 1000))
                result = attempt()
                if result != TIMEOUT or time.monotonic() >= deadline or self.is_inherited:
                    return result
        finally:
            try:  # noqa: SIM105 - Ctrl-C could come during any call before the release
                self._lead.release()
            except RuntimeError:  # it does not lead
                pass

    async def await_(self, attempt: Callable[[], int], deadline: float) -> int:
        """Is wait for a task."""
        import asyncio  # which is slow to import, and the caller has

        loop = asyncio.get_running_loop()
        if loop not in self._lines:
            self._lines[loop] = _Line()
            loop.add_reader(self._descriptor.number, self._lines[loop].wake_first)
        line, turn = self._lines[loop], asyncio.Event()
        line[turn] = None
        timer = None
        try:
            while True:
                if timer is not None:
                    timer.cancel()
                if deadline != math.inf:
                    timer = loop.call_later(_until(deadline), turn.set)
                await turn.wait()
                turn.clear()
                result = attempt()
                if result != TIMEOUT or time.monotonic() >= deadline:
                    return result
        finally:
            del line[turn]
            if not line:
                del self._lines[loop]
            if not loop.is_closed():
                if timer is not None:
                    timer.cancel()
                if line:
                    line.wake_first()
                else:
                    loop.remove_reader(self._descriptor.number)


_watches: weakref.WeakSet[Watch] = weakref.WeakSet()


def _note_fork() -> None:
    for watch in list(_watches):
        watch.note_fork()


os.register_at_fork(after_in_child=_note_fork)


class _Line(OrderedDict["asyncio.Event", None]):
    """The tasks of one loop that wait."""

    def wake_first(self) -> None:
        next(iter(self)).set()


_TRIES_PER_TURN = 64
_tries = itertools.count(1)


async def take_turns() -> None:
    """Precedes a task's first try. A task whose tries all succeeded would otherwise never let others run."""
    if next(_tries) % _TRIES_PER_TURN == 0:
        import asyncio

        await asyncio.sleep(0)
