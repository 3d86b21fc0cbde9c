import random
import time
from collections.abc import MutableMapping

import pytest

import casement


@pytest.fixture(params=["map", "cache"])
def m(s, request):
    return s.map("m", "json") if request.param == "map" else s.cache("m", "json", max_bytes=16 << 20)


def outcome(operation, *arguments):
    try:
        return operation(*arguments)
    except KeyError as error:
        return error.args


def test_behaves_as_a_dict(m):
    assert isinstance(m, MutableMapping)
    draw, model = random.Random(1), {}
    for value in range(3000):
        key = draw.choice(["", "\0", "\udcff", *"abcdef"])
        method, *arguments = draw.choice(
            [
                ("__setitem__", key, value),
                ("__getitem__", key),
                ("__delitem__", key),
                ("__contains__", key),
                ("__len__",),
                ("get", key),
                ("pop", key),
                ("pop", key, None),
                ("setdefault", key, value),
                ("update", {key: [value]}),
            ]
        )
        assert outcome(getattr(m, method), *arguments) == outcome(getattr(model, method), *arguments)
        if value % 100 == 0:
            assert dict(m.items()) == dict(m) == model
            assert sorted(map(repr, m.values())) == sorted(map(repr, model.values()))


def test_iteration_beside_changes(m):
    kept = {f"kept {i}" for i in range(2000)}
    m.update(dict.fromkeys(kept))
    seen = []
    for key in m:
        seen.append(key)
        if key in kept:
            del m[key]
            m["new for " + key] = None
    assert len(seen) == len(set(seen))
    assert kept <= set(seen)
    m.clear()
    assert list(m) == []


@pytest.mark.parametrize("size", [0, 1020, 1021, 1022, 1023, 1024, 1 << 20])
def test_values_of_any_size(m, size):
    m["k"] = value = "x" * size
    assert "k" in m
    assert (m["k"], list(m.items()), list(m.values()), m.pop("k"), bool(m)) == (value, [("k", value)], [value], value, False)


def test_dict_of_it_beside_deletions(m, monkeypatch):
    decode, model = m._decode, {str(i): i for i in range(4)}

    def delete_all_and_decode(data):
        m.clear()
        return decode(data)

    monkeypatch.setattr(m, "_decode", delete_all_and_decode)
    for copy in lambda: dict(m), lambda: {**m}:
        m.update(model)
        assert copy() == model
    m.update(model)
    for key in m.keys():  # noqa: SIM118
        m.pop(key, None)
        with pytest.raises(KeyError):
            m[key]


def test_key_must_be_a_string(m):
    with pytest.raises(TypeError, match="expected str"):
        m[1] = 1


def test_cache_expires_and_evicts(s):
    c = s.cache("c", bytes, max_bytes=1 << 20)
    c.store("brief", b"", ttl=1e-6)
    c.store("long", b"", ttl=float("inf"))
    time.sleep(0.002)
    assert list(c) == ["long"]
    for i in range(1000):
        c[str(i)] = bytes(10_000)
    assert 50 < len(c) < 105
    with pytest.raises(ValueError, match="too large"):
        c["k"] = bytes(1 << 18)


def test_temporary_handles_are_closed(tmp_path):
    with casement.Segment(tmp_path / "small", size=1 << 20) as small:
        for _ in range(10_000):
            small.queue("q", bytes, auto_remove=True)
        with pytest.raises(FileNotFoundError):
            small.queue("q")
