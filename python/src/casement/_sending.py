"""What a queue and a topic have in common."""

from typing import Any

from ._buffers import Data, Parts
from ._handle import Container
from ._library import check, lib, word


def push_call(data: Data, delay_ms: int, mode: int) -> tuple[Any, ...]:
    """Returns the call that pushes data, with its arguments but for the handle."""
    if isinstance(data, Parts) and delay_ms <= 0:
        parts = data.as_array()
        return lib.casement_push_parts, parts, word(len(parts)), word(mode)
    return lib.casement_push_after, data, word(len(data)), word(delay_ms), word(mode)


class Sink(Container):
    """A queue or a topic."""

    def close_send(self) -> None:
        """Closes the queue or topic for all senders, for good."""
        check(self._call(lib.casement_close_send))

    def __bool__(self) -> bool:
        """An empty queue or topic is true, as the standard library's queues are."""
        return True
