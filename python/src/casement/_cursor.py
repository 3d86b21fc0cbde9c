"""Iterating over a map, a batch at a time."""

import itertools
import struct
from collections.abc import Iterable, Iterator
from ctypes import byref, c_char, create_string_buffer
from typing import Any

from ._forms import Decoder, decode_bytes, decode_int, decode_string
from ._handle import Container, Local, Resource
from ._library import END, Batch, check, lib, new_handle, word

_FORMAT_PER_ENTRY = 32  # bytes
_Unbounded = c_char * (1 << 48)


def _decode_all(decode: Decoder, fields: tuple[Any, ...]) -> Iterable[Any]:
    """Makes no call in Python for each field, where it can."""
    if decode is decode_bytes or decode is decode_int:
        return fields
    if decode is decode_string:
        try:
            return list(map(bytes.decode, fields))
        except UnicodeDecodeError:
            pass
    return map(decode, fields)


class Cursor(Local, Resource):
    """Gives each key that is there throughout, and none twice."""

    def __init__(self, of: Container, with_values: bool) -> None:
        super().__init__(new_handle(of._call, lib.casement_entries if with_values else lib.casement_keys), of)
        self._of = of
        self._value_code = 0 if not with_values else ord("q" if of._decode is decode_int else "s")

    def keys(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(_decode_all(self._of._decode_key, fields) for fields in self._batches())

    def values(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(_decode_all(self._of._decode, fields[1::2]) for fields in self._batches())

    def items(self) -> Iterator[tuple[Any, Any]]:
        return itertools.chain.from_iterable(map(self._pair, self._batches()))

    def _pair(self, fields: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
        return zip(_decode_all(self._of._decode_key, fields[::2]), _decode_all(self._of._decode, fields[1::2]), strict=False)

    def _batches(self) -> Iterator[tuple[Any, ...]]:
        return iter(self._next_batch, ())

    def _next_batch(self) -> tuple[Any, ...]:
        """Returns the keys, each followed by its value if the cursor has those."""
        batch = Batch()
        try:
            status = self._call(lib.casement_next_batch, byref(batch))
            if status == END:
                return ()
            check(status)
            layout = create_string_buffer(1 + batch.count * _FORMAT_PER_ENTRY)
            lib.casement_python_describe(byref(batch), self._value_code, layout)
            return struct.Struct(layout.value).unpack_from(_Unbounded.from_address(batch.entries[0].data))
        finally:
            if batch.handle:
                lib.casement_close(word(batch.handle))
