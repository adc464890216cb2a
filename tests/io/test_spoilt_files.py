import subprocess
import sys
from pathlib import Path


def test_no_parser_crashes_or_hangs_on_a_spoilt_file():
    """A short, seeded part of `make fuzz`."""
    fuzzer = Path(__file__).parents[2] / "tools" / "fuzz.py"
    done = subprocess.run([sys.executable, fuzzer, "--files", "150"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("150 files, 0 faults") == len(done.stdout.splitlines()) > 0
