"""An endless generator in a thread."""

import itertools
import signal
import subprocess
import sys
import threading

import pytest

from demitasse.data.background import ReadAhead


def test_ctrl_c_while_waiting_loses_no_item():
    interrupted = threading.Event()

    def items():
        yield 0
        interrupted.wait(0.1)  # for the taker to be waiting
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(10)
        yield from itertools.count(1)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    ahead = ReadAhead(items(), depth=2)
    try:
        with pytest.raises(KeyboardInterrupt):
            assert ahead.take() == 0
            ahead.take()
    finally:
        signal.signal(signal.SIGINT, previous)
    interrupted.set()
    assert [ahead.take() for _ in range(9)] == list(range(1, 10))


def test_python_exits_in_the_middle_of_an_item_and_closes_the_generator():
    script = """
from demitasse.data.background import ReadAhead
def items():
    try:
        yield 1
        while True:
            yield None
    finally:
        print("closed")
ahead = ReadAhead(items(), 2)
ahead.take()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60, check=True)
    assert (result.stdout, result.stderr) == ("closed\n", "")
