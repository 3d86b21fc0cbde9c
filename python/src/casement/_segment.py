"""Segments, and opening what is in them."""

import os
from typing import Literal

from . import _library
from ._forms import c_name, c_string, int64, milliseconds
from ._handle import Resource
from ._library import Options
from ._map import Cache, Map
from ._queue import Queue
from ._topic import Topic

Type = type[bytes] | type[str] | Literal["json"] | None

_TYPES: dict[Type, int] = {None: _library.ANY, bytes: _library.BYTES, str: _library.STRING, "json": _library.JSON}


class Segment(Resource):
    """Shared memory. "jobs" is /dev/shm/jobs, and a name with a further slash is a path.

    With a size, from 1 MiB to 1 TiB, a missing segment is made with that ceiling. Memory is taken only as it is used.

    Without a type, each method opens an object that exists, whatever its type, or raises FileNotFoundError.
    With one, the messages or values must be of that type, and a missing object is made.
    """

    def __init__(self, name: str | os.PathLike[str], size: int | None = None) -> None:
        library = _library.load()
        handle = library.new_handle(library.open_segment, c_string(os.fsencode(name)), int64("size", size or 0))
        super().__init__(library, handle, None)
        self.name = os.fspath(name)

    def queue(
        self,
        name: str,
        type: Type = None,
        *,
        limit: int = 0,
        auto_remove: bool = False,
        ack_deadline: float = 0,
        dead_letter: str | None = None,
        dead_letter_attempts: int = 0,
    ) -> Queue:
        """Opens a queue.

        It holds at most limit messages from now on, if that is not 0. With auto_remove a new one is closed for sending
        when this Queue is closed or its process dies, and is removed once nobody has it open.

        This Queue fails a message that it has held for ack_deadline seconds, if that is not 0. It moves
        one that has failed dead_letter_attempts times to the queue named dead_letter.
        """
        options = Options(
            limit=int64("limit", limit),
            auto_remove=bool(auto_remove),
            ack_deadline_ms=milliseconds("ack_deadline", ack_deadline),
            dead_letter=c_name(dead_letter),
            dead_letter_attempts=int64("dead_letter_attempts", dead_letter_attempts),
        )
        return Queue(self, self._open(_library.QUEUE, name, type, options), name)

    def topic(self, name: str, type: Type = None, *, retention: int = 0) -> Topic:
        """Opens a topic. A new one retains this many bytes: by default 16 MiB, or an eighth of the ceiling."""
        return Topic(self, self._open(_library.TOPIC, name, type, Options(max_bytes=int64("retention", retention))), name)

    def map(self, name: str, type: Type = None) -> Map:
        """Opens a map. With a type, its keys are strings."""
        return Map(self, self._open(_library.MAP, name, type, Options()), name)

    def cache(self, name: str, type: Type = None, *, max_bytes: int = 0) -> Cache:
        """Opens a cache. With a type, its keys are strings, and max_bytes, from 1 MiB, is the bound of a new one."""
        return Cache(self, self._open(_library.CACHE, name, type, Options(max_bytes=int64("max_bytes", max_bytes))), name)

    def _open(self, kind: int, name: str, type: Type, options: Options) -> int:
        if type not in _TYPES:
            raise ValueError(f"type is {type!r}, and must be bytes, str, 'json' or None")
        options.type = _TYPES[type]
        return self._library.new_handle(self._library.open, self._handle, kind, c_name(name), options)

    def __repr__(self) -> str:
        return f"<casement.Segment {self.name!r}>"


def remove(name: str | os.PathLike[str]) -> None:
    """Removes a segment's name. Those attached go on, and the memory is freed when the last has left."""
    library = _library.load()
    library.check(library.remove_segment(c_string(os.fsencode(name))))
