"""What has been received."""

import ctypes
from traceback import format_exception_only
from typing import Any, TypeVar, cast

from ._errors import ClosedError, DecodeError
from ._forms import array_type, milliseconds
from ._handle import Finalizer, Local, Object, new_finalizer
from ._library import FORKED, RawMessage, word

_UNREAD = object()

# As in Go, so that the messages behind one that cannot be decoded get their turn.
_UNDECODABLE_DELAY_MS = 1000

Self = TypeVar("Self", bound="Received")


class Received(Local):
    """A message of either kind. It is closed by close, by the end of a with block, or when nothing refers to it."""

    # The data is valid while the finalizer lives. So whatever reads the data holds a reference to
    # that, and closing only drops the message's own.
    __slots__ = ("_finalizer", "_is_settled", "_nack_delay_ms", "_raw", "_source", "_value", "_word")

    def __init__(self, raw: RawMessage, source: Object) -> None:
        self._word = word(raw.handle)
        self._finalizer: Finalizer | None = new_finalizer(source._library.quick_close, self._word)
        self._raw = raw
        self._source = source
        self._value: Any = _UNREAD
        self._is_settled = False
        self._nack_delay_ms = 0

    @property
    def value(self) -> Any:
        """A copy, as bytes, a str or what its JSON stands for. It is made at the first use, which must precede the close."""
        if self._value is _UNREAD:
            finalizer = self._keep_open()
            raw = self._raw
            data = raw.data[: raw.size]
            del finalizer
            try:
                self._value = self._source._decode(data)
            except DecodeError:
                self._nack_delay_ms = _UNDECODABLE_DELAY_MS
                raise
        return self._value

    @property
    def buffer(self) -> memoryview:
        """The bytes, read-only and without a copy.

        The view, and any array that is made from it, keeps them valid after the message and its segment are closed.
        """
        finalizer = self._keep_open()
        if self._raw.size == 0:  # which cannot be cast
            return memoryview(b"")
        address = ctypes.addressof(self._raw.data.contents)
        array = array_type(self._raw.size).from_address(address)
        vars(array)["finalizer"] = finalizer
        return memoryview(array).cast("B").toreadonly()

    def _keep_open(self) -> Finalizer:
        finalizer = self._finalizer
        if finalizer is None:
            raise ClosedError("the message is closed: use its value or buffer inside the with block")
        if self._source._library.is_forked:  # the segment is not mapped here
            self._source._library.check(FORKED)
        return finalizer

    def close(self) -> None:
        """Lets go of the bytes, once no view or array has them. It may be repeated."""
        self._finalizer = None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        self.close()


class Message(Received):
    """A message from a topic."""

    __slots__ = ()

    @property
    def missed(self) -> int:
        """How many of the topic's messages before this one were dropped unread."""
        return int(self._raw.missed)


class Delivery(Received):
    """A message from a queue. Until it is acked it stays there, and comes back if this process dies.

    Unless the block has settled it, the end of a with block acks it. An Exception is a failure, after which
    it comes back with a back-off. Any other, such as KeyboardInterrupt or SystemExit, gives it back with no failure.
    """

    __slots__ = ()

    @property
    def attempts(self) -> int:
        """How often it has been delivered: 1 the first time."""
        return int(self._raw.attempts)

    def ack(self) -> None:
        """Removes it from the queue. It stays readable until it is closed."""
        library = self._source._library
        self._is_settled = True
        status = library.quick_ack(self._word)
        if status:
            library.check(status)

    def nack(self, delay: float = 0) -> None:
        """Gives it back, and counts a failure. With no delay it is delivered ahead of the rest."""
        library, delay_ms = self._source._library, milliseconds("delay", delay)
        self._is_settled = True
        library.check(library.nack(self._raw.handle, delay_ms))

    def extend(self) -> None:
        """Starts the ack deadline again, if the queue was opened with one."""
        library = self._source._library
        library.check(library.extend(self._raw.handle))

    def close(self) -> None:
        """Nacks it, unless it has been settled, and lets go of the bytes once no view or array has them."""
        if not self._is_settled:
            self._is_settled = True
            self._source._library.nack(self._raw.handle, self._nack_delay_ms)  # it fails if the message has gone back
        self._finalizer = None

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        try:
            if kind is None and not self._is_settled:
                self.ack()
            elif kind is not None and not self._is_settled and not self._nack_delay_ms:
                self._give_back(kind, error)
        finally:
            self.close()

    def _give_back(self, kind: type[BaseException], error: object) -> None:
        """Ignores the status, which says at most that the message has gone back already."""
        library = self._source._library
        if issubclass(kind, Exception):
            text = "".join(format_exception_only(kind, cast("Exception", error))).strip()
            library.fail(self._raw.handle, text.replace("\0", " ").encode(errors="replace"))
        else:
            library.postpone(self._raw.handle, 0)
        self._is_settled = True
