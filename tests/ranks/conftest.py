import os
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="session")
def shell():
    """Runs a line in a folder, with this environment's commands first in the path. $P holds the programs."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    kept = {name: value for name, value in os.environ.items() if name != "DEMITASSE_THREADS"}
    variables = kept | {"PATH": path, "P": str(PROGRAMS), "OPENBLAS_NUM_THREADS": "1", "DEMITASSE_PATIENCE": "100"}

    def run(line, folder, *, fails=False):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            line, shell=True, cwd=folder, env=variables, text=True, start_new_session=True, **pipes
        ) as job:
            try:
                output, _ = job.communicate(timeout=90)  # less than the patience, so no rank may wait for that
            except subprocess.TimeoutExpired:
                os.killpg(job.pid, signal.SIGTERM)
                pytest.fail(f"{line} hangs:\n{job.communicate()[0]}")
        assert bool(job.returncode) == fails, output
        return output

    return run
