"""The rows that time one call: "calls.py CALL SIDE SECONDS" prints its CPU time in nanoseconds, a Redis server's included."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import casement

SMALL, LARGE = b"s" * 100, b"l" * (1 << 20)
KEYS = [f"key:{i}" for i in range(1000)]
ENTRIES = {f"key:{i}": SMALL for i in range(10_000)}

# A workload yields a call, the arguments to make it with, and what it must last return. Only those calls are timed.
Workload = Iterator[tuple[Callable[[Any], object], list[Any], object]]


def on_casement(call: str) -> Workload:
    name = f"casement-bench-{os.getpid()}"
    s = casement.Segment(name, size=1 << 30)
    casement.remove(name)
    m, n, q = s.map("m", bytes), s.map("n", int), s.queue("q", bytes)
    return workload(
        call, m.__setitem__, m.get, n.incr, m.__contains__, q.push, lambda _: q.pop(), m.update, lambda _: dict(m.items())
    )


def on_redis(call: str, r: Any) -> Workload:
    def update(entries: dict[str, bytes]) -> None:
        r.hset("m", mapping=entries)

    return workload(
        call, r.set, r.get, r.incr, r.exists, lambda v: r.rpush("q", v), lambda _: r.lpop("q"), update, lambda _: r.hgetall("m")
    )


def workload(call: str, *calls: Callable[..., Any]) -> Workload:
    store, get, incr, contains, push, pop, update, items = calls
    value = LARGE if call.endswith("1m") else SMALL
    keys = KEYS[:8] if value is LARGE else KEYS
    if call == "items":
        update(ENTRIES)
    elif call.startswith(("get", "in-")):
        for key in keys:
            store(key, value)
    for turn in range(1, sys.maxsize):
        if call.startswith("get"):
            yield get, keys, value
        elif call == "incr":
            yield incr, keys, turn
        elif call == "in-1m":
            yield contains, keys * 100, True
        elif call == "items":
            yield lambda _: len(items(None)), [None], len(ENTRIES)
        else:
            for _ in keys:
                push(value)
            yield pop, keys, value


def measure(batches: Workload, seconds: float, clocks: list[int]) -> float:
    """Leaves out the first batch."""
    spent, count, deadline = 0, 0, None
    for call, arguments, expected in batches:
        began = sum(map(time.clock_gettime_ns, clocks))
        for argument in arguments:
            result = call(argument)
        took = sum(map(time.clock_gettime_ns, clocks)) - began
        if result != expected:
            raise SystemExit(f"the call gave {result!r:.100}")
        if deadline is None:
            deadline = time.monotonic() + seconds
            continue
        spent, count = spent + took, count + len(arguments)
        if time.monotonic() > deadline:
            break
    return spent / count


def main(call: str, side: str, seconds: str) -> float:
    if side == "casement":
        return measure(on_casement(call), float(seconds), [time.CLOCK_PROCESS_CPUTIME_ID])
    import redis  # type: ignore[import]

    if not redis.connection.HIREDIS_AVAILABLE:
        raise SystemExit("python3-hiredis is missing, without which the client is slower")
    r = redis.Redis(unix_socket_path=os.environ["BENCH_REDIS"], single_connection_client=True)
    servers_clock = ~r.info()["process_id"] << 3 | 2  # as clock_getcpuclockid gives it
    return measure(on_redis(call, r), float(seconds), [time.CLOCK_PROCESS_CPUTIME_ID, servers_clock])


print(main(*sys.argv[1:]))
