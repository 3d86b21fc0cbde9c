import gc
import pickle
import signal
import tracemalloc

import numpy
import pytest

import casement

FRAME = numpy.arange(1024 * 1024 * 3, dtype="u1").reshape(1024, 1024, 3)
ARRAYS = {
    "frame": FRAME,
    "fortran": numpy.asfortranarray(numpy.arange(6000.0).reshape(3, -1)),
    "strided": FRAME[::7, ::5],
    "small": numpy.arange(5, dtype=">i2"),
    "empty": numpy.zeros((0, 3)),
    "fields": numpy.ones(999, [("x", "f4"), ("name", "S3")]),
    "objects": numpy.array([("a", {"b"})], [("x", "O"), ("y", "O")]),
    "times": numpy.arange(500).astype("M8[s]"),
}


def assert_same(got, sent):
    assert (got.shape, got.dtype) == (sent.shape, sent.dtype)
    assert (got == sent).all()


@pytest.mark.parametrize("name", ARRAYS)
def test_array_keeps_its_shape_and_dtype(s, name):
    q, t, m = s.queue("q", "pickle"), s.topic("t", "pickle", retention=8 << 20), s.map("m", "pickle")
    sent = {"before": numpy.arange(3, dtype="u1"), "array": ARRAYS[name], "after": {1, 2}}
    q.push(sent)
    q.push(sent, delay=0.001)
    s.transact(lambda tx: tx.push(q, sent))
    t.publish(sent)
    m["k"] = sent
    with q.receive() as job:
        got = [job.value, q.pop(), q.pop(), t.subscribe("oldest").receive().value, m["k"], *m.values()]
    for value in got:
        assert_same(value["array"], sent["array"])
        assert (list(value["before"]), value["after"]) == ([0, 1, 2], {1, 2})


@pytest.mark.parametrize("kind", ["pickle", bytes])
def test_python_makes_no_copy_either_way(s, kind):
    q = s.queue("q", kind)
    q.push(FRAME)
    tracemalloc.start()
    try:
        for _ in range(2):  # the second push is of a read-only array
            with q.receive() as m:
                array = m.value if kind == "pickle" else numpy.frombuffer(m.buffer, "u1")
                q.push(array)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
    assert (array.ctypes.data % 64, array.flags.writeable) == (0, False)


def test_popped_array_outlives_everything(s):
    with casement.Segment(s.name) as second:
        q = second.queue("q", "pickle")
        q.push(FRAME)
        array = q.pop()
    q = s.queue("q", "pickle")
    for _ in range(40):
        q.push(numpy.zeros_like(FRAME))
        q.pop()
    gc.collect()
    assert_same(array, FRAME)


def test_writing_to_a_frame_faults(s, start):
    t = s.topic("t", "pickle")
    t.publish(FRAME)
    child = start("""
        import ctypes, resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        array = casement.Segment(NAME).topic("t", "pickle").subscribe("oldest").receive().value
        ctypes.memset(array.ctypes.data, 9, 1)
    """)
    child.communicate()
    assert child.returncode == -signal.SIGSEGV
    assert_same(t.subscribe("oldest").receive().value, FRAME)


def test_only_a_caller_that_asks_unpickles(s):
    s.queue("q", "pickle").push({1})
    assert s.queue("q").pop() == pickle.dumps({1}, 5)


@pytest.mark.parametrize("data", [b"", b"\0", b"\0\0\0\0\xff\xff\xff\x7f", b"\x80\x05cmissing\nThing\n."])
def test_what_is_no_pickle(s, data):
    q = s.queue("q", "pickle")
    s.queue("q", bytes).push(data)
    with pytest.raises(casement.DecodeError) as caught:
        q.pop()
    assert caught.value.data == data
