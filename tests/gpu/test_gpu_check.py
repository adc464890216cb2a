"""What `make gpu-check` tells of a command that fails."""

import subprocess
import sys

import pytest
from gpu_check.machine import Outcome, stop

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it runs on Linux")

TESTS = """
import time, pytest

@pytest.mark.parametrize("number", range(30))
def test_spoilt(number):
    raise RuntimeError("a later call" if number else "the illegal address")

def test_hangs(capsys):
    with capsys.disabled():
        print("hanging", flush=True)
    while True:
        time.sleep(0.1)
"""


def test_the_first_failure_is_shown_even_if_the_time_runs_out(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    command = sys.executable, "-m", "pytest", "--quiet", "--tb=short"
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert "hanging" in process.stdout.readline()
        stop(process)
        outcome = Outcome(None, "UserWarning: before it\n" + process.stdout.read(), 0)
    assert outcome.problem == "the part's time ran out (RuntimeError: the illegal address)"
    assert "test_spoilt[0]" in outcome.excerpt and "30 failed" in outcome.excerpt and len(outcome.excerpt) < 2000


def test_a_log_without_a_failure_shows_its_end():
    outcome = Outcome(1, "built\n" * 1000 + "no compiler", 0)
    assert outcome.problem == "exit status 1" and outcome.excerpt.endswith("built\nno compiler")
