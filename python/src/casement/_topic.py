"""Topics and their subscriptions."""

import time
from collections import deque
from typing import Any, Literal

from ._forms import c_name
from ._handle import Local, Resource
from ._library import LATEST, OLDEST, TRY, UPCOMING, check, lib, new_handle
from ._message import UNREAD, Message, Messages
from ._room import START, Room, idle_rooms, take_room
from ._sending import Sink, push_call
from ._waiting import first_mode_of, left_of, mode_of

_STARTS = {"upcoming": UPCOMING, "latest": LATEST, "oldest": OLDEST}

_receive = lib.casement_python_receive


class Topic(Sink):
    """Each subscriber sees each message, in one order, or is told how many it missed. len counts the retained messages."""

    def publish(self, value: Any) -> None:
        """Adds a message. It never waits for a subscriber."""
        data = self._encode(value)
        check(self._call(*push_call(data, 0, TRY)))

    def subscribe(self, start: Literal["upcoming", "latest", "oldest"] = "upcoming", name: str | None = None) -> "Subscription":
        """Begins with what is yet to come, with the last message, or with all that are retained.

        With a name, the position outlives the process, and start counts only the first time. A message
        is done at the next receive, so a death or a close repeats at most one.
        """
        if start not in _STARTS:
            raise ValueError(f"start is {start!r}, and must be 'upcoming', 'latest' or 'oldest'")
        return Subscription(self, new_handle(self._call, lib.casement_subscribe, c_name(name), _STARTS[start]))


class Subscription(Local, Resource):
    """One reader of a topic. Threads and tasks that share it take turns. Iterating receives until EOFError."""

    def __init__(self, topic: Topic, handle: int) -> None:
        super().__init__(handle, topic)
        self._topic = topic
        self._interrupted: deque[Message] = deque()  # what Ctrl-C has kept receive from returning

    def receive(self, timeout: float | None = None) -> Message:
        """Waits for the next message, as Queue.receive does. It raises EOFError after the last."""
        mode, began = first_mode_of(timeout), time.monotonic()
        if self._has_interrupted():
            return self._interrupted.popleft()
        room = _empty_room()
        try:
            end = _receive(self._word, mode, room.pointer)
            if end < START:
                end = self._go_on(end, left_of(timeout, began), _receive, mode_of(timeout), room.pointer)
            m = self._message(room, end)
        except BaseException:
            self._keep(room)
            raise
        if m._data is not room:
            idle_rooms[:0] = (room,)  # which, unlike a call, gives Ctrl-C no chance
        return m

    async def areceive(self, timeout: float | None = None) -> Message:
        """Is receive for asyncio."""
        mode = mode_of(timeout)
        if self._has_interrupted():
            return self._interrupted.popleft()
        room = _empty_room()
        try:
            m = self._message(room, await self._await(timeout, _receive, mode, room.pointer))
        except BaseException:
            self._keep(room)
            raise
        if m._data is not room:
            idle_rooms.append(room)
        return m

    def _has_interrupted(self) -> bool:
        if not self._interrupted or self._is_closed:
            return False
        self._attach()
        return True

    def _message(self, room: Room, end: int) -> Message:
        m = Message()
        if end >= START:
            m._source, m._data, m._value = self._topic, room.array[START:end], UNREAD
            return m
        check(end)
        m._fill(self._topic, room)
        m.missed = room.raw.missed
        return m

    def _keep(self, room: Room) -> None:
        """Ctrl-C may follow a call that has taken a message."""
        if room.raw.data:
            self._interrupted.append(self._message(room, 0))
        else:
            idle_rooms.append(room)

    def commit(self) -> None:
        """Marks the last message done now, so that a subscription of the same name will not repeat it."""
        check(self._call(lib.casement_ack))

    def fileno(self) -> int:
        """Returns a descriptor that is readable when receive may succeed, as Queue.fileno does."""
        return self._fileno()

    def __iter__(self) -> Messages[Message]:
        return Messages(self.receive, self.areceive)

    __aiter__ = __iter__
    __contains__ = None  # which would otherwise receive


def _empty_room() -> Room:
    room = take_room()
    room.raw.data = None
    return room
