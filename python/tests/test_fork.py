import copy
import multiprocessing
import os
import pickle
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

import casement


def test_fork_before_the_first_open_works(s, start):
    s.queue("q", str)
    child = start("""
        import multiprocessing

        def work(i):
            q = casement.Segment(NAME).queue("q")
            for _ in range(3000):  # enough for Go to collect garbage
                q.push(str(i) * 5000)
                q.pop()
            return i

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, range(2)))
    """)
    assert child.communicate()[0] == "[0, 1]\n"


def test_each_call_attaches_again(s, start):
    child = start("""
        import asyncio, select

        s = casement.Segment(NAME)
        q, t, n, gate = s.queue("q", str), s.topic("t", str), s.map("n", int), s.semaphore("gate", 1)
        c = s.cache("c", int, max_bytes=1 << 20)
        n["k"] = 1
        for i in range(5):
            q.push("a")
        q.fileno()
        calls = [
            lambda: q.push("b") is None,
            lambda: q.pop() == "a",
            lambda: q.receive().ack() is None,
            lambda: asyncio.run(q.apop()) == "a",
            lambda: select.select([q], [], [])[0] == [q],
            lambda: len(q) == 3,
            lambda: t.publish("a") is None,
            lambda: t.subscribe("oldest").receive().value == "a",
            lambda: n["k"] == 1,
            lambda: n.incr("k") == 2,
            lambda: dict(n) == {"k": 2},
            lambda: s.transact(lambda tx: tx.get(n, "k")) == 2,
            lambda: c.get_or_compute("k", lambda: 3) == 3,
            lambda: bool(gate.acquire()),
            lambda: len(s.queue("q")) == 3,
        ]
        for i, call in enumerate(calls):
            if os.fork() == 0:
                sys.exit(0 if call() else f"call {i}")
            assert os.wait()[1] == 0
        print(n["k"])
    """)
    assert child.communicate()[0] == "2\n"


def test_deliveries_permits_and_subscriptions_stay_the_parents(s, start):
    child = start("""
        import numpy

        s = casement.Segment(NAME)
        q, gate = s.queue("q", bytes), s.semaphore("gate", 1)
        sub = s.topic("t", str).subscribe(name="reader")
        q.push(b"a")
        q.push(b"\1" * (1 << 20))
        with q.receive() as short, q.receive() as long, gate.acquire():
            array = numpy.frombuffer(long.buffer, "u1")
            child = os.fork()
            if child == 0:
                for call in short.ack, long.extend, lambda: long.value, sub.receive, sub.fileno:
                    try:
                        call()
                    except casement.ForkError:
                        print("refused", end=" ")
                print(array.sum(), len(q))
            else:
                os.wait()
                for call in q.receive, gate.acquire:
                    try:
                        call(timeout=0)
                    except TimeoutError:
                        print("held", end=" ")
        if child != 0:
            print(len(q))
    """)
    assert child.communicate()[0] == "refused " * 5 + f"{1 << 20} 2\nheld held 0\n"


@pytest.mark.parametrize("change", ["casement.remove(NAME)", "os.chdir('/')", "os.closerange(3, 1000)"])
def test_child_finds_the_same_segment(s, start, change):
    q = s.queue("q", str)
    child = start(f"""
        os.chdir(os.path.dirname(NAME))
        q = casement.Segment("./" + os.path.basename(NAME)).queue("q")
        if os.fork() == 0:
            {change}
            files = [open(os.devnull) for _ in range(20)]
            q.push("from the child")
            del q
            for file in files:
                file.close()
        else:
            print("status", os.wait()[1])
    """)
    assert "status 0\n" in child.communicate()[0]  # the parent may log the removal
    assert q.pop(timeout=0) == "from the child"


def test_child_keeps_the_handles_options_and_changes_no_limit(s, start):
    child = start("""
        s = casement.Segment(NAME)
        q, closed = s.queue("q", int, limit=1, dead_letter="dead", dead_letter_attempts=1), s.queue("q")
        s.queue("q", limit=2)
        closed.close()
        if os.fork() == 0:
            q.push(1, timeout=0)
            q.push(2, timeout=0)
            q.receive().nack()
            try:
                closed.push(3)
            except casement.ClosedError:
                print(s.queue("dead").pop(timeout=0))
    """)
    assert child.communicate()[0] == "1\n"


def test_pools_fork_beside_busy_threads(s, start):
    child = start("""
        import concurrent.futures, multiprocessing, threading

        s = casement.Segment(NAME)
        n, idle = s.map("n", int), s.queue("idle", str)
        fork = multiprocessing.get_context("fork")

        def keep_calling():
            while True:
                casement.Segment(NAME).map("n").incr("busy")

        def count(depth):
            for _ in range(1000):
                n.incr("k")
            if depth > 0:
                with concurrent.futures.ProcessPoolExecutor(1, fork) as pool:
                    pool.submit(count, depth - 1).result()

        for work in keep_calling, idle.receive:
            threading.Thread(target=work, daemon=True).start()
        with fork.Pool(2) as pool:
            pool.map(count, [0] * 4)
        count(3)
        print(n["k"])
    """)
    assert child.communicate()[0] == "8000\n"


def reply(s, q, n, gate):
    with gate.acquire():
        s.transact(lambda tx: (tx.push(q, {"from": {"the child"}}), tx.set(n, "k", 1)))


@pytest.mark.parametrize(("method", "has_name"), [("spawn", True), ("spawn", False), ("forkserver", True)])
def test_objects_can_be_sent_to_a_worker(s, method, has_name):
    q, n = s.queue("q", "pickle"), s.map("n", int)
    if not has_name:
        casement.remove(s.name)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        pool.submit(reply, s, q, n, s.semaphore("gate", 1)).result()
    assert (q.pop(), n["k"]) == ({"from": {"the child"}}, 1)


def test_what_cannot_be_pickled(s):
    q = s.queue("q", str, auto_remove=True)
    q.push("a")
    for thing in q.receive(), s.topic("t", str).subscribe(), s.semaphore("gate", 1).acquire():
        for call in pickle.dumps, copy.copy:
            with pytest.raises(TypeError, match="another process"):
                call(thing)
    del thing
    pickled = pickle.dumps(q)
    q.close()
    with pytest.raises(casement.ClosedError):
        pickle.dumps(q)
    with pytest.raises(FileNotFoundError):
        pickle.loads(pickled)


def test_closing_leaves_no_descriptor(s):
    def use():
        with casement.Segment(s.name) as second, pytest.raises(TimeoutError):
            second.queue("q", str).receive(timeout=0.001)

    use()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(50):
        use()
    assert len(os.listdir("/proc/self/fd")) < before + 10  # the last attachments may be ending


def test_subprocess_works_and_gets_no_descriptor(s):
    listing = subprocess.check_output(["ls", "-l", "/proc/self/fd"], close_fds=False, preexec_fn=lambda: None, text=True)
    assert "pipe:" in listing
    assert s.name not in listing


def test_an_inherited_view_outlasts_the_parents_message(s, start):
    child = start("""
        import os

        q = casement.Segment(NAME).queue("q", bytes)
        for size in 5000, 100_000:
            q.push(b"1" * size)
            with q.receive() as m:
                view = m.buffer
            reused, signal = os.pipe()
            if os.fork() == 0:
                os.read(reused, 1)
                print(set(view), flush=True)
                os._exit(0)
            del m, view
            for _ in range(300):
                q.push(b"2" * size)
                q.pop()
            os.write(signal, b"x")
            os.wait()
    """)
    assert child.communicate()[0] == "{49}\n{49}\n"
