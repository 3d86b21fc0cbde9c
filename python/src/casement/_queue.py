"""Queues."""

import select
from time import monotonic
from typing import Any

from ._forms import milliseconds
from ._library import BYTES, WATCH, check, lib, word
from ._message import UNREAD, Delivery, Messages, decode_lent
from ._room import START, Room, idle_rooms, take_room
from ._sending import Sink, push_call
from ._waiting import BUILT_IN, DOZE, first_mode_of, left_of, mode_of

_push, _receive, _pop = lib.casement_push, lib.casement_python_receive, lib.casement_python_pop
_WATCH_WORD = word(WATCH)
_ROOM = "casement_room_descriptor"


class Queue(Sink):
    """A queue for any number of producers and consumers. len counts unacknowledged and delayed messages too.

    A timeout of None waits, and 0 tries. A call that raises TimeoutError, or is cancelled, has sent or taken nothing.
    Iterating, also by async for, receives until EOFError.
    """

    def push(self, value: Any, timeout: float | None = None, *, delay: float = 0) -> None:
        """Adds a message, to be delivered after delay seconds.

        It waits while the queue is at its limit, or the segment is full and consumers can make room.
        """
        data = value if type(value) is bytes and self._type == BYTES else self._encode(value)
        if timeout is None and not delay and type(data) is bytes:
            status = _push(self._word, data, word(len(data)), _WATCH_WORD)
            if not status:
                return
            call = push_call(data, 0, WATCH)
        else:
            call = push_call(data, milliseconds("delay", delay), mode_of(timeout))
            status = self._call(*call)
        try:
            check(self._go_on(status, timeout, *call, descriptor=_ROOM))
        except BaseException:
            lib.casement_abandon_push(self._word)
            raise

    async def apush(self, value: Any, timeout: float | None = None, *, delay: float = 0) -> None:
        """Is push for asyncio."""
        data = self._encode(value)
        call = push_call(data, milliseconds("delay", delay), mode_of(timeout))
        try:
            check(await self._await(timeout, *call, descriptor=_ROOM))
        except BaseException:
            lib.casement_abandon_push(self._word)
            raise

    def receive(self, timeout: float | None = None) -> Delivery:
        """Waits for a message, which is delivered at least once.

        It raises EOFError once the queue is closed for sending and every message has been acked.
        """
        if timeout is None and type(select.poll) is BUILT_IN:
            mode, began = DOZE, 0.0
        else:
            mode, began = first_mode_of(timeout), monotonic()
        try:
            room = idle_rooms.pop()
        except IndexError:
            room = Room()
        try:
            end = _receive(self._word, mode, room.pointer)
            if end < START:
                return self._deliver(room, self._go_on(end, left_of(timeout, began), _receive, mode_of(timeout), room.pointer))
            m = Delivery()
            m._source = self
            m._data = data = room.array[START:end]
            m._value = data if self._type == BYTES else UNREAD
            m._room = room
            return m
        except BaseException:
            _give_back(room)
            raise

    async def areceive(self, timeout: float | None = None) -> Delivery:
        """Is receive for asyncio."""
        mode, room = mode_of(timeout), take_room()
        try:
            return self._deliver(room, await self._await(timeout, _receive, mode, room.pointer))
        except BaseException:
            _give_back(room)
            raise

    def _deliver(self, room: Room, end: int) -> Delivery:
        if end < START:
            check(end)
        m = Delivery()
        m._fill(self, room)
        m._room = room
        m._read_history()
        return m

    def pop(self, timeout: float | None = None) -> Any:
        """Is receive that returns the value, and delivers it at most once: a death, or Ctrl-C, may lose it."""
        if timeout is None and type(select.poll) is BUILT_IN:
            mode, began = DOZE, 0.0
        else:
            mode, began = first_mode_of(timeout), monotonic()
        try:
            room = idle_rooms.pop()
        except IndexError:
            room = Room()
        end = _pop(self._word, mode, room.pointer)
        if end < START:
            return self._popped(room, self._go_on(end, left_of(timeout, began), _pop, mode_of(timeout), room.pointer))
        data = room.array[START:end]
        idle_rooms.append(room)
        return data if self._type == BYTES else self._decode(data)

    async def apop(self, timeout: float | None = None) -> Any:
        """Is pop for asyncio."""
        mode, room = mode_of(timeout), take_room()
        return self._popped(room, await self._await(timeout, _pop, mode, room.pointer))

    def _popped(self, room: Room, end: int) -> Any:
        if 0 < end < START:
            idle_rooms.append(room)
            check(end)
        if room.is_lent():
            return decode_lent(self, room)
        data = room.copy()
        idle_rooms.append(room)
        return self._decode(data)

    def fileno(self) -> int:
        """Returns a descriptor for select or poll, which is readable when receive or pop may succeed.

        It stays readable until a receive or a pop has timed out, and valid for as long as anything refers to this Queue.
        """
        return self._fileno()

    def __iter__(self) -> Messages[Delivery]:
        return Messages(self.receive, self.areceive)

    __aiter__ = __iter__
    __contains__ = None  # which would otherwise receive


def _give_back(room: Room) -> None:
    """Ctrl-C may follow a call that has taken a message. The message then goes back with no failure counted."""
    if room.raw.handle:
        lib.casement_postpone(word(room.raw.handle), word(0))
    else:
        idle_rooms.append(room)
