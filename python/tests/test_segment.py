import errno
import os
import re
import uuid
from pathlib import Path

import pytest

import casement
from casement import _library


def test_named_segment():
    name = f"casement-test-{uuid.uuid4()}"
    with pytest.raises(FileNotFoundError, match=name):
        casement.Segment(name)
    with casement.Segment(name, size=1 << 30) as made:
        try:
            assert os.path.getsize("/dev/shm/" + name) == 1 << 30
            made.map("seen", bytes)["key"] = b"value"
            assert casement.Segment(name).map("seen")["key"] == b"value"
        finally:
            casement.remove(name)
    assert not os.path.exists("/dev/shm/" + name)


@pytest.mark.parametrize(
    ("call", "error", "mention"),
    [
        (lambda s: s.queue("missing"), FileNotFoundError, "missing"),
        (lambda s: s.queue("q", str), casement.MismatchError, "string"),
        (lambda s: s.topic("q"), casement.MismatchError, "queue"),
        (lambda s: s.queue("q", float), ValueError, "type is"),
        (lambda s: s.queue("q\0more"), ValueError, "NUL"),
        (lambda s: s.queue("q" * 256, str), ValueError, "255"),
        (lambda s: s.queue("q", limit=1 << 64), ValueError, "64 bits"),
        (lambda s: s.queue("q", ack_deadline=-1), ValueError, "negative"),
        (lambda s: s.queue("q", backoff=[]), ValueError, "at least one"),
        (lambda s: s.semaphore("s"), FileNotFoundError, "at least 1"),
        (lambda s: s.queue("q", "pickle"), casement.MismatchError, "pickle"),
        (lambda s: s.cache("c", str), ValueError, "max_bytes, of at least 1 MiB"),
        (lambda s: s.queue("q", bytes, create=False, limit=1), ValueError, "takes no bound"),
        (lambda s: s.queue("q").push({}), TypeError, "type='pickle'"),
        (lambda s: casement.Segment(s.name + "\0"), ValueError, "NUL"),
        (lambda s: casement.Segment(s.name, size=1), ValueError, "1 MiB"),
        (lambda s: casement.Segment(s.name, size=1e9), TypeError, "float"),
        (lambda s: s.queue("q").push(bytes(65 << 20)), casement.NoSpaceError, "never fit"),
    ],
)
def test_errors_name_the_cause(s, call, error, mention):
    s.queue("q", bytes)
    with pytest.raises(error, match=mention):
        call(s)


def test_other_file_is_left_alone(tmp_path):
    other = tmp_path / "other"
    other.write_text("text")
    for call in casement.Segment, casement.remove:
        with pytest.raises(casement.CorruptError):
            call(other)
    assert other.read_text() == "text"


def test_close_closes_all_and_may_be_repeated(s):
    q, sub, keys = s.queue("q", str), s.topic("t", str).subscribe(), iter(s.map("m", str))
    q.push("a")
    m = q.receive()
    s.close()
    for call in q.receive, sub.receive, m.ack, keys.__next__, lambda: s.queue("q"):
        with pytest.raises(casement.ClosedError):
            call()
    assert m.value == "a"
    for thing in m, m, q, sub, s:
        thing.close()


def test_errors_have_an_errno(s):
    for call in lambda: s.queue("missing"), lambda: casement.Segment(s.name + "-missing"):
        with pytest.raises(FileNotFoundError) as caught:
            call()
        assert caught.value.errno == errno.ENOENT


def test_limits_of_the_process_stay_or_are_exceptions(start):
    child = start("""
        import resource, subprocess

        def limit(which, soft):
            resource.setrlimit(which, (soft, resource.getrlimit(which)[1]))

        limit(resource.RLIMIT_NOFILE, 256)
        for which, mention in (resource.RLIMIT_AS, "ulimit -v"), (resource.RLIMIT_FSIZE, "ulimit -f"):
            before = resource.getrlimit(which)[0]
            limit(which, 500 << 20)
            try:
                casement.Segment(NAME + "-large", size=1 << 30)
            except casement.Error as error:
                print(mention in str(error))
            limit(which, before)
        casement.Segment(NAME)
        subprocess.run("ulimit -n", shell=True)
    """)
    assert child.communicate()[0] == "True\nTrue\n256\n"


def test_the_manuals_first_example(tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1].replace('"demo"', repr(str(tmp_path / "demo"))), {})
    assert capsys.readouterr().out == "{'ID': 1, 'Path': 'a.txt'} 1\n"


def test_declarations_are_the_headers():
    header = (Path(__file__).parents[2] / "capi/casement.h").read_text()
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    constants = {name: int(value) for name, value in re.findall(r"CASEMENT_(\w+) (?:= |\()?(-?\d+)", code)}
    assert constants == {name: value for name, value in vars(_library).items() if name.isupper() and isinstance(value, int)}

    for name, structure in ("options", _library.Options), ("message", _library.RawMessage), ("batch", _library.Batch):
        body = re.search(rf"struct casement_{name} {{(.*?)}}", code, re.S)[1]
        assert re.findall(r"(\w+);", body) == [field for field, _ in structure._fields_]


@pytest.mark.parametrize("kind", ["queue", "topic", "map", "cache"])
def test_opening_by_type_without_creating(s, kind):
    open_ = getattr(s, kind)
    with pytest.raises(FileNotFoundError):
        open_("x", "pickle", create=False)
    open_("x", "pickle", **({"max_bytes": 1 << 20} if kind == "cache" else {}))
    assert len(open_("x", "pickle", create=False)) == 0
    with pytest.raises(casement.MismatchError):
        open_("x", str, create=False)


def test_an_existing_cache_needs_no_bound(s):
    s.cache("c", int, max_bytes=1 << 20)["k"] = 1
    assert s.cache("c", int)["k"] == 1


def test_public_names_show_no_private_module():
    assert {getattr(casement, name).__module__ for name in casement.__all__} == {"casement"}
