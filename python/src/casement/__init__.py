"""Queues, topics, maps, caches and semaphores in memory that Python, Go and C processes share.

    with casement.Segment("demo", size=1 << 30) as s:
        jobs = s.queue("jobs", type="json")
        jobs.push({"ID": 1, "Path": "a.txt"})
        with jobs.receive() as m:  # if this process dies in the block, another gets the job
            print(m.value)

Any process may be killed or stopped at any instruction, and the others go on. Any thread may use any
object. Times are in seconds. Segments and what is opened in them go on working after a fork, and can be pickled.
"""

from ._cache import Cache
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
from ._map import Map
from ._message import Delivery, Message
from ._queue import Queue
from ._segment import Segment, remove
from ._semaphore import Permit, Semaphore
from ._topic import Subscription, Topic
from ._transaction import Transaction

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
    "Permit",
    "Queue",
    "Segment",
    "Semaphore",
    "SendClosedError",
    "Subscription",
    "Topic",
    "Transaction",
    "VersionError",
    "remove",
]

for _name in __all__:  # so that tracebacks, help and pickles name no private module
    globals()[_name].__module__ = __name__
del _name
