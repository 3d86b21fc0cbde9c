import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest

import casement


@pytest.fixture(autouse=True)
def _no_hang():
    def fail(*_):
        pytest.fail("the test hangs")

    signal.signal(signal.SIGALRM, fail)
    signal.alarm(90)
    yield
    signal.alarm(0)


@pytest.fixture
def s(tmp_path):
    with casement.Segment(tmp_path / "segment", size=64 << 20) as segment:
        yield segment


@pytest.fixture
def start(s):
    """Starts Python on some code, in which NAME is the name of s. The process and its children are killed when the test ends."""
    processes = []

    def start(code):
        preamble = (
            f"import os, signal, sys, casement\nsignal.signal(signal.SIGINT, signal.default_int_handler)\nNAME = {s.name!r}\n"
        )
        command = [sys.executable, "-u", "-W", "ignore::DeprecationWarning", "-c", preamble + textwrap.dedent(code)]
        processes.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
