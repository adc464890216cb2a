"""Build the kernels with the compiler's sanitizers, and run their tests on that build. It needs GCC on Linux."""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
KINDS = {"address": ("address,undefined", "libasan.so"), "thread": ("thread", "libtsan.so")}
TESTS = ["-q", "-x", "--capture=sys", "tests/backends", "tests/compiler"]
# ThreadSanitizer cannot follow a forked child's threads, and descriptions that were spoilt on purpose do race.
LEFT_OUT = {"address": [], "thread": ["-k", "not forked and not changed_numbers"]}


def folder_of(kind):
    return ROOT / "build" / f"sanitize-{kind}"


def build(kind):
    flags = f"-fsanitize={KINDS[kind][0]} -fno-sanitize-recover=all -g1"
    # A Release build would be stripped of the names that reports need.
    settings = [f"-Cbuild-dir={folder_of(kind)}", f"-Ccmake.define.CMAKE_CXX_FLAGS={flags}", "-Ccmake.build-type=None"]
    wheel = ["wheel", "--quiet", "--no-deps", "--wheel-dir", folder_of(kind)]
    subprocess.run([sys.executable, "-m", "pip", *wheel, *settings, ROOT], check=True)


def test_in_new_process(kind):
    """A sanitizer's library has to be loaded before all others, and C++'s with it, for exceptions."""
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in (KINDS[kind][1], "libstdc++.so")
    ]
    settings = {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python leaves much to the end of the process
        "TSAN_OPTIONS": "halt_on_error=1",
        "OPENBLAS_NUM_THREADS": "1",
        "DEMITASSE_THREADS": "4",
    }
    return subprocess.run([sys.executable, __file__, "--inside", kind], cwd=ROOT, env=os.environ | settings).returncode


def test(kind):
    import pytest

    built = sorted(folder_of(kind).glob("csrc/_*.so"))
    if not built:
        raise SystemExit(f"there are no kernels in {folder_of(kind)}")
    for path in built:
        name = f"demitasse.backends.cpu.{path.name.partition('.')[0]}"
        sys.meta_path.insert(0, Redirect(importlib.util.spec_from_file_location(name, path)))
    return pytest.main(TESTS + LEFT_OUT[kind])


class Redirect:
    def __init__(self, spec):
        self.spec = spec

    def find_spec(self, name, *_):
        return self.spec if name == self.spec.name else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS, help="`address` includes UndefinedBehaviorSanitizer")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        build(args.kind)
    sys.exit((test if args.inside else test_in_new_process)(args.kind))
