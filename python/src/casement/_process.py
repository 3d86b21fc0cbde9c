"""What a fork changes."""

import _thread
import contextlib
import os
import stat


class _Process:
    forks = 0  # between the import and this process

    def __init__(self) -> None:
        self.attaching = _thread.RLock()  # type: ignore[attr-defined]

    def note_fork(self) -> None:
        self.forks += 1
        self.attaching = _thread.RLock()  # type: ignore[attr-defined]


process = _Process()
os.register_at_fork(after_in_child=process.note_fork)


def identity_of(file: int | str) -> tuple[int, int] | None:
    """Returns what tells a regular file from all others, or None if there is no such file."""
    with contextlib.suppress(OSError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


class Descriptor:
    """Is closed when nothing refers to it, and so never while a thread polls it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.identity = identity_of(number)
        self._forks = process.forks

    def is_ours(self) -> bool:
        """A forked child may have closed all its descriptors, as a daemon does, and used the number again."""
        return self._forks == process.forks or (self.identity is not None and identity_of(self.number) == self.identity)

    def __del__(self) -> None:
        try:
            if self.is_ours():
                os.close(self.number)
        except (OSError, AttributeError, TypeError):
            pass
