"""The rows that time a worker: "workers.py WORKLOAD SIDE SECONDS" prints CPU time in nanoseconds."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import casement

WARM_UP = 16


def open_queue(side: str, kind: Any, limit: int) -> tuple[Callable[[Any], None], Callable[[Callable[[Any], bool]], bool]]:
    """Returns a call that sends, and one that receives a message and returns what a handler makes of it."""
    if side == "multiprocessing":
        theirs: multiprocessing.Queue[Any] = multiprocessing.Queue(limit)
        return theirs.put, lambda handle: handle(theirs.get())
    name = f"casement-bench-{os.getpid()}"
    ours = casement.Segment(name, size=1 << 30).queue("q", kind, limit=limit)
    casement.remove(name)

    def receive(handle: Callable[[Any], bool]) -> bool:
        with ours.receive() as m:
            return handle(m.value)

    return ours.push, receive


def run(side: str, kind: Any, message: Any, seconds: float, pause: float) -> tuple[float, float]:
    """Returns the sender's time and the worker's, for each message after a warm-up."""
    send, receive = open_queue(side, kind, 4)

    def is_message(got: Any) -> bool:
        if len(got) > 0 and (got != message if kind is bytes else got.shape != message.shape or got[-1, -1, -1] != 7):
            raise SystemExit("a message has changed")
        return len(got) > 0

    def work(report: Connection) -> None:
        for _ in range(WARM_UP):
            receive(is_message)
        began = time.process_time_ns()
        while receive(is_message):
            pass
        report.send(time.process_time_ns() - began)

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=work, args=[theirs], daemon=True).start()
    for _ in range(WARM_UP):
        send(message)
    count, began, deadline = 0, time.process_time_ns(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        if pause:
            time.sleep(pause)
        send(message)
        count += 1
    send(b"")
    workers = ours.recv()
    return (time.process_time_ns() - began) / count, workers / count


def main(workload: str, side: str, seconds: float) -> float:
    if workload == "array":
        import numpy

        return sum(run(side, "pickle", numpy.full((1024, 1024, 3), 7, "u1"), seconds, 0))
    if workload == "trickle":
        return run(side, bytes, bytes(100), seconds, 0.01)[1]
    return run(side, bytes, bytes(100), seconds, seconds)[1] / seconds  # for each second of waiting


multiprocessing.set_start_method("fork")
print(main(sys.argv[1], sys.argv[2], float(sys.argv[3])))
