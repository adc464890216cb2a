"""Compiles generated CUDA source for the host, and runs it."""

import atexit
import ctypes
import functools
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import card

_HERE = Path(__file__).parent
_FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, _FOLDER, ignore_errors=True)
_CHECKS = "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-fwrapv", "-ffp-contract=off"
_numbers = itertools.count()
_waiting = []


def _build(source, *options):
    path = _FOLDER / f"{os.getpid()}_{next(_numbers)}.so"
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-w", "-pipe", f"-I{_HERE}", *options, "-o", path, "-xc++", "-"]
    built = subprocess.run(command, input=source, text=True, capture_output=True)
    assert built.returncode == 0, built.stderr[:3000]
    return str(path)


@functools.cache
def runner_path():
    return _build((_HERE / "threads.cc").read_text(), "-O1")


@functools.cache
def runner():
    library = ctypes.PyDLL(runner_path(), ctypes.RTLD_GLOBAL)
    library.run_grid.argtypes = ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint] * 2, *[ctypes.c_bool] * 2
    library.run_grid.restype = ctypes.c_bool
    return library


class Kernel:
    """All that are loaded are compiled together when the first of them is launched, which saves most of the time."""

    def __init__(self, text):
        cut = re.search(r"^typedef \w+ Index;", text, re.MULTILINE).start()
        self.prelude, self.text = text[:cut], text[cut:]
        self.name = re.search(r"\) (\w+)\(const __grid_constant__", self.text)[1]
        self.address, self._launches = None, 0
        _waiting.append(self)

    def launch(self, blocks, threads, stream, argument_address):
        with card.lock:
            if self.address is None:
                _compile_waiting()
        assert 0 < blocks < 2**31 and 0 < threads <= 1024 and self.argument_bytes <= 4096
        argument = ctypes.string_at(argument_address, self.argument_bytes)
        card.counts["launches"] += 1
        card.enqueue(stream, functools.partial(self._run, argument, blocks, threads))

    def _run(self, argument, blocks, threads):
        self._launches += 1
        has_barriers = "across<" in self.text or "__syncthreads" in self.text
        is_even = runner().run_grid(self.address, argument, blocks, threads, has_barriers, self._launches % 2)
        assert is_even, f"only some threads of {self.name} reached a barrier"


def _compile_waiting():
    kernels, _waiting[:] = list(_waiting), []
    source = '#include "shim.h"\n' + kernels[0].prelude
    for number, kernel in enumerate(kernels):
        source += f"""namespace n{number} {{ {kernel.text.replace('extern "C" ', "")} }}
extern "C" void run{number}(const n{number}::Tasks* tasks) {{ n{number}::{kernel.name}(*tasks); }}
extern "C" const int bytes{number} = sizeof(n{number}::Tasks);
"""
    runner()
    level = os.environ.get("STAND_IN_OPTIMIZE", "-O0")
    library = ctypes.CDLL(_build(source, level, "-fno-exceptions", "-nostdlib", "-Wl,-Bsymbolic", *_CHECKS))
    for number, kernel in enumerate(kernels):
        kernel.address = ctypes.cast(library[f"run{number}"], ctypes.c_void_p).value
        kernel.argument_bytes = ctypes.c_int.in_dll(library, f"bytes{number}").value
