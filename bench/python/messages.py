"""The rows python100 and python100-ack: "messages.py WAY SECONDS" prints the rate between two processes."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable

import casement

LIMIT = 32768
BATCH = [bytes([i]) * 100 for i in range(256)]
END = b""


def produce(put: Callable[[bytes], None], seconds: float) -> None:
    def put_batch() -> None:
        for message in BATCH:
            put(message)

    for _ in range(LIMIT // len(BATCH) + 1):
        put_batch()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        put_batch()
    put(END)


def consume(get: Callable[[], bytes]) -> float:
    """Returns the rate after a warm-up. Each message is compared with the one that was sent."""
    count, begin = 0, 0.0
    while (message := get()) != END:
        if message != BATCH[count % 256]:
            raise SystemExit(f"message {count} is {message!r}")
        count += 1
        if count == LIMIT:
            begin = time.monotonic()
    return (count - LIMIT) / (time.monotonic() - begin)


def open_queue(name: str) -> casement.Queue:
    return casement.Segment(name, size=1 << 30).queue("q", bytes, limit=LIMIT)


def over_casement(way: str, seconds: float) -> float:
    name = f"casement-bench-{os.getpid()}"
    multiprocessing.Process(target=lambda: produce(open_queue(name).push, seconds), daemon=True).start()
    q = open_queue(name)

    def receive() -> bytes:
        with q.receive() as m:
            message: bytes = m.value
        return message

    try:
        return consume(q.pop) if way == "pop" else consume(receive)
    finally:
        casement.remove(name)


def over_multiprocessing(seconds: float) -> float:
    q: multiprocessing.Queue[bytes] = multiprocessing.Queue(LIMIT)
    multiprocessing.Process(target=produce, args=(q.put, seconds), daemon=True).start()
    return consume(q.get)


multiprocessing.set_start_method("fork")
way, seconds = sys.argv[1], float(sys.argv[2])
print(over_multiprocessing(seconds) if way == "multiprocessing" else over_casement(way, seconds))
