"""What has been received."""

from collections.abc import Awaitable, Callable
from ctypes import byref, c_char_p, c_int64
from traceback import format_exception_only
from typing import Any, Generic, TypeVar, cast

from ._errors import ClosedError, DecodeError, ForkError
from ._forms import decode_bytes, milliseconds
from ._handle import Container, Local
from ._library import FORKED, OK, Call, check, lib, word
from ._process import process
from ._room import Room, idle_rooms

UNREAD = object()

# As in Go, so that the messages behind one that cannot be decoded get their turn.
_UNDECODABLE_DELAY_MS = 1000

_finish = lib.casement_python_finish

Self = TypeVar("Self", bound="Received")


def decode_lent(source: Container, room: Room) -> Any:
    """Returns the value of a message that is lent. Only a pickle's arrays go on referring to the lent bytes."""
    return room.copy() if source._decode is decode_bytes else source._decode(room.view())


class Received(Local):
    """A message of either kind. It is closed by close, by the end of a with block, or when nothing refers to it."""

    # Its maker sets these three, with no call of __init__. Most messages keep the defaults of the rest.
    __slots__ = ("__dict__", "_data", "_source", "_value")
    _source: Container
    _data: bytes | Room | None  # a Room if the bytes are lent, and None once it is closed
    _value: Any
    _forks = 0  # of a message that is lent
    _nack_delay_ms = 0

    def _fill(self, source: Container, room: Room) -> None:
        self._source, self._value = source, UNREAD
        self._data, self._forks = room if room.is_lent() else room.copy(), process.forks

    @property
    def value(self) -> Any:
        """What the message stands for. It is made at the first use, which must precede the close.

        It is a copy, except that the arrays in a pickle are read-only views, as buffer is.
        """
        value = self._value
        if value is UNREAD:
            data = self._data
            try:
                if type(data) is not bytes:
                    value = decode_lent(self._source, self._lent(data))
                else:
                    value = data if self._source._decode is decode_bytes else self._source._decode(data)
            except DecodeError:
                self._nack_delay_ms = _UNDECODABLE_DELAY_MS
                raise
            self._value = value
        return value

    @property
    def buffer(self) -> memoryview:
        """The bytes, read-only and without a copy.

        The view, and any array that is made from it, keeps them valid after the message and its segment are closed.
        """
        data = self._data
        return memoryview(data) if isinstance(data, bytes) else self._lent(data).view()

    def _lent(self, room: object) -> Room:
        if not isinstance(room, Room):
            raise ClosedError("the message is closed: use its value or buffer inside the with block")
        if self._forks != process.forks:
            raise ForkError("the message belongs to the process from which this one was forked")
        return room

    def close(self) -> None:
        """Lets go of the bytes, once no view or array has them. Closing again does nothing."""
        self._data = None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        self.close()

    async def __aenter__(self: Self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


class Message(Received):
    """A message from a topic. missed is how many messages before it were dropped unread."""

    missed = 0


class Delivery(Received):
    """A message from a queue. Until it is acked it stays there, and comes back if this process dies.

    The end of a with block acks the message, unless the block has settled it. An Exception is a failure, and the message
    comes back after a back-off. KeyboardInterrupt, SystemExit or a cancellation gives it back with no failure.
    """

    attempts = 1
    """How often it has been delivered."""
    failures = 0
    """How often it has failed in this queue."""
    last_error = ""
    """Why it last failed."""

    # It has the room until it is settled. Of several threads, the one that deletes the attribute may use the room again.
    __slots__ = ("_room",)
    _room: Room
    _is_committed = False  # a transaction has acked it

    def _read_history(self) -> None:
        raw = self._room.raw
        if raw.attempts > 1:
            failures, text = c_int64(), c_char_p()
            check(lib.casement_history(word(raw.handle), byref(failures), byref(text)))
            self.attempts, self.failures = raw.attempts, failures.value
            self.last_error = (text.value or b"").decode(errors="replace")

    def _handle(self) -> object:
        try:
            handle = self._room.raw.handle
            self._room  # noqa: B018 - so the room had no other message yet
        except AttributeError:
            raise ValueError("the delivery has already been settled") from None
        return word(handle)

    def _settle(self, call: Call, *arguments: object) -> int:
        """Makes a call after which the message is no longer the caller's, whatever the status."""
        status = call(self._handle(), *arguments)
        if status == FORKED:
            return status
        try:
            room = self._room
            del self._room
        except AttributeError:
            return status
        if status == OK and not room.is_lent():  # any other message is closed when nothing refers to it
            lib.casement_python_close(room.pointer)
            idle_rooms.append(room)
        return status

    def ack(self) -> None:
        """Removes the message from the queue. It stays readable until it is closed."""
        check(self._settle(lib.casement_ack))

    def nack(self, delay: float = 0) -> None:
        """Gives the message back, and counts a failure. With no delay it is delivered ahead of the rest."""
        check(self._settle(lib.casement_nack, word(milliseconds("delay", delay))))

    def postpone(self, delay: float = 0) -> None:
        """Is nack that counts no failure."""
        check(self._settle(lib.casement_postpone, word(milliseconds("delay", delay))))

    def fail(self, error: BaseException | str = "") -> None:
        """Is nack with the back-off for a delay. The error becomes the message's last_error."""
        check(self._settle(lib.casement_fail, _describe(error)))

    def extend(self) -> None:
        """Starts the ack deadline again, if the queue was opened with one."""
        check(lib.casement_extend(self._handle()))

    def _end(self, call: Call, *arguments: object) -> int:
        """Settles the message if it is unsettled, and closes it."""
        self._data = None
        try:
            return self._settle(call, *arguments)
        except ValueError:
            return OK

    def close(self) -> None:
        """Nacks the message, unless it has been settled, and lets go of the bytes once no view or array has them."""
        self._end(lib.casement_nack, word(self._nack_delay_ms))  # which fails if it has gone back already

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        if kind is not None:
            self._give_back(kind, error)
            return
        if type(self._data) is bytes:
            self._data = None
            try:
                room = self._room
                del self._room
            except AttributeError:
                return
            status = _finish(room.pointer)
            idle_rooms.append(room)
        else:
            status = self._end(lib.casement_ack)
        if status and status != FORKED and not self._is_committed:
            check(status)

    def _give_back(self, kind: type[BaseException], error: object) -> None:
        if not issubclass(kind, Exception):
            self._end(lib.casement_postpone, word(0))
        elif self._nack_delay_ms:
            self.close()
        else:
            self._end(lib.casement_fail, _describe(cast("Exception", error)))


def _describe(error: BaseException | str) -> bytes:
    text = error if isinstance(error, str) else "".join(format_exception_only(type(error), error)).strip()
    return text.replace("\0", " ").encode(errors="replace")


M = TypeVar("M", bound=Received)


class Messages(Generic[M]):
    """Iterates over what a queue or a subscription receives, until it ends."""

    def __init__(self, receive: Callable[[], M], areceive: Callable[[], Awaitable[M]]) -> None:
        self._receive, self._areceive = receive, areceive

    def __iter__(self) -> "Messages[M]":
        return self

    def __next__(self) -> M:
        try:
            return self._receive()
        except EOFError:
            raise StopIteration from None

    def __aiter__(self) -> "Messages[M]":
        return self

    async def __anext__(self) -> M:
        try:
            return await self._areceive()
        except EOFError:
            raise StopAsyncIteration from None
