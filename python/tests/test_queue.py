import gc
import math
import time

import numpy
import pytest

import casement

MiB = 1 << 20


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (bytes, b""),
        (bytes, b"\0\xff"),
        (bytes, bytes(range(256)) * 4),
        (bytes, bytes(range(256)) * 5),
        (str, "caf\xe9 \0 \udcff"),
        ("json", {"ID": 1 << 70, "Path": ["\U0001f600", None, 0.5]}),
        ("json", None),
        (int, -(1 << 63)),
        (str, "\xe9" * 5000),
    ],
    ids=lambda x: ascii(x)[:20],
)
def test_values_come_back(s, kind, value):
    s.queue("q", kind).push(value)
    q = s.queue("q")
    q.push(value)
    assert q.pop() == value
    with q.receive() as m:
        assert (m.value, m.attempts, len(q)) == (value, 1, 1)
    assert (m.value, len(q)) == (value, 0)


def test_any_buffer_is_bytes(s):
    q = s.queue("q", bytes)
    grid = numpy.arange(12, dtype="<u2").reshape(3, 4)
    fields, large = numpy.zeros(2, [("O", "i4"), ("OK", "f8")]), numpy.frombuffer(bytes(range(256)) * 400, "u1").reshape(2, -1)
    for value in bytearray(b"ab"), bytearray(), memoryview(b"abc")[1:], grid, grid.T, grid[:0], fields, large, large.T:
        q.push(value)
        assert q.pop() == bytes(memoryview(value))


@pytest.mark.parametrize(
    ("kind", "value", "error"),
    [
        (bytes, "a", TypeError),
        (bytes, 5, TypeError),
        (bytes, numpy.array(["a", None]), TypeError),
        (bytes, numpy.zeros(2, [("x", "i4"), ("nested", [("name", "O")])]), TypeError),
        (int, 1.5, TypeError),
        (int, 1 << 63, OverflowError),
        (str, b"a", TypeError),
        ("json", b"a", TypeError),
        ("json", math.nan, ValueError),
    ],
)
def test_wrong_value_pushes_nothing(s, kind, value, error):
    q = s.queue("q", kind)
    with pytest.raises(error):
        q.push(value)
    assert len(q) == 0


def test_exception_fails(s):
    q = s.queue("q", bytes)
    q.push(bytes(MiB))
    with pytest.raises(ZeroDivisionError), q.receive() as m:  # noqa: PT012
        view = m.buffer  # which must not put the nack off
        raise ZeroDivisionError
    assert q.receive(timeout=0).attempts == 2  # and that one is dropped, which nacks too
    assert q.receive(timeout=0).attempts == 3
    assert len(view) == MiB


def test_exception_backs_off(s):
    q = s.queue("q", str)
    q.push("bad")
    for _ in range(2):
        began = time.monotonic()
        with pytest.raises(KeyError), q.receive(timeout=0):
            raise KeyError("\0\udc80")
    with q.receive() as m:
        assert m.attempts == 3
        assert time.monotonic() - began >= 0.099


def test_interrupt_is_no_failure(s):
    q = s.queue("q", str, dead_letter="dead", dead_letter_attempts=1)
    q.push("good")
    for stop in KeyboardInterrupt, SystemExit:
        with pytest.raises(stop), q.receive(timeout=0):
            raise stop
    assert q.pop(timeout=0) == "good"


def test_history_and_backoff(s):
    q = s.queue("q", str, backoff=[0, 0, 3600])
    q.push("bad")
    with pytest.raises(KeyError), q.receive() as m:
        raise KeyError("why")
    assert (m.failures, m.last_error) == (0, "")
    with q.receive(timeout=0) as m:
        m.postpone()
    with q.receive(timeout=0) as m:
        m.fail("a text")
    assert (m.attempts, m.failures, m.last_error) == (3, 1, "KeyError: 'why'")
    with q.receive(timeout=0) as m:
        assert (m.failures, m.last_error) == (2, "a text")
        m.fail()
    q.push("good")
    assert (q.pop(), len(q)) == ("good", 1)


def test_delays(s):
    q = s.queue("q", str)
    began = time.monotonic()
    q.push("never", delay=math.inf)
    q.push("late", delay=0.1)
    with q.receive() as m:
        m.postpone(0.1)
    assert (q.pop(), len(q)) == ("late", 1)
    assert time.monotonic() - began >= 0.199


def test_empty_queue_is_true(s):
    assert s.queue("q", str)
    assert s.topic("t", str)
    with pytest.raises(TypeError):
        _ = "a" in s.queue("q")


def test_settled_delivery_leaves_the_next_alone(s):
    q = s.queue("q", str)
    for text in "ab":
        q.push(text)
    first = q.receive()
    first.ack()
    second = q.receive()
    for call in first.ack, first.nack, first.extend:
        with pytest.raises(ValueError, match="already"):
            call()
    first.close()
    del first
    second.ack()
    assert len(q) == 0


def test_block_may_settle(s):
    q = s.queue("q", str)
    q.push("a")
    q.push("b")
    began = time.monotonic()
    with q.receive() as m:
        m.nack(delay=0.1)
    with q.receive() as m:
        m.ack()
        assert m.value == "b"
        with pytest.raises(ValueError, match="already"):
            m.ack()
    assert q.pop() == "a"
    assert time.monotonic() - began >= 0.1


def test_message_keeps_its_queue_open(s):
    s.queue("q", str).push("a")
    with casement.Segment(s.name).queue("q").receive():
        gc.collect()
    assert len(s.queue("q")) == 0


def test_closed_message_has_no_data(s):
    q = s.queue("q", bytes)
    q.push(bytes(MiB))
    with q.receive() as m:
        pass
    for attribute in "value", "buffer":
        with pytest.raises(casement.ClosedError, match="inside the with block"):
            getattr(m, attribute)


def mappings_of(name):
    with open("/proc/self/maps") as maps:
        return [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in maps if line.endswith(name + "\n")]


def test_array_is_shared_memory_and_keeps_it(s):
    before = mappings_of(s.name)
    with casement.Segment(s.name) as second:
        q = second.queue("q", bytes)
        q.push(b"\7" * 3 * MiB)
        with q.receive() as m:
            array = numpy.frombuffer(m.buffer, "u1")[1:]
    del m, q, second
    gc.collect()
    assert any(array.ctypes.data in mapping for mapping in mappings_of(s.name))
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.setflags(write=True)

    q = s.queue("q")
    for _ in range(60):  # which reuses whatever is not held
        q.push(bytes(3 * MiB))
        q.pop()
    assert (array == 7).all()
    del array
    while mappings_of(s.name) != before:
        time.sleep(0.001)


def test_garbage_may_read_its_message_as_it_is_collected(s, start):
    s.queue("q", bytes).push(b"a" * MiB)
    child = start("""
        import gc

        class Job:
            def __init__(self, m):
                self.m, self.view, self.cycle = m, m.buffer, self

            def __del__(self):
                print(bytes(self.view) == self.m.value)
                self.m.ack()

        Job(casement.Segment(NAME).queue("q").receive())
        gc.collect()
        while NAME in open("/proc/self/maps").read():
            pass
    """)
    assert child.communicate()[0] == "True\n"
    assert len(s.queue("q")) == 0


def test_buffer_is_a_flat_view_of_bytes(s):
    q = s.queue("q", str)
    for text in "", "abc":
        q.push(text)
        with q.receive() as m:
            assert m.buffer.readonly
            assert m.buffer.tolist() == list(text.encode())


@pytest.mark.parametrize("timeout", [0, 0.01, 0.12])
def test_timeout_takes_nothing(s, timeout):
    empty, full = s.queue("empty", str), s.queue("full", str, limit=1)
    full.push("a")
    for call in empty.receive, empty.pop, lambda timeout: full.push("b", timeout):
        began = time.monotonic()
        with pytest.raises(TimeoutError):
            call(timeout=timeout)
        assert time.monotonic() - began >= timeout
    assert len(full) == 1


@pytest.mark.parametrize("timeout", [-1, math.nan])
def test_bad_timeout_is_refused(s, timeout):
    q = s.queue("q", str)
    q.push("a", timeout=math.inf)
    with pytest.raises(ValueError, match="timeout"):
        q.receive(timeout)
    assert q.receive().attempts == 1


def test_end(s):
    q = s.queue("q", str)
    q.push("a")
    q.close_send()
    with pytest.raises(casement.SendClosedError):
        q.push("b")
    with q.receive(), pytest.raises(TimeoutError):  # it may yet come back
        q.receive(timeout=0)
    for call in q.receive, q.pop:
        with pytest.raises(EOFError):
            call()


def test_undecodable_message_lets_others_pass(s):
    q = s.queue("q", "json")
    s.queue("q", bytes).push(b"{")
    q.push(1)
    with pytest.raises(casement.DecodeError) as caught, q.receive() as m:
        _ = m.value
    assert caught.value.data == b"{"
    assert q.pop() == 1
    assert len(q) == 1


def test_deadline_and_dead_letter(s):
    q = s.queue("q", str, ack_deadline=0.05, dead_letter="dead", dead_letter_attempts=1)
    q.push("a")
    with pytest.raises(casement.ExpiredError), q.receive() as m:  # noqa: PT012
        assert s.queue("dead").pop() == "a"
        with pytest.raises(casement.ExpiredError):
            m.extend()
    assert len(q) == 0


def test_auto_remove(s):
    with s.queue("replies", str, auto_remove=True):
        replier = s.queue("replies")
    with pytest.raises(casement.SendClosedError):
        replier.push("a")


def test_push_gives_up_when_no_room_can_come(s):
    s.map("filler", bytes)["k"] = bytes(40 * MiB)
    with pytest.raises(casement.NoSpaceError):
        s.queue("q", bytes).push(bytes(30 * MiB))


def test_push_waits_for_room_until_its_timeout(s):
    q = s.queue("q", bytes)
    q.push(bytes(40 * MiB))
    with pytest.raises(TimeoutError):
        q.push(bytes(30 * MiB), timeout=0.15)
    assert len(q) == 1
