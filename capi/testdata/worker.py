"""The roles of kill_test.go, in Python."""

import itertools
import os
import signal
import struct
import sys

import casement

HEADER = struct.Struct("<QQ")


def body(number: int) -> bytes:
    return bytes([number % 251]) * (0, 100, 5000, 200000)[number % 4]


def produce(s: casement.Segment, name: str) -> None:
    jobs, pushed = s.queue("jobs"), s.map("pushed")
    print("ready", flush=True)
    for number in itertools.count():
        jobs.push(HEADER.pack(int(name), number) + body(number))
        pushed[name] = number + 1


def consume(s: casement.Segment, _: str) -> None:
    jobs, done = s.queue("jobs"), s.queue("done")
    print("ready", flush=True)
    try:
        while True:
            with jobs.receive() as m:
                producer, number = HEADER.unpack_from(m.buffer)
                assert m.value[HEADER.size :] == body(number)
                done.push({"Producer": producer, "Number": number, "By": "Python"})
    except EOFError:
        pass


def hold_and_fork(s: casement.Segment, _: str) -> None:
    with s.queue("jobs").receive():
        if os.fork() != 0:
            signal.pause()
        print("ready", flush=True)
        if sys.stdin.readline():
            print("alive", flush=True)
        os._exit(0)


role = {"produce": produce, "consume": consume, "hold_and_fork": hold_and_fork}[sys.argv[1]]
role(casement.Segment("/proc/self/fd/3"), sys.argv[2])
