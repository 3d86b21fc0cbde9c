"""Measures frames until there are no more. main.go starts it, with the segment as descriptor 3."""

import contextlib

import numpy

import casement

HEADER_SIZE = 8


def measure(frame: memoryview) -> tuple[int, int]:
    """Returns a frame's number and brightness. The array is the shared memory itself."""
    number = int.from_bytes(frame[:HEADER_SIZE], "little")
    pixels = numpy.frombuffer(frame, "u1", offset=HEADER_SIZE).reshape(1024, 1024, 3)
    return number, int(pixels.sum(dtype="u4"))


with casement.Segment("/proc/self/fd/3") as s, contextlib.suppress(EOFError):
    frames, results = s.queue("frames"), s.queue("results")
    while True:
        with frames.receive() as m:  # if this process dies in the block, another gets the frame
            number, brightness = measure(m.buffer)
            results.push({"Frame": number, "Brightness": brightness, "Attempts": m.attempts})
