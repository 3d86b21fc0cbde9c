"""Queues."""

import concurrent.futures
import math
import threading
import time
from ctypes import byref, c_char
from typing import Any

from ._forms import Data, c_name, milliseconds
from ._handle import Object, Resource
from ._library import FOREVER, NO_SPACE, OK, QUEUE, TIMEOUT, TRY, RawMessage, word
from ._message import Delivery
from ._waiting import SLICE, WHOLE_SLICE, deadline_after_first_slice, keep_waiting, slice_of

_ROOM = 1 << 10  # a longer message takes pop a second call
_ROOM_WORD = word(_ROOM)


class _PopOutput:
    """Where one pop at a time gets its message."""

    __slots__ = ("raw", "raw_pointer", "room")

    def __init__(self) -> None:
        self.room: Any = (c_char * _ROOM)()
        self.raw = RawMessage()
        self.raw_pointer = byref(self.raw)


class Queue(Object):
    """A queue for any number of producers and consumers. len counts unacknowledged messages too.

    A timeout of None waits, and 0 tries. One that passes raises TimeoutError, and has sent or taken nothing.
    """

    def __init__(self, segment: Resource, handle: int, name: str) -> None:
        super().__init__(segment, handle, name)
        self._segment = segment
        self._idle_outputs: list[_PopOutput] = []

    def push(self, value: Any, timeout: float | None = None) -> None:
        """Adds a message. It waits while the queue is at its limit, or the segment is full and consumers can make room."""
        data = self._encode(value)
        first_slice = WHOLE_SLICE if timeout is None else word(slice_of(timeout))
        status = self._library.quick_push(self._word, data, word(len(data)), first_slice)
        if status:
            self._keep_pushing(data, status, deadline_after_first_slice(timeout))

    def _keep_pushing(self, data: Data, status: int, deadline: float) -> None:
        def push_for(slice_ms: int) -> int:
            status = self._library.push(self._handle, data, len(data), TRY)
            if status == NO_SPACE and self._push_in_one_wait(data, deadline):
                return OK
            if status in (TIMEOUT, NO_SPACE):
                return self._library.push(self._handle, data, len(data), slice_ms)
            return status

        self._library.check(keep_waiting(push_for, status, deadline))

    def _push_in_one_wait(self, data: Data, deadline: float) -> bool:
        """Pushes to a full segment. It returns False, having pushed nothing, if it cannot begin.

        The library needs more than a slice to see that shorter messages keep taking the room, or that none
        will come. So a thread makes one long call, while this one waits in slices. The thread has a handle
        of its own, whose closing ends the call.
        """
        library = self._library
        try:
            handle = library.new_handle(library.open, self._segment._handle, QUEUE, c_name(self.name), None)
        except (RuntimeError, FileNotFoundError):  # a call on our own handle will say why, if it matters
            return False
        left = deadline - time.monotonic()
        timeout_ms = FOREVER if left == math.inf else milliseconds("timeout", max(left, 0))
        outcome: concurrent.futures.Future[None] = concurrent.futures.Future()

        def push() -> None:
            try:
                library.check(library.push(handle, data, len(data), timeout_ms))
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=push, name="casement push", daemon=True).start()
            while not outcome.done() and not self._is_closed:
                concurrent.futures.wait([outcome], SLICE)
        finally:
            library.close(handle)
        outcome.result()
        return True

    def receive(self, timeout: float | None = None) -> Delivery:
        """Waits for a message, which is delivered at least once.

        It raises EOFError once the queue is closed for sending and every message has been acked.
        """
        first_slice, raw = WHOLE_SLICE if timeout is None else word(slice_of(timeout)), RawMessage()
        try:
            status = self._library.quick_receive(self._word, first_slice, byref(raw))
            if status:
                self._keep_taking(self._library.receive, status, timeout, raw)
            return Delivery(raw, self)
        except BaseException:  # Ctrl-C may follow a call that has taken a message
            self._library.close(raw.handle)
            raise

    def pop(self, timeout: float | None = None) -> Any:
        """Is receive that returns the value, and delivers it at most once: a death, or Ctrl-C, may lose it."""
        first_slice = WHOLE_SLICE if timeout is None else word(slice_of(timeout))
        try:
            output = self._idle_outputs.pop()
        except IndexError:
            output = _PopOutput()
        raw = output.raw
        try:
            status = self._library.quick_pop(self._word, first_slice, output.room, _ROOM_WORD, output.raw_pointer)
            if status:
                self._keep_taking(self._library.pop, status, timeout, output.room, _ROOM, raw)
            data = raw.data[: raw.size] if raw.handle else output.room[: raw.size]
        finally:
            if raw.handle:
                self._library.close(raw.handle)
        self._idle_outputs.append(output)
        return self._decode(data)

    def close_send(self) -> None:
        """Closes the queue for all producers, for good."""
        self._library.check(self._library.close_send(self._handle))
