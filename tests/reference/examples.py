"""Runs the reference's examples, and prints those that fail: `python tests/reference/examples.py [NOTES_FILE...]`.

It needs a process of its own, since the examples import `paddle` as old programs do, and change global settings.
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
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
from example_files import write_files
from google.protobuf import text_format

import caffe
import demitasse as dm
from demitasse.paddle import fluid, v2
from demitasse.reference.notes import FOLDER, notes_in
from demitasse.reference.setups import needed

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
        return agrees(want, got)


def run_python(name, note):
    names, report = {"__name__": "__main__"}, []
    exec("\n".join(needed(note.setup, note.example)), names)  # as much as `explain` shows
    test = doctest.DocTestParser().get_doctest(note.example, names, name, name, 0)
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


def run_layer(name, note):
    assert f'type: "{name}"' in note.example
    shown, found = "\n".join(re.findall(r"^# (?:top|blobs).*", note.example, re.MULTILINE)), layer_results(note.example)
    assert agrees(shown, "\n".join(found)), found


def run_solver(name, note):
    settings = text_format.Merge(note.example, caffe.proto.caffe_pb2.SolverParameter())
    given = {field.name for field, _ in settings.ListFields()}
    assert name.removeprefix("solver.") in given
    if not given & {"net", "net_param", "train_net", "train_net_param"}:
        settings.net = "net.prototxt"
    settings.lr_policy = settings.lr_policy or "fixed"
    caffe.get_solver(settings).step(1)


def run_command(name, note):
    (script,) = importlib.metadata.distribution("demitasse").entry_points.select(name=name)
    for line in note.example.splitlines():
        program, *words = shlex.split(line)
        assert (program, script.load()(words)) == (name, 0)


RUNNERS = {"caffe_layers": run_layer, "caffe_solver": run_solver, "commands": run_command}


@contextlib.contextmanager
def fresh_start():
    """No example sees the seeds, graphs or files that another left."""
    files = set(Path().iterdir())
    caffe.set_random_seed(0)
    dm.seed(0)
    v2.reset_graph()
    try:
        with (
            fluid.program_guard(fluid.Program(), fluid.Program()),
            fluid.scope_guard(fluid.Scope()),
            fluid.unique_name.guard(),
        ):
            yield
    finally:
        fluid.disable_dygraph()
        for path in set(Path().iterdir()) - files:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextlib.contextmanager
def playground():
    warnings.simplefilter("error")
    np.set_printoptions(precision=4, suppress=True)
    dm.runner.enable()
    caffe.init_log(2)
    start = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.path.insert(0, folder)
        write_files()
        yield
        os.chdir(start)


def main(paths):
    failures = 0
    with playground():
        for path in paths:
            for name, note in notes_in(path):
                run = run_python if note.example.startswith(">>>") else RUNNERS.get(path.stem)
                try:
                    if note.example:
                        with fresh_start():
                            run(name, note)
                except Exception:
                    failures += 1
                    print(f"{path.name}: {name}\n{traceback.format_exc()}")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main([Path(name).resolve() for name in sys.argv[1:]] or sorted(FOLDER.glob("*.txt")))))
