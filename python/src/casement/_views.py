"""Views of messages in shared memory. A forked child gets private copies, since its parent may free the messages."""

import ctypes
import mmap
import os
import weakref
from _thread import get_ident

from ._buffers import view_at


class _Viewed:
    """Lives for as long as any view of some bytes does, and keeps their owner."""

    __slots__ = ("__weakref__", "end", "owner", "start")

    def __init__(self, start: int, end: int, owner: object) -> None:
        self.start, self.end, self.owner = start, end, owner


_viewed: set[weakref.ref[_Viewed]] = set()
_copies: dict[int, list[tuple[int, bytes]]] = {}  # by the thread that is forking: each address, and the pages from there


def view_of_message(address: int, size: int, owner: object) -> memoryview:
    """Returns a read-only view, which keeps the owner of the message alive."""
    viewed = _Viewed(address, address + size, owner)
    _viewed.add(weakref.ref(viewed, _viewed.discard))
    return view_at(address, size, viewed)


def _read_only_shared_mappings() -> list[range]:
    with open("/proc/self/maps", "rb") as maps:
        spans = [line.split()[0].split(b"-") for line in maps if line.split()[1] == b"r--s"]
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def _copy_before_fork() -> None:
    alive = [viewed for reference in _viewed.copy() if (viewed := reference()) is not None]
    if not alive:
        return
    shared = _read_only_shared_mappings()  # any other message is a copy already
    pages = {(v.start & -mmap.PAGESIZE, -(-v.end & -mmap.PAGESIZE)) for v in alive if any(v.start in m for m in shared)}
    _copies[get_ident()] = [(start, bytes(view_at(start, end - start, None))) for start, end in pages]


def _forget_copies() -> None:
    _copies.pop(get_ident(), None)


_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_MAP_FIXED = 0x10


def _put_copies_in_place() -> None:
    for address, pages in _copies.pop(get_ident(), []):
        start, size = ctypes.c_void_p(address), ctypes.c_size_t(len(pages))
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        if _libc.mmap(start, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0)) != address:
            raise OSError(ctypes.get_errno(), "an inherited message cannot be copied")
        ctypes.memmove(address, pages, len(pages))
        _libc.mprotect(start, size, mmap.PROT_READ)
    _copies.clear()


os.register_at_fork(before=_copy_before_fork, after_in_parent=_forget_copies, after_in_child=_put_copies_in_place)
