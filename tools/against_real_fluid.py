"""Check that PaddlePaddle 1.8.5 and demitasse can use each other's files: against_real_fluid.py DIR

DIR is an environment that holds the real Fluid:

    micromamba create -y -p DIR -c conda-forge python=3.7 pip
    DIR/bin/python -m pip install paddlepaddle==1.8.5 "protobuf<3.21"

Each side in turn trains a convolutional net, a recurrent net and a dygraph one, and saves them in every form. The other
loads each form, and computes the outputs or trains on. A line for each check gives the largest difference from what
the writer got, relative where that is above 1. Detectors, text recognisers and their layers are checked likewise, as
inference models. The exit status is 1 if any check fails.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

# Each program, and its limit. A corner of a box is a difference of numbers of hundreds of pixels.
PROGRAMS = {"fluid_side.py": 1e-5, "fluid_published_side.py": 2e-4}


class CommandFailed(Exception):
    """One side's program ended with an error."""


def run(name: str, launcher: list[str], program: str, command: str, folder: Path) -> dict[str, list[float]]:
    out = folder.with_suffix(f".{command}.json")
    hidden = ("PYTHON",) if name == "fluid" else ()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    arguments = [*launcher, Path(__file__).absolute().with_name(program), command, folder, out]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise CommandFailed(
            f"{name} could not {command}, and ended with status {done.returncode}:\n{done.stderr[-2000:]}"
        )
    return json.loads(out.read_bytes())


def difference(got: list[float], expected: list[float]) -> float:
    """The largest of any element. It is infinite unless the lengths agree."""
    if not got or len(got) != len(expected):
        return np.inf
    return float((np.abs(np.subtract(got, expected)) / np.maximum(np.abs(expected), 1)).max())


def run_all(python: Path, scratch: Path) -> list[bool]:
    """Print the line of each check, and return which passed."""
    launchers, passed = {"demitasse": [sys.executable, "-m", "demitasse", "run"], "fluid": [str(python)]}, []
    for (program, limit), (writer, reader) in itertools.product(PROGRAMS.items(), itertools.permutations(launchers)):
        print(f"{program}: {writer} writes, {reader} reads", flush=True)
        folder = scratch / f"{writer} {Path(program).stem}"
        try:
            expected = run(writer, launchers[writer], program, "write", folder)
            got = run(reader, launchers[reader], program, "read", folder)
        except CommandFailed as error:
            passed.append(False)
            print(f"  FAIL  {error}")
            continue
        for title in expected:
            found = difference(got.get(title, []), expected[title])
            passed.append(found <= limit)
            print(f"  {'ok' if passed[-1] else 'FAIL':4}  {title:66} {found:7.2g}  (limit {limit:g})")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("real", metavar="DIR", type=Path)
    python = parser.parse_args().real.absolute() / "bin" / "python"
    if not python.is_file():
        parser.error(f"there is no {python}; --help says how to install Fluid")
    with tempfile.TemporaryDirectory() as scratch:
        passed = run_all(python, Path(scratch))
    print(f"{sum(passed)} of {len(passed)} checks passed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
