"""The worker of the row python-frames. It reads every word of each frame, and sends back their sum."""

import socket
import sys

import numpy

import casement

FRAME_SIZE = 1024 * 1024 * 3


def sum_of(frame: memoryview) -> int:
    return int(numpy.frombuffer(frame, "<u8").sum())


def over_casement() -> None:
    s = casement.Segment("/proc/self/fd/3")
    frames, sums = s.queue("frames"), s.queue("sums")
    while True:
        with frames.receive() as m:
            sums.push(sum_of(m.buffer))


def over_socket() -> None:
    connection, frame = socket.socket(fileno=3), memoryview(bytearray(FRAME_SIZE))
    while connection.recv_into(frame, FRAME_SIZE, socket.MSG_WAITALL) == FRAME_SIZE:
        connection.sendall(sum_of(frame).to_bytes(8, "little"))


{"casement": over_casement, "socket": over_socket}[sys.argv[1]]()
