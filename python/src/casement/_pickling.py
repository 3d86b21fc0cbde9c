"""The codec "pickle": protocol 5, with the buffers of arrays out of band, so that they can be used where they lie.

A value with no such buffer is a plain pickle. Any other begins with a zero byte and its number of parts, in 4 bytes
each, and then each part's size in 8. The parts follow: the pickle, and then each buffer at the next multiple of 64.
"""

import pickle
import struct
from typing import Any

from ._buffers import Data, Parts

_ALIGNMENT = 64
_START = struct.Struct("<II")


def encode(value: Any) -> Data:
    buffers: list[pickle.PickleBuffer] = []
    stream = pickle.dumps(value, 5, buffer_callback=buffers.append)
    if not buffers:
        return stream
    views = [buffer.raw() for buffer in buffers]
    head = _START.pack(0, 1 + len(views)) + struct.pack(f"<{1 + len(views)}Q", len(stream), *map(len, views)) + stream
    parts: list[bytes | memoryview] = [head + bytes(-len(head) % _ALIGNMENT), views[0]]
    for before, view in zip(views, views[1:], strict=False):  # noqa: RUF007
        parts += bytes(-len(before) % _ALIGNMENT), view
    return Parts(parts)


def decode(data: bytes | memoryview) -> Any:
    """Arrays in the result are read-only views of data."""
    if data[0] != 0:
        return pickle.loads(data)
    _, count = _START.unpack_from(data)
    view, at, parts = memoryview(data), _START.size + 8 * count, []
    for size in struct.unpack_from(f"<{count}Q", data, _START.size):
        parts.append(view[at : at + size])
        at += size + -(at + size) % _ALIGNMENT
    return pickle.loads(parts[0], buffers=parts[1:])
