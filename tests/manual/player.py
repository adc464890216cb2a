"""Does what a page tells its reader to, in the working folder: `python player.py PAGE`. See writing-the-manual.md."""

import contextlib
import importlib
import io
import re
import shlex
import subprocess
import sys
import types
import warnings
from pathlib import Path

import pytest
from manual import ROOT, blocks
from seeds import fix_seeds

PYTEST = ".venv/bin/pytest "


def squeezed(text):
    return "".join(text.split())


def run_python(page, block, code, names):
    lines_before = "\n" * (block.lines.start + 1)  # so that a traceback points into the page
    warns = pytest.warns(match=block.marks["warns"]) if "warns" in block.marks else contextlib.nullcontext()
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.simplefilter("error")
        with warns:
            exec(compile(lines_before + code, page, "exec"), names)
    for promised in re.findall(r"^ *print\(.*\)  # (.+)$", code, re.MULTILINE):
        assert squeezed(promised) in squeezed(printed.getvalue()), f"{promised!r} is not in:\n{printed.getvalue()}"


def run_shell(code):
    return subprocess.run(
        ["bash", "-euo", "pipefail", "-c", code], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def run_session(code):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
        printed = run_shell(command)
        assert squeezed(printed) == squeezed(shown), f"{command} printed:\n{printed}"


def names_of(file):
    """The names of one of the project's modules, which is made if it is new. Files on disk stay as they are."""
    name = ".".join(Path(file).with_suffix("").parts[1:])
    if not (ROOT / file).exists():
        sys.modules[name] = types.ModuleType(name)
    return vars(importlib.import_module(name))


def play(page):
    names = {"__name__": "__main__"}
    for block in blocks(page):
        if block.language == "text" or "not run" in block.marks:
            continue
        code = block.code
        if "shortened" in block.marks:
            code = code.replace(*block.marks["shortened"].split(" => "))
        if block.language == "cpp":
            compiler = ["c++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{ROOT}/csrc", "-xc++"]
            subprocess.run([*compiler, "-"], input=code, text=True, check=True)
        elif block.file and block.file.startswith(("src/", "tests/")):
            run_python(page, block, code, names_of(block.file))
        elif block.file:
            Path(block.file).write_text(code, encoding="utf-8")
        elif block.language == "python":
            run_python(page, block, code, names)
        elif block.language == "console":
            run_session(code)
        elif code.startswith(PYTEST):  # in this process, whose modules have the page's additions
            arguments = [f"{ROOT}/{word}" if word.startswith("tests") else word for word in shlex.split(code)[1:]]
            assert pytest.main([*arguments, "-p", "no:cacheprovider", "--basetemp", "pytest"]) == 0
        else:
            run_shell(code)


if __name__ == "__main__":
    fix_seeds()
    sys.path.insert(0, "")  # as for a script in the working folder
    play(Path(sys.argv[1]))
