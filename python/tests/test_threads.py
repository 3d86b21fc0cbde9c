import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import casement

MiB = 1 << 20


def drain(source):
    values = []
    with contextlib.suppress(EOFError):
        while True:
            with source.receive() as m:
                values.append(m.value)
    return values


def test_threads_share_a_queue(s):
    q = s.queue("q", str, limit=16)
    texts = [str(i) * (1 if i % 2 else 500) for i in range(5000)]
    with ThreadPoolExecutor(200) as pool:
        consumers = [pool.submit(drain, q) for _ in range(100)]
        list(pool.map(q.push, texts))
        q.close_send()
        assert sorted(text for consumer in consumers for text in consumer.result()) == sorted(texts)


def test_threads_share_a_subscription(s):
    t = s.topic("t", "json")
    sub = t.subscribe()
    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(drain, sub) for _ in range(8)]
        for i in range(5000):
            t.publish(i)
        t.close_send()
        assert sorted(i for reader in readers for i in reader.result()) == list(range(5000))


def test_one_thread_pops_each_key(s):
    m = s.map("m", "json")
    m.update({str(i): i for i in range(1000)})
    with ThreadPoolExecutor(8) as pool:
        popped = pool.map(lambda _: [m.pop(key, None) for key, _ in m.items()], range(8))
        assert sorted(i for values in popped for i in values if i is not None) == list(range(1000))


def test_popitem_fails_only_when_the_map_is_empty(s):
    m = s.map("m", "json")
    m.update({str(i): i for i in range(1000)})
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: m.popitem()[1], range(1000))) == list(range(1000))
    with pytest.raises(KeyError):
        m.popitem()


def test_exit_beside_busy_threads(s, start):
    child = start("""
        import threading

        q = casement.Segment(NAME).queue("q", bytes, limit=4)
        busy = threading.Semaphore(0)

        def work():
            while True:
                q.push(bytes(1 << 20))
                with q.receive() as m:
                    bytes(m.buffer)
                busy.release()

        for _ in range(8):
            threading.Thread(target=work, daemon=True).start()
        for _ in range(20):
            busy.acquire()
    """)
    assert (child.communicate()[0], child.returncode) == ("", 0)


@pytest.mark.parametrize("whole", [False, True])
def test_close_wakes_threads(s, whole):
    empty, limited, large = s.queue("empty", str), s.queue("limited", str, limit=1), s.queue("large", bytes)
    sub = s.topic("t", str).subscribe()
    limited.push("a")
    large.push(bytes(40 * MiB))
    with ThreadPoolExecutor(5) as pool:
        calls = empty.receive, empty.pop, sub.receive, lambda: limited.push("b"), lambda: large.push(bytes(30 * MiB))
        waits = [pool.submit(call) for call in calls]
        time.sleep(0.2)  # a thread that is not waiting by then passes too
        for thing in [s] if whole else [empty, limited, large, sub]:
            thing.close()
        for wait in waits:
            assert isinstance(wait.exception(), casement.ClosedError)


def test_short_messages_do_not_starve_a_long_one(tmp_path):
    with casement.Segment(tmp_path / "small", size=8 * MiB) as small, ThreadPoolExecutor(2) as pool:
        q = small.queue("q", bytes)

        def keep_full():
            while True:
                q.push(bytes(10_000))

        def pop_until_long():
            while len(q.pop()) < MiB:
                time.sleep(0.0005)

        with contextlib.suppress(casement.NoSpaceError):
            while True:
                q.push(bytes(10_000), timeout=0)
        try:
            pool.submit(keep_full)
            consumer = pool.submit(pop_until_long)
            q.push(bytes(2 * MiB))
            consumer.result()
        finally:
            q.close()
