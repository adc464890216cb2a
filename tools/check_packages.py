"""Install demitasse into a clean environment outside the checkout, in one of the ways that users do, and try it."""

import argparse
import importlib.metadata
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
MOST_WHEEL_BYTES = 10_000_000


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def install(folder, python, *arguments):
    """Returns the new environment's Python."""
    run(python, "-m", "venv", "--without-pip", folder / "env")
    python = folder / "env" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", *arguments)
    return python


def built_wheel(folder, *flags):
    run(sys.executable, "-m", "build", "--quiet", "--outdir", folder, *flags, ROOT)
    (wheel,) = folder.glob("*.whl")
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB", flush=True)
    if wheel.stat().st_size >= MOST_WHEEL_BYTES:
        raise SystemExit("the wheel is too large")
    return wheel


SOURCES = {
    "wheel": lambda folder: built_wheel(folder, "--wheel"),  # which reuses the kernels that `make setup` compiled
    "archive": built_wheel,  # a source archive, and a wheel from that
    "git": lambda folder: f"git+{ROOT.as_uri()}",
}


def try_package(folder, way):
    run(install(folder, sys.executable, SOURCES[way](folder)), ROOT / "tools" / "try_installed.py", cwd=folder)


def lowest_versions():
    for requirement in map(Requirement, importlib.metadata.requires("demitasse")):
        yield from (f"{requirement.name}=={bound.version}" for bound in requirement.specifier if bound.operator == ">=")


def run_tests(folder, python, lowest):
    (folder / "pins.txt").write_text("\n".join(lowest_versions()) if lowest else "")
    python = install(folder, python, "--constraint", folder / "pins.txt", f"{ROOT}[dev]")
    threads = {"OPENBLAS_NUM_THREADS": "1"}
    run(python, "-m", "pytest", "-q", "-n", "logical", "--dist", "loadfile", cwd=ROOT, env=os.environ | threads)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=[*SOURCES, "tests"], help="`tests` runs all tests on an installed copy")
    parser.add_argument("--python", default=sys.executable, help="for `tests`")
    parser.add_argument("--lowest", action="store_true", help="for `tests`: take each dependency's lowest version")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if args.way == "tests":
            run_tests(Path(name), args.python, args.lowest)
        else:
            try_package(Path(name), args.way)
