"""Topics and their subscriptions."""

from collections import deque
from ctypes import byref
from typing import Any, Literal

from ._forms import c_name
from ._handle import Object, Resource
from ._library import LATEST, OLDEST, TRY, UPCOMING, RawMessage, word
from ._message import Message
from ._waiting import WHOLE_SLICE, slice_of

_STARTS = {"upcoming": UPCOMING, "latest": LATEST, "oldest": OLDEST}


class Topic(Object):
    """Each subscriber sees each message, in one order, or is told how many it missed. len counts those retained."""

    def publish(self, value: Any) -> None:
        """Adds a message. It never waits for a subscriber."""
        data = self._encode(value)
        self._library.check(self._library.push(self._handle, data, len(data), TRY))

    def subscribe(self, start: Literal["upcoming", "latest", "oldest"] = "upcoming", name: str | None = None) -> "Subscription":
        """Begins with what is yet to come, with the last message, or with all that are retained.

        With a name, the position outlives the process, and start counts only the first time. A message
        is done at the next receive, so a death or a close repeats at most one.
        """
        if start not in _STARTS:
            raise ValueError(f"start is {start!r}, and must be 'upcoming', 'latest' or 'oldest'")
        return Subscription(self, self._library.new_handle(self._library.subscribe, self._handle, c_name(name), _STARTS[start]))

    def close_send(self) -> None:
        """Closes the topic for all publishers, for good."""
        self._library.check(self._library.close_send(self._handle))


class Subscription(Resource):
    """One reader of a topic. Threads that share it take turns."""

    def __init__(self, topic: Topic, handle: int) -> None:
        super().__init__(topic._library, handle, topic)
        self._topic = topic
        self._interrupted: deque[Message] = deque()  # what Ctrl-C has kept receive from returning

    def receive(self, timeout: float | None = None) -> Message:
        """Waits for the next message, as Queue.receive does. It raises EOFError after the last."""
        if self._interrupted and not self._is_closed:
            return self._interrupted.popleft()
        first_slice, raw = WHOLE_SLICE if timeout is None else word(slice_of(timeout)), RawMessage()
        try:
            status = self._library.quick_receive(self._word, first_slice, byref(raw))
            if status:
                self._keep_taking(self._library.receive, status, timeout, raw)
        except BaseException:
            if raw.handle:
                self._interrupted.append(Message(raw, self._topic))
            raise
        return Message(raw, self._topic)
