"""Maps."""

import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, MutableMapping, ValuesView
from ctypes import byref, c_int, c_int64, c_size_t
from typing import Any

from ._buffers import Data, blank_bytes
from ._cursor import Cursor
from ._forms import int64
from ._handle import Container
from ._library import BYTES, FORKED, GO_TYPE, JSON, NOT_FOUND, OK, PICKLE, STRING, TOO_SMALL, check, lib, word
from ._room import CAPACITY, START, Room, idle_rooms

ABSENT: Any = object()

_load, _add = lib.casement_python_load, lib.casement_python_add
_ADD_HAS_STATUS = -(1 << 63)
_SMALL = 1 << 30  # a number below this can be passed as it is


def copy_out(call: Callable[..., int], *arguments: object, size: int = CAPACITY) -> bytes | None:
    """Makes a call that copies a value of about this size into a buffer. It returns None if there is no such key."""
    true_size = c_size_t()
    while True:
        data = blank_bytes(size)
        status = call(*arguments, data, word(size), byref(true_size))
        if status == OK:
            return data[: true_size.value]  # which is data itself, if the size was right
        if status == NOT_FOUND:
            return None
        if status != TOO_SMALL:
            check(status)
        size = true_size.value


def _caller() -> object:
    """Returns what tells the instruction that has called the caller from all others."""
    frame = sys._getframe(1).f_back
    return None if frame is None else (id(frame), id(frame.f_code), frame.f_lasti)


class Map(Container, MutableMapping[Any, Any]):
    """A hash map. Each call on one key is atomic, setdefault and pop among them, and so is popitem.

    Others may change it during an iteration, which gives each key that is there throughout, and none twice.
    len takes time in proportion to the keys.
    """

    # dict(m), {**m} and d.update(m) list the keys and then look each up, all in one instruction. A key that had gone by
    # then would be a KeyError. So the listing keeps the entries here, by the instruction, until it has looked them all up.
    _listings: dict[object, dict[Any, Any]] | None = None

    def get(self, key: Any, default: Any = None) -> Any:
        """Returns a copy of a key's value."""
        data = key.encode("utf-8", "surrogateescape") if type(key) is str and self._key_type == STRING else self._encode_key(key)
        try:
            room = idle_rooms.pop()
        except IndexError:
            room = Room()
        end = _load(self._word, data, len(data), room.pointer)
        if end >= START:
            value = room.array[START:end]
            idle_rooms.append(room)
            return value if self._type == BYTES else self._decode(value)
        size = room.raw.size if end == TOO_SMALL else CAPACITY
        idle_rooms.append(room)
        value = None if end == NOT_FOUND else self._load(data, size)
        return default if value is None else self._decode(value)

    def _load(self, key: Data, size: int = CAPACITY) -> bytes | None:
        return copy_out(self._call, lib.casement_load_into, key, word(len(key)), size=size)

    def __getitem__(self, key: Any) -> Any:
        value = self._listed(key, _caller()) if self._listings else ABSENT
        if value is ABSENT:
            value = self.get(key, ABSENT)
        if value is ABSENT:
            raise KeyError(key)
        return value

    def _listed(self, key: Any, site: object) -> Any:
        listings = self._listings or {}
        listing = listings.get(site)
        if listing is None:
            return ABSENT
        value = listing.pop(key, ABSENT)
        if not listing:
            del listings[site]
        return value

    def __contains__(self, key: Any) -> bool:
        data = self._encode_key(key)
        return self._was_found(self._call(lib.casement_contains, data, word(len(data))))

    @staticmethod
    def _was_found(status: int) -> bool:
        if status != NOT_FOUND:
            check(status)
        return status == OK

    def __setitem__(self, key: Any, value: Any) -> None:
        self._store(key, value, 0)

    def _store(self, key: Any, value: Any, ttl_ms: int) -> None:
        key_data, data = self._encode_key(key), self._encode(value)
        check(self._call(lib.casement_store, key_data, word(len(key_data)), data, word(len(data)), word(ttl_ms)))

    def __delitem__(self, key: Any) -> None:
        if not self._delete(key):
            raise KeyError(key)

    def _delete(self, key: Any) -> bool:
        data = self._encode_key(key)
        return self._was_found(self._call(lib.casement_delete, data, word(len(data))))

    def incr(self, key: Any, amount: int = 1) -> int:
        """Adds to a key's value, which counts as 0 if it is missing, and returns the sum. The values must be integers."""
        return self._incr(key, amount, 0)

    def _incr(self, key: Any, amount: int, ttl_ms: int) -> int:
        if type(key) is str and self._key_type == STRING and type(amount) is int and abs(amount) | abs(ttl_ms) < _SMALL:
            key_data = key.encode("utf-8", "surrogateescape")
            result: int = _add(self._word, key_data, len(key_data), amount, ttl_ms)
            if result != _ADD_HAS_STATUS or _is_added():
                return result
        data, total = self._encode_key(key), c_int64()
        check(self._call(lib.casement_add, data, word(len(data)), word(int64("amount", amount)), word(ttl_ms), byref(total)))
        return total.value

    def compare_and_swap(self, key: Any, old: Any, new: Any) -> bool:
        """Gives a key a new value if its value equals old, and reports whether it did."""
        key_data, expected, data = self._encode_key(key), self._encode(old), self._encode(new)
        while not self._swap(key_data, expected, data):
            # An equal value may have other bytes, as 1.0 has for 1, or a dict in another order.
            stored = self._load(key_data) if self._type in (JSON, GO_TYPE, PICKLE) else None
            if stored is None or not _are_equal(self._decode(stored), old):
                return False
            expected = stored
        return True

    def _swap(self, key: Data, old: Data, new: Data) -> bool:
        is_swapped = c_int()
        arguments = key, word(len(key)), old, word(len(old)), new, word(len(new))
        check(self._call(lib.casement_compare_and_swap, *arguments, byref(is_swapped)))
        return bool(is_swapped)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        """Returns a key's value, and first stores default if the key is missing. Of concurrent callers, only one stores."""
        return self._setdefault(key, default, 0)

    def _setdefault(self, key: Any, default: Any, ttl_ms: int) -> Any:
        while (value := self.get(key, ABSENT)) is ABSENT:
            key_data, data, is_stored = self._encode_key(key), self._encode(default), c_int()
            arguments = key_data, word(len(key_data)), data, word(len(data)), word(ttl_ms)
            check(self._call(lib.casement_store_if_absent, *arguments, byref(is_stored)))
            if is_stored:
                return default
        return value

    def pop(self, key: Any, default: Any = ABSENT) -> Any:
        """Deletes a key, and returns the value that it had."""
        data = self._encode_key(key)
        value = copy_out(self._call, lib.casement_take, data, word(len(data)))
        if value is not None:
            return self._decode(value)
        if default is ABSENT:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[Any, Any]:
        """Pops any key."""
        missing = object()
        for key in self:
            if (value := self.pop(key, missing)) is not missing:
                return key, value
        raise KeyError("the map is empty")

    def clear(self) -> None:
        """Deletes the keys one by one."""
        for key in self:
            self._delete(key)

    def __bool__(self) -> bool:
        return next(iter(self), ABSENT) is not ABSENT

    def __iter__(self) -> Iterator[Any]:
        return Cursor(self, with_values=False).keys()

    def keys(self) -> KeysView[Any]:
        return _Keys(self, _caller())

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def update(self, other: Any = (), /, **more: Any) -> None:
        """Stores the keys one by one."""
        super().update(other.items() if isinstance(other, Map) else other, **more)


def _is_added() -> bool:
    """Follows the shortcut's one result that may stand for a failure. It reports False in a child that has yet to attach."""
    status: int = lib.casement_python_last_add()
    if status != FORKED:
        check(status)
    return status == OK


def _are_equal(a: Any, b: Any) -> bool:
    """Takes arrays, whose == has no truth, to differ: equal arrays have had the same bytes."""
    try:
        return bool(a == b)
    except ValueError:
        return False


class _Keys(KeysView[Any]):
    _mapping: Map

    def __init__(self, of: Map, site: object) -> None:
        super().__init__(of)
        self._site = site

    def __iter__(self) -> Iterator[Any]:
        m = self._mapping
        if _caller() != self._site:
            return iter(m)
        listing = dict(m.items())
        if listing:
            vars(m).setdefault("_listings", {})[self._site] = listing
        return iter(list(listing))


class _Items(ItemsView[Any, Any]):
    _mapping: Map

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return Cursor(self._mapping, with_values=True).items()


class _Values(ValuesView[Any]):
    _mapping: Map

    def __iter__(self) -> Iterator[Any]:
        return Cursor(self._mapping, with_values=True).values()

    def __contains__(self, value: object) -> bool:
        return value in iter(self)
