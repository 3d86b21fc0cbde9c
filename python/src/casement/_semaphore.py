"""Semaphores."""

from ctypes import byref, c_uint64

from ._handle import Local, Object, Resource
from ._library import check, lib, word
from ._waiting import mode_of


class Permit(Local, Resource):
    """Is held until release, the end of a with block, the last reference to it, or the death of the process."""

    def release(self) -> None:
        """Gives it back. It may be repeated. In a forked child it does nothing."""
        self.close()

    async def __aenter__(self) -> "Permit":
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class Semaphore(Object):
    """At most so many holders, among all processes."""

    def acquire(self, timeout: float | None = None) -> Permit:
        """Waits for a permit. A timeout of None waits, and 0 tries. One that passes raises TimeoutError."""
        handle = c_uint64()
        call = lib.casement_acquire, word(mode_of(timeout)), byref(handle)
        try:
            check(self._go_on(self._call(*call), timeout, *call))
            return Permit(handle.value, self)
        except BaseException:  # Ctrl-C may follow a call that has succeeded
            lib.casement_close(handle)
            raise

    async def aacquire(self, timeout: float | None = None) -> Permit:
        """Is acquire for asyncio."""
        handle = c_uint64()
        try:
            check(await self._await(timeout, lib.casement_acquire, word(mode_of(timeout)), byref(handle)))
            return Permit(handle.value, self)
        except BaseException:
            lib.casement_close(handle)
            raise

    def fileno(self) -> int:
        """Returns a descriptor that is readable when acquire may succeed, as Queue.fileno does."""
        return self._fileno()
