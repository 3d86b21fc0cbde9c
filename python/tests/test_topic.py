import pytest

import casement


def test_starts(s):
    t = s.topic("t", "json")
    t.publish(1)
    t.publish(2)
    subscriptions = t.subscribe(), t.subscribe("latest"), t.subscribe("oldest")
    t.publish(3)
    assert [sub.receive().value for sub in subscriptions] == [3, 2, 1]
    with pytest.raises(TimeoutError):
        subscriptions[0].receive(timeout=0.06)
    with pytest.raises(ValueError, match="start"):
        t.subscribe("newest")


def test_slow_reader_is_told_what_it_missed(s):
    t = s.topic("t", bytes, retention=10_000)
    sub = t.subscribe()
    for i in range(200):
        t.publish(bytes([i]) * 2000)
    with sub.receive() as m:
        assert m.missed == m.buffer[0] == 200 - len(t) > 150


def test_named_position_outlives_a_kill(s, start):
    t = s.topic("t", str)
    for text in "abc":
        t.publish(text)
    t.close_send()
    reader = start("""
        sub = casement.Segment(NAME).topic("t").subscribe("oldest", name="reader")
        print(sub.receive().value, sub.receive().value)
        signal.pause()
    """)
    assert reader.stdout.readline() == "a b\n"
    with pytest.raises(casement.BusyError):
        t.subscribe(name="reader")
    reader.kill()
    reader.wait()
    sub = t.subscribe(name="reader")
    assert [sub.receive().value for _ in range(2)] == ["b", "c"]
    with pytest.raises(EOFError):
        sub.receive()
