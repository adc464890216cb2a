"""Installs demitasse beside the machine's own packages, and runs commands within a part's time."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
_PART_SECONDS = 570
_SHOWN = 900  # characters of a failed command's log, at its first failure and at its end
_FAILURE = re.compile(r"^(_+ .+ _+$|FAIL |Traceback |Fatal Python error|=+ (Invalid|Error|Barrier))", re.MULTILINE)
_CAUSE = re.compile(r"^(?:E? +)?([\w.]*(?:Error|Exception|Warning): .*|FAIL .*|Fatal Python error.*)", re.MULTILINE)
_DESCRIBE = """
import demitasse as dm
from demitasse.backends import devices
card = devices.opened(0)
cudnn, nvrtc = card.libraries.cudnn.backend_version(), card.libraries.nvrtc_version
print(f"{card.name}, cuDNN {cudnn}, NVRTC {nvrtc[0]}.{nvrtc[1]}, {dm.get_threads()} CPU threads")
"""


class Row(NamedTuple):
    check: str
    needs: str
    found: str
    verdict: str


class Outcome(NamedTuple):
    status: int | None  # None if the time ran out
    log: str
    seconds: float

    @property
    def problem(self):
        """With the first error after the first failure. An error on the card makes all later calls fail too."""
        problem = "the part's time ran out" if self.status is None else f"exit status {self.status}"
        cause = _CAUSE.search(self.log, self._first_failure)
        return f"{problem} ({cause[1][:160]})" if cause else problem

    @property
    def excerpt(self):
        start, end = self._first_failure, max(len(self.log) - _SHOWN, 0)
        if end <= start + _SHOWN:
            return self.log[min(start, end) :]
        return f"{self.log[start : start + _SHOWN]}\n[...]\n{self.log[end:]}"

    @property
    def _first_failure(self):
        return found.start() if (found := _FAILURE.search(self.log)) else len(self.log)

    def last(self, pattern):
        """The last line that has a match."""
        return next((line for line in reversed(self.log.splitlines()) if re.search(pattern, line)), None)

    @property
    def report(self):
        """The JSON that it printed, if it succeeded."""
        return json.loads(self.last("^{")) if self.status == 0 else None


def stop(process):
    """Ctrl-C has pytest report what has failed so far. A process that hangs in a library prints its stacks instead."""
    for sign in signal.SIGINT, signal.SIGABRT:
        os.killpg(process.pid, sign)
        with suppress(subprocess.TimeoutExpired):
            process.wait(6)
            return


class Machine:
    def __init__(self, kit, rehearses):
        self.kit, self.rehearses = kit, rehearses
        self.folder = ROOT / "build" / ("gpu-rehearsal" if rehearses else "gpu-check")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._deadline, self._has_started = time.monotonic() + _PART_SECONDS, False
        first = ROOT / "tests" / "gpu" / "stand_in" if rehearses else self.folder / "site"
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("DEMITASSE_")}
        self._environment |= {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(first), os.environ.get("PYTHONPATH")])),
            "DEMITASSE_CACHE": str(self.folder / "cache"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the machine's own may warn, which fails our tests
            "PYTHONFAULTHANDLER": "1",
            "PYTHONUNBUFFERED": "1",
        }
        if not rehearses:
            self._install(first)
        found = self._must("card", sys.executable, "-c", _DESCRIBE).last("CPU threads")
        self.description = found + ". A rehearsal: no figure says anything about a GPU" * rehearses

    def start_part(self):
        """The first part's time includes the installation."""
        if self._has_started:
            self._deadline = time.monotonic() + _PART_SECONDS
        self._has_started = True

    def run(self, name, *command, **settings):
        """`settings` go into its environment. A failure shows a part of the log, and adds all of it to failures.txt."""
        path, start = self.folder / (re.sub(r"\W+", "-", name) + ".log"), time.monotonic()
        if start >= self._deadline:
            return Outcome(None, "", 0)
        with path.open("w") as log:
            options = {"cwd": ROOT, "env": self._environment | settings, "stdout": log, "stderr": log}
            process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
            try:
                status = process.wait(self._deadline - start)
            except subprocess.TimeoutExpired:
                status = None
                stop(process)
            finally:
                with suppress(ProcessLookupError):  # with all that it started
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        outcome = Outcome(status, path.read_text(errors="replace"), time.monotonic() - start)
        if status != 0:
            print(f"{name}: {outcome.problem}. From {path}:\n{outcome.excerpt}", flush=True)
            with (self.folder / "failures.txt").open("a") as failures:
                failures.write(f"##### {time.strftime('%X')} {name}: {outcome.problem}\n{outcome.log}\n")
        return outcome

    def python(self, name, *arguments, **settings):
        return self.run(name, sys.executable, *arguments, **settings)

    def row(self, check, needs, found, holds):
        """`holds` is None for a figure that is only recorded."""
        return Row(check, needs, found, {True: "met", False: "FAILED", None: "recorded"}[holds])

    def figure(self, check, needs, found, holds):
        """A row whose verdict only a GPU can give."""
        return Row(check, needs, found, "rehearsed") if self.rehearses else self.row(check, needs, found, holds)

    def _must(self, name, *command):
        if (outcome := self.run(name, *command)).status != 0:
            raise SystemExit("nothing can be checked without that")
        return outcome

    def _install(self, site):
        """Once for each state of the source."""
        wheels = sorted(self.kit.glob("*.whl"))
        sources = [path for folder in ("src", "csrc") for path in sorted((ROOT / folder).rglob("*")) if path.is_file()]
        digest = hashlib.sha256()
        for path in *wheels, *(path for path in sources if path.suffix != ".pyc"):
            digest.update(path.read_bytes())
        if not (stamp := site / digest.hexdigest()).exists():
            shutil.rmtree(site, ignore_errors=True)
            offline = "--no-index", "--no-deps", "--no-build-isolation"
            self._must("build", sys.executable, "-m", "pip", "install", *offline, "--target", site, ROOT, *wheels)
            stamp.touch()
