"""Runs the reference's examples, and prints those that fail: `python tests/reference/examples.py [NAME...]`.

A name may be the start of several, as `demitasse.nn` is. It needs a process of its own, since the examples import
`paddle` as old programs do, and change global settings.
"""

import ast
import contextlib
import doctest
import importlib.metadata
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from unittest import mock

TESTS = Path(__file__).resolve().parents[1]
sys.path += map(str, [TESTS, TESTS / "manual", TESTS.parent / "tools"])  # as under pytest, for the made-up files

# ruff: noqa: E402
import numpy as np
import pytest
from example_files import write_downloads, write_files
from google.protobuf import text_format
from seeds import fix_seeds

import caffe
import demitasse as dm
from demitasse.backends import devices
from demitasse.caffe import settings as caffe_settings
from demitasse.cli.commands import app
from demitasse.cli.training import plots
from demitasse.data import downloads
from demitasse.paddle import fluid, processes, v2
from demitasse.reference.chapters import entries
from demitasse.reference.setups import needed

SCRIPTS = importlib.metadata.distribution("demitasse").entry_points
SHORTER = {"demitasse train": ["--epochs", "1"], "demitasse profile": ["--steps", "1"]}
FRACTION = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?)")
BLOB = re.compile(r"^# (bottom|top) (\w+)(:| =) (.*)$", re.MULTILINE)


def agrees(shown, printed):
    """The examples round their fractions. All else must match, but for white space."""
    shown, printed = (FRACTION.split(re.sub(r"\s+|<BLANKLINE>", " ", text)) for text in (shown, printed))
    if ["".join(part.split()) for part in shown[::2]] != ["".join(part.split()) for part in printed[::2]]:
        return False
    pairs = zip(shown[1::2], printed[1::2], strict=True)
    return all(math.isclose(float(a), float(b), rel_tol=1e-3, abs_tol=1.1e-4) for a, b in pairs)


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        if want.endswith(" ...\n"):  # figures that vary, such as times
            return super().check_output(want, got, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        return agrees(want, got)


def run_python(entry):
    names, report = {"__name__": "__main__"}, []
    exec("\n".join(needed(entry.setup, entry.example)), names)  # as much as `explain` shows
    test = doctest.DocTestParser().get_doctest(entry.example, names, entry.name, entry.name, 0)
    assert not doctest.DocTestRunner(Checker(), verbose=False).run(test, out=report.append).failed, "".join(report)


def layer_results(example):
    """Run a layer on the bottoms that its comments give. Return the comments on its tops and parameters."""
    inputs, values = [], {}
    for role, name, sign, text in BLOB.findall(example):
        if role == "bottom":
            values[name] = np.zeros(ast.literal_eval(text)) if sign == ":" else np.array(ast.literal_eval(text))
            shape = " ".join(f"dim: {size}" for size in values[name].shape)
            inputs.append(
                f'layer {{ name: "in_{name}" type: "Input" top: "{name}" input_param {{ shape {{ {shape} }} }} }}'
            )
    Path("layer.prototxt").write_text("\n".join([*inputs, example]), encoding="utf-8")
    net = caffe.Net("layer.prototxt", caffe.TRAIN)
    if net.layers[-1].type == "MemoryData":
        net.set_input_arrays(np.zeros(net.blobs["data"].shape, np.float32), np.zeros(net.blobs["data"].num, np.float32))
    net.forward(**values)
    lines = []
    for role, name, sign, _ in BLOB.findall(example):
        if role == "top":
            data = net.blobs[name].data
            lines.append(f"# top {name}{sign} {data.shape if sign == ':' else data.astype(float).round(4).tolist()}")
    shapes = ", ".join(str(blob.data.shape) for blob in net.layers[-1].blobs)
    return [re.sub(r"\.0\b", "", line) for line in lines] + [f"# blobs: {shapes}"] * bool(shapes)


def run_layer(entry):
    assert f'type: "{entry.name}"' in entry.example
    shown, found = (
        "\n".join(re.findall(r"^# (?:top|blobs).*", entry.example, re.MULTILINE)),
        layer_results(entry.example),
    )
    assert agrees(shown, "\n".join(found)), found


def run_solver(entry):
    settings = text_format.Merge(entry.example, caffe.proto.caffe_pb2.SolverParameter())
    given = {field.name for field, _ in settings.ListFields()}
    assert entry.name.removeprefix("solver.") in given
    if not given & {"net", "net_param", "train_net", "train_net_param"}:
        settings.net = "net.prototxt"
    settings.lr_policy = settings.lr_policy or "fixed"
    caffe.get_solver(settings).step(1)


def run_command(words):
    if words[:2] == ["demitasse", "run"]:  # it replaces its process
        subprocess.run([sys.executable, "-m", *words], check=True, stdout=sys.stderr)
        return
    (script,) = SCRIPTS.select(name=words[0])
    with pytest.raises(SystemExit) as end, contextlib.redirect_stdout(sys.stderr):
        sys.exit(script.load()(words[1:]))
    assert end.value.code == 0, words


def run_commands(entry):
    assert entry.kind != "command" or all(line.startswith(entry.name) for line in entry.example.splitlines())
    for line in entry.example.splitlines():
        if re.search(r"^demitasse \w+ run ", line):
            run_command(shlex.split("demitasse train --model lenet --data pets --epochs 1 --out run"))
        run_command([*shlex.split(line, comments=True), *SHORTER.get(entry.name, [])])


def run(entry):
    if entry.example.startswith(">>>"):
        return run_python(entry)
    return {"Caffe layer": run_layer, "solver field": run_solver}.get(entry.kind, run_commands)(entry)


@contextlib.contextmanager
def fresh_start():
    """No example sees the seeds, graphs, settings or files that another left."""
    files = set(Path().iterdir())
    fix_seeds()
    caffe.init_log(2)
    v2.reset_graph()
    try:
        with (
            fluid.program_guard(fluid.Program(), fluid.Program()),
            fluid.scope_guard(fluid.Scope()),
            fluid.unique_name.guard(),
            mock.patch.dict(os.environ),
            mock.patch.dict(devices._asked),
            mock.patch.dict(caffe_settings._declared),
            mock.patch.dict(vars(processes.script)),
        ):
            yield
    finally:
        devices.setting.cache_clear()
        fluid.disable_dygraph()
        for path in set(Path().iterdir()) - files:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextlib.contextmanager
def playground():
    warnings.simplefilter("error")
    np.set_printoptions(precision=4, suppress=True)
    dm.runner.enable()
    dm.set_threads(1)
    fix_seeds()
    caffe.init_log(2)
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setattr(downloads, "_receive", refuse_download)
        patch.setattr(plots, "installed", lambda: False)  # drawing takes longer than the training
        write_files()
        write_downloads()
        yield


def refuse_download(address, *_):
    raise AssertionError(f"example_files.py needs to make up a stand-in for {address}")


def needs_a_gpu(entry):
    return "# needs a GPU" in entry.example


def main(chosen):
    """Those for a GPU come last, since its stand-in cannot be taken away again."""
    failures = 0
    with playground():
        for entry in sorted(chosen, key=needs_a_gpu):
            if needs_a_gpu(entry):
                sys.path.insert(0, str(TESTS / "gpu/stand_in"))
            try:
                with fresh_start():
                    run(entry)
            except Exception:
                failures += 1
                print(f"failed: {entry.name}\n{traceback.format_exc()}")
    return failures


if __name__ == "__main__":
    starts = tuple(sys.argv[1:]) or ""
    found = [each for entry in entries(app) for each in entry.with_members() if each.example]
    if not (chosen := [each for each in found if each.name.startswith(starts)]):
        sys.exit(f"no entry's name starts with {' or '.join(starts)}")
    sys.exit(bool(main(chosen)))
