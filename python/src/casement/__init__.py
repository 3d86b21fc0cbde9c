"""Queues, topics, maps and caches in memory that Python, Go and C processes share.

    with casement.Segment("demo", size=1 << 30) as s:
        jobs = s.queue("jobs", type="json")
        jobs.push({"ID": 1, "Path": "a.txt"})
        with jobs.receive() as m:  # if this process dies in the block, another gets the job
            print(m.value)

Any process may be killed or stopped at any instruction, and the others go on. Any thread may use any
object. Times are in seconds. A process that has opened a segment must start others by spawn, not fork.
"""

from ._errors import (
    BusyError,
    ClosedError,
    CorruptError,
    DecodeError,
    Error,
    ExpiredError,
    ForkError,
    MismatchError,
    NoSpaceError,
    SendClosedError,
    VersionError,
)
from ._map import Cache, Map
from ._message import Delivery, Message
from ._queue import Queue
from ._segment import Segment, remove
from ._topic import Subscription, Topic

__all__ = [
    "BusyError",
    "Cache",
    "ClosedError",
    "CorruptError",
    "DecodeError",
    "Delivery",
    "Error",
    "ExpiredError",
    "ForkError",
    "Map",
    "Message",
    "MismatchError",
    "NoSpaceError",
    "Queue",
    "Segment",
    "SendClosedError",
    "Subscription",
    "Topic",
    "VersionError",
    "remove",
]
