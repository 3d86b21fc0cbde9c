"""The lifetime of the library's handles."""

from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_int32, c_int64, py_object, pythonapi
from functools import partial
from typing import NoReturn, TypeVar

from ._forms import FORMS
from ._library import CLOSED, FORKED, Library, word
from ._waiting import deadline_after_first_slice, keep_waiting


class Finalizer:
    """Closes a handle when the last reference to it goes.

    Its __del__ is a slot, which holds the C call itself. Python swallows a Ctrl-C that comes during
    a __del__ written in Python, and a consumer would be in one for much of its time.
    """

    __slots__ = ("__del__",)
    __del__: Callable[[], object]


_hide_from_collector = PYFUNCTYPE(None, py_object)(("PyObject_GC_UnTrack", pythonapi))


def new_finalizer(close: Callable[..., int], handle: object) -> Finalizer:
    """Returns one that only its reference count can end.

    The cycle collector calls every __del__ in its garbage first, in any order. It would unmap a
    message while another __del__, or a generator's finally, had yet to read it.
    """
    finalizer = Finalizer()
    _hide_from_collector(finalizer)
    finalizer.__del__ = partial(close, handle)
    return finalizer


class Local:
    """What has a handle, which would mean something else in another process."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or sent to another process: open it there by its name")


Self = TypeVar("Self", bound="Resource")


class Resource(Local):
    """What is closed by close, by the end of a with block, with its parent, or when nothing refers to it."""

    def __init__(self, library: Library, handle: int, parent: "Resource | None") -> None:
        self._finalizer = new_finalizer(library.close, handle)
        self._library = library
        self._handle = handle
        self._word = word(handle)
        self._parent = parent  # which would otherwise be closed, and close this
        self._is_closed = False

    def close(self) -> None:
        """Closes it, and what was opened through it. Threads that wait on those get ClosedError.

        It may be repeated. In a forked child it does nothing.
        """
        self._is_closed = True
        status = self._library.close(self._handle)
        if status not in (CLOSED, FORKED):
            self._library.check(status)

    def _keep_taking(self, call: Callable[..., int], status: int, timeout: float | None, *outputs: object) -> None:
        """Goes on with a receive or a pop whose first slice has given status."""
        deadline = deadline_after_first_slice(timeout)
        self._library.check(keep_waiting(lambda ms: call(self._handle, ms, *outputs), status, deadline))

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Object(Resource):
    """A queue, topic, map or cache."""

    def __init__(self, segment: Resource, handle: int, name: str) -> None:
        super().__init__(segment._library, handle, segment)
        self.name = name
        key, value = c_int32(), c_int32()
        self._library.check(self._library.types(handle, key, value))
        self._encode_key, self._decode_key = FORMS[key.value]
        self._encode, self._decode = FORMS[value.value]

    def __len__(self) -> int:
        length = c_int64()
        self._library.check(self._library.len(self._handle, length))
        return length.value

    def __repr__(self) -> str:
        return f"<casement.{type(self).__name__} {self.name!r}>"
