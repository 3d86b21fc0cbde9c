"""Maps and caches."""

import contextlib
from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from typing import Any

from ._forms import milliseconds
from ._handle import Object, Resource
from ._library import END, NOT_FOUND, TRY, RawMessage

_ABSENT = object()


class Map(Object, MutableMapping[Any, Any]):
    """A hash map. Each load, store and deletion is atomic, and pop, popitem and setdefault are not.

    Others may change it during an iteration, which gives each key that is there throughout, and none twice.
    len takes time in proportion to the keys.
    """

    def __getitem__(self, key: Any) -> Any:
        data, raw = self._encode_key(key), RawMessage()
        try:
            self._check(self._library.load(self._handle, data, len(data), raw), key)
            return self._decode(raw.data[: raw.size])
        finally:
            if raw.handle:
                self._library.close(raw.handle)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._store(key, value, 0)

    def _store(self, key: Any, value: Any, ttl_ms: int) -> None:
        key_data, data = self._encode_key(key), self._encode(value)
        self._library.check(self._library.store(self._handle, key_data, len(key_data), data, len(data), ttl_ms))

    def __delitem__(self, key: Any) -> None:
        self._check(self._delete(key), key)

    def _delete(self, key: Any) -> int:
        data = self._encode_key(key)
        return self._library.delete(self._handle, data, len(data))

    def _check(self, status: int, key: Any) -> None:
        if status == NOT_FOUND:
            raise KeyError(key)
        self._library.check(status)

    def __iter__(self) -> Iterator[Any]:
        library = self._library
        return _Keys(self, library.new_handle(library.keys, self._handle))

    # The inherited forms of the rest would raise KeyError for a key that goes between two of their steps.

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def pop(self, key: Any, default: Any = _ABSENT) -> Any:
        """Loads a key and then deletes it. Of several who do so at once, one gets the value."""
        try:
            value = self[key]
            del self[key]
        except KeyError:
            if default is _ABSENT:
                raise
            return default
        return value

    def popitem(self) -> tuple[Any, Any]:
        """Pops any key."""
        for key in self:
            with contextlib.suppress(KeyError):
                return key, self.pop(key)
        raise KeyError("the map is empty")

    def clear(self) -> None:
        """Deletes the keys one by one."""
        for key in self:
            status = self._delete(key)
            if status != NOT_FOUND:
                self._library.check(status)


class Cache(Map):
    """A map that stays within a number of bytes, by forgetting."""

    def store(self, key: Any, value: Any, ttl: float = 0) -> None:
        """Sets a key's value for ttl seconds. 0 is no expiry, and less deletes the key."""
        self._store(key, value, milliseconds("ttl", ttl))


class _Keys(Resource, Iterator[Any]):
    def __init__(self, of: Map, handle: int) -> None:
        super().__init__(of._library, handle, of)
        self._decode = of._decode_key

    def __next__(self) -> Any:
        if self._is_closed:
            raise StopIteration
        raw = RawMessage()
        try:
            status = self._library.receive(self._handle, TRY, raw)
            if status == END:
                self.close()
                raise StopIteration
            self._library.check(status)
            return self._decode(raw.data[: raw.size])
        finally:
            if raw.handle:
                self._library.close(raw.handle)


class _Items(ItemsView[Any, Any]):
    _mapping: Map

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for key in self._mapping:
            value = self._mapping.get(key, _ABSENT)
            if value is not _ABSENT:
                yield key, value


class _Values(ValuesView[Any]):
    _mapping: Map

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.items())
