"""Caches."""

from collections.abc import Callable
from typing import Any

from ._forms import milliseconds
from ._handle import Local, Resource
from ._library import NOT_FOUND, WATCH, check, lib, new_handle, word
from ._map import ABSENT, Map
from ._room import START, Room


class _Computation(Local, Resource):
    """One caller's part in computing a key's value."""


class Cache(Map):
    """A map that stays within a number of bytes, by forgetting. A ttl of 0 is no expiry."""

    def store(self, key: Any, value: Any, ttl: float = 0) -> None:
        """Sets a key's value for ttl seconds. A negative ttl deletes the key."""
        self._store(key, value, milliseconds("ttl", ttl))

    def incr(self, key: Any, amount: int = 1, ttl: float = 0) -> int:
        """Is Map.incr. A key that it creates lasts for ttl seconds, and an existing key keeps its expiry."""
        return self._incr(key, amount, milliseconds("ttl", ttl) if ttl else 0)

    def setdefault(self, key: Any, default: Any = None, ttl: float = 0) -> Any:
        """Is Map.setdefault. A key that it creates lasts for ttl seconds."""
        return self._setdefault(key, default, milliseconds("ttl", ttl))

    def get_or_compute(self, key: Any, compute: Callable[[], Any], ttl: float = 0) -> Any:
        """Returns a key's value. Of the callers that miss the key, in any processes, one calls compute and the rest wait.

        If that caller raises, dies or takes over 10 seconds, another caller takes its place. The result is stored for
        ttl seconds, unless the key has been stored or deleted meanwhile.
        """
        value = self.get(key, ABSENT)
        if value is not ABSENT:
            return value
        key_data, ttl_ms, room = self._encode_key(key), milliseconds("ttl", ttl), Room()
        with _Computation(new_handle(self._call, lib.casement_compute, key_data, word(len(key_data))), self) as computation:
            call = lib.casement_python_receive, WATCH, room.pointer
            end = computation._go_on(computation._call(*call), None, *call)
            if end == NOT_FOUND:
                value = compute()
                data = self._encode(value)
                check(computation._call(lib.casement_supply, data, word(len(data)), word(ttl_ms)))
                return value
            if end < START:
                check(end)
            return self._decode(room.copy())
