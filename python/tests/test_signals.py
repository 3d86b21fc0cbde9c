import os
import signal
import threading
import time

import pytest

WAITS = {
    "receive": 's.queue("q", bytes).receive()',
    "pop": 's.queue("q", bytes).pop(timeout=3600)',
    "subscription": 's.topic("t", bytes).subscribe().receive()',
    "push at the limit": 's.queue("limited").push(b"")',
    "push to a full segment": 's.queue("large").push(bytes(30 << 20))',
    "acquire": 's.semaphore("gate").acquire()',
    "transact": 's.transact(lambda tx: tx.push(s.queue("limited"), b""))',
    "asyncio": 'asyncio.run(s.queue("q", bytes).areceive())',
}


@pytest.mark.parametrize("after", [0.02, 0.15])  # seconds: a receive waits in two ways
@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(s, start, wait, after):
    s.queue("limited", bytes, limit=1).push(b"")
    s.queue("large", bytes).push(bytes(40 << 20))
    permit = s.semaphore("gate", 1).acquire()
    child = start(f"""
        import asyncio

        s = casement.Segment(NAME)
        try:
            print("waiting")
            {WAITS[wait]}
        except KeyboardInterrupt:
            s.queue("large").pop()  # so a push that had not ended would succeed
            print("interrupted")
    """)
    assert child.stdout.readline() == "waiting\n"
    time.sleep(after)
    child.send_signal(signal.SIGINT)
    assert child.communicate()[0] == "interrupted\n"
    assert (child.returncode, len(s.queue("limited")), len(s.queue("large"))) == (0, 1, 0)
    permit.release()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_worker_is_no_failure(s, start, number):
    q = s.queue("q", str)
    q.push("healthy")
    for _ in range(3):
        worker = start("""
            import time

            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            with casement.Segment(NAME).queue("q", dead_letter="dead", dead_letter_attempts=1).receive():
                print("working")
                while True:
                    time.sleep(0.01)
        """)
        assert worker.stdout.readline() == "working\n"
        worker.send_signal(number)
        worker.wait()
    with q.receive(timeout=0) as m:
        assert (m.attempts, m.failures) == (4, 0)


def test_ctrl_c_just_before_a_message_loses_nothing(s):
    def interrupt_and_send(send):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        send("a")

    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    q, t = s.queue("q", str), s.topic("t", str)
    for source, send in (q, q.push), (t.subscribe(), t.publish):
        thread = threading.Timer(0.02, interrupt_and_send, [send])
        with pytest.raises(KeyboardInterrupt) as caught:  # noqa: PT012
            thread.start()
            source.receive()
        thread.join()
        assert source.receive(timeout=0).value == "a"
        del caught  # which had the frames, as an interactive session has


def test_busy_consumer_swallows_no_ctrl_c(s, start):
    s.queue("q", bytes).push(b"a")
    child = start("""
        q = casement.Segment(NAME).queue("q")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for i in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001 + i * 1e-7)
                while True:
                    q.receive().value  # it is dropped, and so comes back
            except KeyboardInterrupt:
                pass
        print(q.pop(timeout=0))
    """)
    assert child.communicate()[0] == "b'a'\n"


def test_broken_pipe_is_still_an_exception(s):
    reading, writing = os.pipe()
    os.close(reading)
    with pytest.raises(BrokenPipeError):
        os.write(writing, b"a")
    os.close(writing)
