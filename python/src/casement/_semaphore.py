"""Semaphores."""

from ctypes import byref, c_uint64

from ._handle import Local, Object, Resource
from ._library import check, lib, word
from ._waiting import mode_of


class Permit(Local, Resource):
    """A permit is held until release, the end of its with block, the loss of its last reference, or its process's death."""

    def release(self) -> None:
        """Gives the permit back. Releasing again does nothing, and so does releasing in a forked child."""
        self.close()

    async def __aenter__(self) -> "Permit":
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class Semaphore(Object):
    """At most so many holders, among all processes."""

    def acquire(self, timeout: float | None = None) -> Permit:
        """Waits for a permit. A timeout of None waits, and 0 tries. A timeout that passes raises TimeoutError."""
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
