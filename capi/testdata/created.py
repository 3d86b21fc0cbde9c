"""The other half of create_test.go."""

import sys

import casement

SAMPLES = [("string", str, "é"), ("bytes", bytes, b"\xff"), ("int64", int, -7), ("json", "json", [1])]

with casement.Segment(sys.argv[1]) as s:
    for name, its_type, value in SAMPLES:
        for asked in (None, its_type):
            with s.queue(f"queue-{name}", asked, create=False).receive(timeout=0) as m:
                assert m.value == value, (name, asked, m.value)
                m.postpone(0)
            assert s.topic(f"topic-{name}", asked, create=False).subscribe("oldest").receive(timeout=0).value == value
            for keys in (s.map(f"map-{name}", asked, create=False), s.cache(f"cache-{name}", asked, create=False)):
                assert keys["in"] == value, (keys, asked, keys["in"])
                keys["out"] = value
    s.semaphore("permits").acquire(timeout=0).release()
