"""Segments, and opening what is in them."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterable
from typing import Any, Literal

from . import _library
from ._cache import Cache
from ._errors import ClosedError
from ._forms import c_string, int64, milliseconds
from ._handle import Opening, Resource
from ._library import Options, check, lib, new_handle, word
from ._map import Map
from ._process import Descriptor, identity_of
from ._queue import Queue
from ._semaphore import Semaphore
from ._topic import Topic
from ._transaction import Result, Transaction, atransact, transact

Type = type[bytes] | type[str] | type[int] | Literal["json", "pickle"] | None

_TYPES: dict[Type, int] = {
    None: _library.ANY,
    bytes: _library.BYTES,
    str: _library.STRING,
    int: _library.INT64,
    "json": _library.JSON,
    "pickle": _library.PICKLE,
}


def _type_of(type: Type) -> int:
    if type not in _TYPES:
        raise ValueError(f"type is {type!r}, and must be bytes, str, int, 'json', 'pickle' or None")
    return _TYPES[type]


def _settings(create: bool, **settings: int) -> Options:
    """Returns the options that belong to an object itself, and not to its handle."""
    if not create and any(settings.values()):
        raise ValueError("create=False opens an object as it is, and so takes no bound and no auto_remove")
    return Options(type=0 if create else _library.EXISTING, **settings)


def _open(name: str | os.PathLike[str], size: int) -> int:
    return new_handle(lib.casement_open_segment, c_string(os.fsencode(name)), word(int64("size", size)))


def _path_of(name: str) -> str:
    """Returns the file that a name stands for, wherever the process goes."""
    base = name.removeprefix("/")
    if "/" not in base:
        return "/dev/shm/" + base
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


class Segment(Resource):
    """Shared memory. "jobs" is /dev/shm/jobs, and a name with a further slash is a path.

    With a size, from 1 MiB to 1 TiB, a missing segment is made with that ceiling. Memory is taken only as it is used.

    Without a type, each method opens an object that exists, whatever its type, or raises FileNotFoundError.
    With a type, the messages or values must have that type, and a missing object is made unless create is False.

    The types are bytes, str, int, "json" and "pickle". A pickle holds nearly any value, and numpy's arrays in it
    are read in place. Unpickling runs the sender's code, so without type="pickle" a pickle stays bytes.
    """

    def __init__(self, name: str | os.PathLike[str], size: int | None = None) -> None:
        super().__init__(_open(name, size or 0), None)
        self.name = os.fspath(name)
        self._path = _path_of(os.fsdecode(name))
        # It holds no lock. Through it a forked child finds the same segment, though the name may have gone.
        self._file: Descriptor | None = None
        with contextlib.suppress(FileNotFoundError):  # /proc is not mounted
            self._file = self._new_descriptor(lib.casement_segment_file)

    def _open_again(self) -> int:
        file = self._file
        if file is not None and identity_of(self._path) != file.identity and file.is_ours():
            return _open(f"/proc/self/fd/{file.number}", 0)
        return _open(self._path, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        file = self._file
        if self._is_closed:
            raise ClosedError("the segment is closed")
        if file is None or (identity_of(self._path) == file.identity and not self._path.startswith(("/proc/self/", "/dev/fd/"))):
            return _open_by_path, (self.name, self._path, None)
        return _open_by_path, (self.name, f"/proc/{os.readlink('/proc/self')}/fd/{file.number}", file.identity)

    def close(self) -> None:
        """Closes the segment, and all that was opened through it but the messages. Closing again does nothing."""
        super().close()
        self._file = None

    def queue(
        self,
        name: str,
        type: Type = None,
        *,
        create: bool = True,
        limit: int = 0,
        auto_remove: bool = False,
        ack_deadline: float = 0,
        dead_letter: str | None = None,
        dead_letter_attempts: int = 0,
        backoff: Iterable[float] | None = None,
    ) -> Queue:
        """Opens a queue.

        A limit other than 0 is the most messages that the queue holds from now on. With auto_remove, a new queue is closed
        for sending when this Queue is closed or its process dies, and is removed once nobody has it open. That suits
        a queue of replies, which its senders open with create=False.

        This Queue fails a message that it has held for ack_deadline seconds, unless ack_deadline is 0. It moves a
        message that has failed dead_letter_attempts times to the queue named dead_letter. backoff has the seconds for
        which a message waits after its first failure, its second and so on; the last delay repeats.
        """
        delays = None if backoff is None else tuple(milliseconds("backoff", delay) for delay in backoff)
        if delays is not None and min(delays, default=-1) < 0:
            raise ValueError("backoff needs at least one delay, and none that is negative")
        opening = Opening(
            _library.QUEUE,
            name,
            _type_of(type),
            ack_deadline_ms=milliseconds("ack_deadline", ack_deadline),
            dead_letter=dead_letter,
            dead_letter_attempts=int64("dead_letter_attempts", dead_letter_attempts),
            backoff_ms=delays,
        )
        return Queue(self, opening, _settings(create, limit=int64("limit", limit), auto_remove=bool(auto_remove)))

    def topic(self, name: str, type: Type = None, *, create: bool = True, retention: int = 0) -> Topic:
        """Opens a topic. retention is how many bytes it keeps: for a new topic, by default 16 MiB or an eighth of the ceiling."""
        settings = _settings(create, max_bytes=int64("retention", retention))
        return Topic(self, Opening(_library.TOPIC, name, _type_of(type)), settings)

    def map(self, name: str, type: Type = None, *, create: bool = True) -> Map:
        """Opens a map. With a type, its keys are strings."""
        return Map(self, Opening(_library.MAP, name, _type_of(type)), _settings(create))

    def cache(self, name: str, type: Type = None, *, create: bool = True, max_bytes: int = 0) -> Cache:
        """Opens a cache. With a type, its keys are strings. A new cache needs max_bytes, its bound, of at least 1 MiB."""
        settings = _settings(create, max_bytes=int64("max_bytes", max_bytes))
        return Cache(self, Opening(_library.CACHE, name, _type_of(type)), settings)

    def semaphore(self, name: str, permits: int = 0) -> Semaphore:
        """Opens a semaphore, which has this many permits from now on. With 0 it must exist, and stays as it is."""
        return Semaphore(self, Opening(_library.SEMAPHORE, name, _library.ANY), Options(limit=int64("permits", permits)))

    def transact(self, function: Callable[[Transaction], Result], timeout: float | None = None) -> Result:
        """Calls function(tx), makes all of its changes in one atomic step or none of them, and returns its result.

        The function is called again if what it has read changes meanwhile, so it must have no other effects. If it raises,
        nothing has changed. If a queue has no room, transact waits as push would, holding nothing, and calls the function again.
        """
        return transact(self, function, timeout)

    async def atransact(self, function: Callable[[Transaction], Result], timeout: float | None = None) -> Result:
        """Is transact for asyncio. The function is a plain one, and only a wait for room lets other tasks run.

        A call that is cancelled has changed nothing.
        """
        return await atransact(self, function, timeout)

    def __repr__(self) -> str:
        return f"<casement.Segment {self.name!r}>"


def _open_by_path(name: str, path: str, identity: tuple[int, int] | None) -> Segment:
    """Unpickles a segment. A segment that has no name is found through the sender's descriptor, and has an identity."""
    if identity is not None and identity_of(path) != identity:
        raise FileNotFoundError(errno.ENOENT, f"segment {name!r} has no name, and the process that pickled it has closed it")
    segment = Segment(path)
    segment.name = name
    return segment


def remove(name: str | os.PathLike[str]) -> None:
    """Removes a segment's name. Those attached go on, and the memory is freed when the last has left."""
    check(lib.casement_remove_segment(c_string(os.fsencode(name))))
