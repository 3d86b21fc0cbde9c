"""The lifetime of the library's handles, also across a fork."""

from collections.abc import Callable
from ctypes import PYFUNCTYPE, byref, c_int, c_int32, c_int64, py_object, pythonapi
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from ._errors import ClosedError, ForkError
from ._forms import FORMS, c_name
from ._library import CLOSED, EXISTING, FORKED, TIMEOUT, Call, Options, check, lib, new_handle, word
from ._process import Descriptor, process
from ._waiting import Watch, deadline_of, take_turns

if TYPE_CHECKING:
    from ._segment import Segment


class Finalizer:
    """Makes a call when the last reference to it goes.

    Its __del__ is a slot, which holds the C call itself. Python swallows a Ctrl-C that comes during
    a __del__ written in Python, and a consumer would be in one for much of its time.

    Only its reference count can end it. The cycle collector calls every __del__ in its garbage first, in any
    order. It would unmap a message while another __del__, or a generator's finally, had yet to read it.
    """

    __slots__ = ("__del__",)
    __del__: Callable[[], object]

    def __init__(self, call: Call, argument: object) -> None:
        _hide_from_collector(self)
        self.__del__ = partial(call, argument)


_hide_from_collector = PYFUNCTYPE(None, py_object)(("PyObject_GC_UnTrack", pythonapi))


class Local:
    """What belongs to one process."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or sent to another process")


Self = TypeVar("Self", bound="Resource")


class Resource:
    """What is closed by close, by the end of a with block, with its parent, or when nothing refers to it."""

    def __init__(self, handle: int, parent: "Resource | None") -> None:
        self._parent = parent  # which would otherwise be closed, and close this
        self._is_closed = False
        self._adopt(handle)

    def _adopt(self, handle: int) -> None:
        self._finalizer = Finalizer(lib.casement_close, word(handle))
        self._watches: dict[str, Watch] = {}
        self._descriptor: Descriptor | None = None
        self._word = word(handle)
        self._forks = process.forks

    def _open_again(self) -> int:
        """Returns a handle for a forked child."""
        raise ForkError(f"this {type(self).__name__} belongs to the process from which this one was forked")

    def _attach(self) -> None:
        """Replaces the handle if it is an ancestor's. A quick call need only do so after FORKED."""
        if self._forks == process.forks:
            return
        with process.attaching:
            if self._is_closed:
                raise ClosedError("the handle is closed")
            if self._forks != process.forks:
                self._adopt(self._open_again())

    def _call(self, call: Call, *arguments: object) -> int:
        """Makes a call whose first parameter is the handle."""
        self._attach()
        return call(self._word, *arguments)

    def _new_descriptor(self, call: Call) -> Descriptor:
        number = c_int()
        check(self._call(call, byref(number)))
        return Descriptor(number.value)

    def _fileno(self) -> int:
        """Waits use another descriptor, since an event loop has only one callback for each descriptor."""
        with process.attaching:
            self._attach()
            if self._is_closed:
                raise ClosedError("the handle is closed")
            if self._descriptor is None:
                self._descriptor = self._new_descriptor(lib.casement_descriptor)
            return self._descriptor.number

    def _watch(self, name: str) -> Watch:
        watch = self._watches.get(name)
        return watch or self._watches.setdefault(name, Watch(self._new_descriptor(getattr(lib, name))))

    def _go_on(self, result: int, timeout: float | None, *call: Any, descriptor: str = "casement_descriptor") -> int:
        """Repeats a try that has given this result, as _call(*call), until it succeeds or fails or the timeout passes."""
        deadline = deadline_of(timeout)
        if result == FORKED:
            result = self._call(*call)
        while result == TIMEOUT and timeout != 0:
            watch = self._watch(descriptor)
            result = watch.wait(partial(self._call, *call), deadline)
            if not watch.is_inherited:
                break
        return result

    async def _await(self, timeout: float | None, *call: Any, descriptor: str = "casement_descriptor") -> int:
        """Is _go_on for a task, and makes the first try too."""
        await take_turns()
        result = self._call(*call)
        if result != TIMEOUT or timeout == 0:
            return result
        return await self._watch(descriptor).await_(partial(self._call, *call), deadline_of(timeout))

    def close(self) -> None:
        """Closes this handle, and all that was opened through it. Calls that are waiting on them raise ClosedError.

        Closing again does nothing. A forked child's close leaves its parent's handle open.
        """
        with process.attaching:
            self._is_closed = True
        status = lib.casement_close(self._word)
        self._watches = {}
        if status not in (CLOSED, FORKED):
            check(status)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Opening(NamedTuple):
    """What belongs to an object's handle, and so must be given again to open the object in another process."""

    kind: int
    name: str
    type: int
    ack_deadline_ms: int = 0
    dead_letter: str | None = None
    dead_letter_attempts: int = 0
    backoff_ms: tuple[int, ...] | None = None

    def open(self, segment: Resource, settings: Options) -> int:
        """settings has what belongs to the object itself."""
        settings.type |= self.type
        settings.ack_deadline_ms = self.ack_deadline_ms
        settings.dead_letter = c_name(self.dead_letter)
        settings.dead_letter_attempts = self.dead_letter_attempts
        handle = new_handle(segment._call, lib.casement_open, self.kind, c_name(self.name), byref(settings))
        if self.backoff_ms is not None:  # which has been checked
            count = len(self.backoff_ms)
            lib.casement_set_backoff(word(handle), (c_int64 * count)(*self.backoff_ms), word(count))
        return handle


class Object(Resource):
    """What has a name in a segment. A forked child opens it again, and so does unpickling."""

    def __init__(self, segment: "Segment", opening: Opening, settings: Options | None = None) -> None:
        super().__init__(opening.open(segment, settings or Options(type=EXISTING)), segment)
        self._segment = segment
        self._opening = opening
        self.name = opening.name

    def _open_again(self) -> int:
        return self._opening.open(self._segment, Options(type=EXISTING))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_closed:
            raise ClosedError("the handle is closed")
        return type(self), (self._segment, self._opening)

    def __repr__(self) -> str:
        return f"<casement.{type(self).__name__} {self.name!r}>"


class Container(Object):
    """A queue, topic, map or cache."""

    def __init__(self, segment: "Segment", opening: Opening, settings: Options | None = None) -> None:
        super().__init__(segment, opening, settings)
        key, value = c_int32(), c_int32()
        check(self._call(lib.casement_types, byref(key), byref(value)))
        self._key_type, self._type = key.value, value.value
        self._encode_key, self._decode_key = FORMS[key.value]
        self._encode, self._decode = FORMS[value.value]

    def __len__(self) -> int:
        length = c_int64()
        check(self._call(lib.casement_len, byref(length)))
        return length.value
