import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import casement

fork = multiprocessing.get_context("fork")


def in_processes(count, work):
    """Returns what work(i) returns in each of so many processes, which begin together."""
    results, barrier = fork.SimpleQueue(), fork.Barrier(count)

    def run(i):
        barrier.wait()
        results.put(work(i))

    processes = [fork.Process(target=run, args=[i], daemon=True) for i in range(count)]
    for process in processes:
        process.start()
    returned = [results.get() for _ in processes]
    for process in processes:
        process.join()
    return returned


@pytest.fixture(params=["map", "cache"])
def opener(s, request):
    return lambda kind: s.map("n", kind) if request.param == "map" else s.cache("n", kind, max_bytes=8 << 20)


@pytest.mark.parametrize("kind", [int, "json"])
def test_processes_lose_no_count_and_share_no_claim(opener, kind):
    n = opener(kind)
    n.update({f"prize {key}": key for key in range(500)}, swapped=0)

    def work(i):
        for _ in range(5000):
            n.incr("added")
        for _ in range(500):
            while not n.compare_and_swap("swapped", old := n["swapped"], old + 1):
                pass
        claims = sum(n.setdefault(f"claim {key}", i) == i for key in range(500))
        return claims, sum(n.pop(f"prize {key}", None) is not None for key in range(500))

    claims, prizes = map(sum, zip(*in_processes(4, work), strict=True))
    assert (n["added"], n["swapped"], claims, prizes) == (20_000, 2000, 500, 500)


def test_incr_at_its_edges(opener):
    n = opener(int)
    assert n.incr("k", 1 - (1 << 63)) == 1 - (1 << 63)
    assert n.incr("k", -1) == -(1 << 63)
    for amount, error in (-1, OverflowError), (1 << 63, OverflowError), (0.5, TypeError):
        with pytest.raises(error):
            n.incr("k", amount)
    assert dict(n) == {"k": -(1 << 63)}


def test_json_is_compared_by_value(opener):
    m = opener("json")
    assert not m.compare_and_swap("k", None, 1)
    m["k"] = {"a": 1, "b": 2}
    assert not m.compare_and_swap("k", {"a": 1}, 3)
    assert m.compare_and_swap("k", {"b": 2.0, "a": 1}, "text")
    with pytest.raises(ValueError, match="not an integer"):
        m.incr("k")
    assert m["k"] == "text"


def test_only_a_new_key_takes_the_ttl(s):
    c = s.cache("c", int, max_bytes=1 << 20)
    c["old"] = 0
    c.incr("old", ttl=0.001)
    c.incr("new", ttl=0.001)
    c.setdefault("default", 1, ttl=0.001)
    time.sleep(0.002)
    assert dict(c) == {"old": 1}
    c.incr("window", ttl=0.05)
    while c.incr("window", ttl=3600) > 1:  # which must not put its end off
        pass


def test_one_process_computes(s):
    c, n = s.cache("c", str, max_bytes=1 << 20), s.map("n", int)

    def render():
        time.sleep(0.1)
        return "page " * 1000 + str(n.incr("renders"))

    assert in_processes(4, lambda _: c.get_or_compute("k", render, ttl=3600)) == ["page " * 1000 + "1"] * 4


def test_another_computes_after_a_failure_or_a_death(s):
    c = s.cache("c", int, max_bytes=1 << 20)
    with pytest.raises(ZeroDivisionError):
        c.get_or_compute("k", lambda: 1 // 0)
    victim = fork.Process(target=c.get_or_compute, args=["k", lambda: os.kill(os.getpid(), signal.SIGKILL)])
    victim.start()
    victim.join()
    assert (c.get_or_compute("k", lambda: 2), c["k"]) == (2, 2)


def test_deletion_overrules_a_computation(s):
    c = s.cache("c", int, max_bytes=1 << 20)
    assert c.get_or_compute("k", lambda: c.store("k", 0, ttl=-1) or 1) == 1
    assert "k" not in c


def test_semaphore_admits_so_many(s):
    gate, n = s.semaphore("gate", 2), s.map("n", int)

    def work(_):
        most = 0
        for _ in range(100):
            with gate.acquire():
                most = max(most, n.incr("inside"))
                time.sleep(0.0002)
                n.incr("inside", -1)
        return most

    assert max(in_processes(4, work)) <= 2
    with gate.acquire(timeout=0), gate.acquire(timeout=0), pytest.raises(TimeoutError):
        gate.acquire(timeout=0.01)


def test_greedy_holder_starves_nobody(s):
    is_holding, is_done = threading.Event(), threading.Event()

    def hog():
        gate = s.semaphore("gate", 1)
        while not is_done.is_set():
            with gate.acquire():
                is_holding.set()
                time.sleep(0.003)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hog)
        try:
            for _ in range(20):
                is_holding.clear()
                is_holding.wait()
                s.semaphore("gate").acquire().release()
        finally:
            is_done.set()


def test_transactions_keep_a_sum(s):
    n = s.map("n", int)
    accounts = [str(i) for i in range(5)]

    def work(i):
        def move(tx):
            source, target = accounts[(i + turn) % 5], accounts[(i + 2 * turn + 1) % 5]
            tx.set(n, source, tx.get(n, source, 0) - 1)
            tx.set(n, target, tx.get(n, target, 0) + 1)
            tx.set(n, "moves", tx.get(n, "moves", 0) + 1)
            return sum(tx.get(n, account, 0) for account in accounts)

        sums = set()
        for turn in range(500):  # noqa: B007
            sums.add(s.transact(move))
        return sums

    assert (in_processes(4, work), n["moves"]) == ([{0}] * 4, 2000)


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_transaction_is_all_or_nothing(s, size):
    jobs, results, feed, m = s.queue("jobs", bytes), s.queue("results", bytes), s.topic("feed", str), s.map("m", bytes)
    jobs.push(bytes(size))
    m["old"] = b""
    feed.publish("first")
    sub = feed.subscribe("oldest", name="reader")

    def stage(tx):
        tx.set(m, "new", job.buffer)
        tx.delete(m, "old")
        tx.push(results, tx.get(m, "new"))
        tx.push(results, b"", delay=3600)
        tx.publish(feed, "done")
        tx.commit(sub)
        tx.ack(job)
        return tx

    with jobs.receive() as job:
        assert sub.receive().value == "first"
        with pytest.raises(ZeroDivisionError):
            s.transact(lambda tx: stage(tx) and 1 / 0)
        assert (list(m), len(jobs), len(results), sub.receive().value) == (["old"], 1, 0, "first")
        ended = s.transact(stage)
    assert (list(m), len(jobs), results.pop(), len(results), sub.receive().value) == (["new"], 0, bytes(size), 1, "done")
    with pytest.raises(ValueError, match="has returned"):
        ended.delete(m, "new")


def test_run_that_saw_a_change_is_repeated_whatever_it_raises(s):
    n, runs = s.map("n", int), []

    def read_twice(tx):
        runs.append(tx.get(n, "a", 0))
        if len(runs) == 1:
            n.update(a=1, b=1)
        try:
            return runs[-1], tx.get(n, "b", 0)
        except BaseException:
            raise KeyError from None

    assert (s.transact(read_twice), runs) == ((1, 1), [0, 1])


def test_transaction_waits_for_room(s):
    q, n = s.queue("q", int, limit=1), s.map("n", int)
    q.push(0)

    def push_next(tx):
        tx.set(n, "last", tx.get(n, "last", 0) + 1)
        tx.push(q, tx.get(n, "last"))

    for timeout in 0, 0.01:
        with pytest.raises(TimeoutError):
            s.transact(push_next, timeout)
    with ThreadPoolExecutor(4) as pool:
        pushes = [pool.submit(s.transact, push_next) for _ in range(100)]
        assert [q.pop() for _ in range(101)] == list(range(101))
    assert not any(push.exception() for push in pushes)


def test_transaction_refuses_what_is_not_its_own(s):
    foreign, cache = casement.Segment(s.name).map("n", int), s.cache("c", int, max_bytes=1 << 20)
    for thing, error, mention in (foreign, ValueError, "another Segment"), (cache, ValueError, "a cache"), ({}, TypeError, "Map"):
        with pytest.raises(error, match=mention):
            s.transact(lambda tx, thing=thing: tx.set(thing, "k", 1))
