import asyncio
import contextlib
import os
import random
import select
import sys
import time

import pytest

import casement


async def until_cancelled(call, draw):
    """Returns the call's result, unless a cancellation at a random moment comes first."""
    task = asyncio.ensure_future(call)
    for _ in range(draw.randrange(4)):
        await asyncio.sleep(draw.choice([0, 0, 0.0002]))
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        return [await task]
    return []


@pytest.mark.parametrize("way", ["areceive", "apop", "subscription"])
def test_cancelled_wait_takes_nothing(s, start, way):
    q, t = s.queue("q", int, limit=4), s.topic("t", int)
    sub, draw = t.subscribe(), random.Random(1)
    start(f"""
        import time

        s = casement.Segment(NAME)
        send = s.topic("t").publish if {way == "subscription"} else s.queue("q").push
        for i in range(300):
            send(i)
            time.sleep(0.0003)
    """)

    async def take():
        if way == "apop":
            return await q.apop()
        async with await (q if way == "areceive" else sub).areceive() as m:
            assert m.attempts == 1 if way == "areceive" else m.missed == 0
            return m.value

    async def main():
        values = []
        while len(values) < 300:
            values += await until_cancelled(take(), draw)
        return values

    assert asyncio.run(main()) == list(range(300))


def test_cancelled_push_sends_nothing(s):
    q, draw = s.queue("q", int, limit=1), random.Random(1)

    async def produce():
        sent = [i for i in range(600) if await until_cancelled(q.apush(i), draw)]
        q.close_send()
        return sent

    async def consume():
        values = []
        async for m in q:
            async with m:
                await asyncio.sleep(0.0002)
                values.append(m.value)
        return values

    async def main():
        return await asyncio.gather(produce(), consume())

    sent, received = asyncio.run(main())
    assert sent == received
    assert 0 < len(sent) < 600


def test_cancellation_gives_back_with_no_failure(s):
    q, gate = s.queue("q", str), s.semaphore("gate", 1)
    q.push("a")

    async def work():
        async with await q.areceive(), await gate.aacquire():
            await gate.aacquire()

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(work(), 0.05))
    with q.receive(timeout=0) as m, gate.acquire(timeout=0):
        assert m.failures == 0


def test_many_waiters_take_no_thread_or_descriptor_each(s):
    q = s.queue("q", int)

    async def main():
        before = [len(os.listdir(f"/proc/self/{what}")) for what in ("task", "fd")]
        waiters = [asyncio.ensure_future(q.apop()) for _ in range(3000)]
        with pytest.raises(TimeoutError):
            await q.apop(timeout=0.05)
        after = [len(os.listdir(f"/proc/self/{what}")) for what in ("task", "fd")]
        assert max(after[0] - before[0], after[1] - before[1]) < 50
        for i in range(3000):
            await q.apush(i)
        return await asyncio.gather(*waiters)

    assert sorted(asyncio.run(main())) == list(range(3000))


def test_busy_consumer_lets_other_tasks_run(s):
    q = s.queue("q", str)
    q.push("a")

    async def spin():
        async for m in q:
            m.postpone()

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(spin(), 0.01))


def test_close_wakes_tasks(s):
    async def main():
        waits = asyncio.gather(*(s.queue("q", str).areceive() for _ in range(3)), return_exceptions=True)
        await asyncio.sleep(0.01)
        s.close()
        return await waits

    assert [type(outcome) for outcome in asyncio.run(main())] == [casement.ClosedError] * 3


def test_select(s):
    q, t = s.queue("q", str), s.topic("t", str)
    sub = t.subscribe()
    for source, send in (q, q.push), (sub, t.publish):
        assert select.select([q, sub], [], [], 0.1)[0] == []
        send("a")
        assert select.select([q, sub], [], [])[0] == [source]
        with source.receive(timeout=0) as m:
            assert m.value == "a"
        with pytest.raises(TimeoutError):
            source.receive(timeout=0)


def test_wait_does_not_poll(s, monkeypatch):
    q, tries = s.queue("q", str), []
    call = q._call
    monkeypatch.setattr(q, "_call", lambda *arguments: tries.append(1) or call(*arguments))
    with pytest.raises(TimeoutError):
        q.receive(timeout=0.5)
    assert len(tries) <= (8 if "t" in sys.abiflags else 3)  # for the descriptor, and at the deadline


@pytest.mark.parametrize("way", ["timeout", "cancellation"])
def test_push_that_has_given_up_holds_off_nobody(tmp_path, way):
    with casement.Segment(tmp_path / "small", size=8 << 20) as small:
        q, other = small.queue("q", bytes), small.queue("q")
        with contextlib.suppress(casement.NoSpaceError):
            while True:
                other.push(bytes(20_000), timeout=0)
        with pytest.raises((TimeoutError, asyncio.TimeoutError)):
            asyncio.run(asyncio.wait_for(q.apush(bytes(7 << 20), 0.05 if way == "timeout" else None), 0.1))
        for _ in range(50):
            other.pop()
        for _ in range(40):  # for longer than it takes to starve
            other.pop()
            time.sleep(0.01)
            other.push(bytes(20_000), timeout=0)


def test_wait_goes_on_in_a_forked_child(s, start):
    child = start("""
        q = casement.Segment(NAME).queue("q", str)

        def fork(*_):
            if os.fork() != 0:
                os.wait()
                os._exit(0)
            q.push("in the child", delay=0.05)

        signal.signal(signal.SIGALRM, fork)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        print(q.pop())
    """)
    assert child.communicate()[0] == "in the child\n"


def test_gevent(s, start):
    child = start("""
        import gevent, gevent.monkey

        gevent.monkey.patch_all()
        s = casement.Segment(NAME)
        q, c = s.queue("q", int, limit=1), s.cache("c", int, max_bytes=1 << 20)
        pops = [gevent.spawn(q.pop) for _ in range(100)]
        gevent.sleep(0)
        gevent.spawn(q.receive).kill()
        for i in range(100):
            q.push(i)
        computed = [gevent.spawn(c.get_or_compute, "k", lambda i=i: gevent.sleep(0.02) or i) for i in range(10)]
        print(sum(pop.get() for pop in pops), len({job.get() for job in computed}))
    """)
    assert child.communicate()[0] == "4950 1\n"


def test_a_transaction_waits_for_room_without_blocking_the_loop(s):
    q, n = s.queue("q", int, limit=1), s.map("n", int)
    q.push(0)

    def send(tx):
        count = tx.get(n, "sent", 0) + 1
        tx.set(n, "sent", count)
        tx.push(q, count)
        return count

    async def main():
        with pytest.raises(TimeoutError):
            await s.atransact(send, timeout=0.01)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(s.atransact(send), 0.01)
        assert "sent" not in n
        senders = asyncio.gather(*(s.atransact(send) for _ in range(20)))
        assert [await q.apop() for _ in range(21)] == list(range(21))
        assert sorted(await senders) == list(range(1, 21))

    asyncio.run(main())


def test_a_transactions_function_cannot_be_async(s):
    async def change(tx):
        pass

    with pytest.raises(TypeError, match="cannot be async"):
        s.transact(change)
    with pytest.raises(TypeError, match="cannot be async"):
        asyncio.run(s.atransact(change))
