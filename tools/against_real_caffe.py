"""Check that BVLC Caffe 1.0 and demitasse can use each other's files: against_real_caffe.py DIR

DIR is an environment that holds the real Caffe. conda-forge's was linked against an older OpenCV with the same ABI:

    micromamba create -y -p DIR -c conda-forge caffe=1.0
    for part in core imgproc imgcodecs highgui; do ln -sf libopencv_$part.so.4.5 DIR/lib/libopencv_$part.so.4.2; done

Each side in turn writes databases, a mean file and snapshots with its own commands, and the other reads them. A line
for each check gives the largest difference. The exit status is 1 if any check fails.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Arrays = dict[str, NDArray[np.floating]]
Result = tuple[str, float, float]  # what was compared, the difference, and the most that it may be

PICTURES, SIDE, CLASSES = 48, 12, 4
# Caffe resumes at the first record, and we where we stopped. So the snapshot falls at the end of an epoch.
SNAPSHOT_AT, LAST_ITERATION = 12, 24

# Run by either side's Python, of which Caffe's is 3.6: PROBE OUT NET [WEIGHTS]. It saves the net's parameters if it is
# given weights, and else the first batch.
PROBE = """
import sys, numpy, caffe
net = caffe.Net(sys.argv[2], caffe.TEST)
if sys.argv[3:]:
    (net.load_hdf5 if sys.argv[3].endswith(".h5") else net.copy_from)(sys.argv[3])
    arrays = {"%s %d" % (name, i): blob.data for name in net.params for i, blob in enumerate(net.params[name])}
else:
    arrays = net.forward()
numpy.savez(sys.argv[1], **arrays)
"""

# No bias stands before the BatchNorm: its gradient would be rounding noise, which Adam scales up to a full step.
BODY = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 6 kernel_size: 3 bias_term: false weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" batch_norm_param { moving_average_fraction: 0.9 } }
layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool" pooling_param { pool: AVE kernel_size: 2 stride: 2 } }
layer { name: "narrow" type: "InnerProduct" bottom: "pool" top: "narrow" param { } param { lr_mult: 0 }
        inner_product_param { num_output: 8 weight_filler { type: "xavier" } bias_filler { value: 0.1 } } }
layer { name: "first" type: "InnerProduct" bottom: "narrow" top: "first" param { name: "w" } param { name: "b" }
        inner_product_param { num_output: 8 weight_filler { type: "xavier" } } }
layer { name: "tanh" type: "TanH" bottom: "first" top: "first" }
layer { name: "second" type: "InnerProduct" bottom: "first" top: "second" param { name: "w" } param { name: "b" }
        inner_product_param { num_output: 8 } }
layer { name: "scores" type: "InnerProduct" bottom: "second" top: "scores"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
layer { name: "accuracy" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy" include { phase: TEST } }
"""

# A step of the rate lies on each side of the snapshot, so that the state's `current_step` matters.
COMMON = 'momentum: 0.9 weight_decay: 0.001 lr_policy: "multistep" gamma: 0.5 stepvalue: [5, 15] random_seed: 1'
SOLVERS = {"SGD": "base_lr: 0.02", "Adam": "base_lr: 0.004"}
FORMATS = {"BINARYPROTO": "", "HDF5": ".h5"}


class CommandFailed(Exception):
    """One side's program ended with an error."""


@dataclass(frozen=True)
class Side:
    """One of the two Caffes. Its programs run in the working directory."""

    name: str
    tools: Path
    python: Path

    def run(self, tool: str, *arguments: object) -> str:
        """Return the log of a tool."""
        program = self.python if tool == "python" else self.tools / tool
        hidden = ("GLOG_", "PYTHON") if self.name == "caffe" else ("GLOG_",)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        environment["GLOG_logtostderr"] = "1"  # or glog leaves files in /tmp
        done = subprocess.run([program, *map(str, arguments)], env=environment, capture_output=True, text=True)
        if done.returncode:
            lines = done.stderr.splitlines()
            reason = [line for line in lines if re.match(r"[EF]\d{4} ", line)] or lines
            raise CommandFailed(f"{self.name}'s {tool} ended with status {done.returncode}: {''.join(reason[-1:])}")
        return done.stderr

    def probe(self, net: str, *weights: str) -> Arrays:
        self.run("python", "-c", PROBE, "probe.npz", written("probe.prototxt", net), *weights)
        with np.load("probe.npz") as arrays:
            return dict(arrays)


def written(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def data_layer(source: str, backend: str = "lmdb", batch: int = PICTURES, transform: str = "") -> str:
    return f"""layer {{ name: "data" type: "Data" top: "data" top: "label" transform_param {{ {transform} }}
        data_param {{ source: "{source}" backend: {backend.upper()} batch_size: {batch} }} }}"""


def make_pictures() -> Arrays:
    """Write noisy copies of a pattern for each class, and their list. Return them as a Data layer should."""
    random = np.random.default_rng(0)
    labels = np.arange(PICTURES) % CLASSES
    patterns = random.integers(0, 96, (CLASSES, SIDE, SIDE, 3))
    pixels = (patterns[labels] + random.integers(0, 160, (PICTURES, SIDE, SIDE, 3))).astype(np.uint8)
    for index, picture in enumerate(pixels):
        Image.fromarray(picture).save(f"{index}.png")
    written("list.txt", "".join(f"{index}.png {label}\n" for index, label in enumerate(labels)))
    return {"data": pixels[..., ::-1].transpose(0, 3, 1, 2).astype(float), "label": labels.astype(float)}


def difference(got: Arrays, expected: Arrays) -> float:
    """The largest difference of any element. It is infinite unless the names and shapes agree."""
    if not got or {name: x.shape for name, x in got.items()} != {name: x.shape for name, x in expected.items()}:
        return np.inf
    return float(np.max([np.abs(got[name] - expected[name]).max() for name in got]))


def check_database(writer: Side, reader: Side, pictures: Arrays, backend: str, encoded: bool) -> Iterator[Result]:
    path = f"{writer.name}_{backend}{'_png' * encoded}"
    form = ["-encoded", "-encode_type=png"] if encoded else []
    writer.run("convert_imageset", f"-backend={backend}", *form, "./", "list.txt", path)
    yield "pixels and labels", difference(reader.probe(data_layer(path, backend)), pictures), 0


def check_mean(writer: Side, reader: Side, pictures: Arrays) -> Iterator[Result]:
    database, mean = f"{writer.name}_lmdb", f"{writer.name}.binaryproto"
    writer.run("compute_image_mean", database, mean)
    centred = {**pictures, "data": pictures["data"] - pictures["data"].mean(0)}
    got = reader.probe(data_layer(database, transform=f'mean_file: "{mean}"'))
    yield "centred pixels", difference(got, centred), 1e-4


def check_snapshot(writer: Side, reader: Side, solver: str, form: str) -> Iterator[Result]:
    transform = f'mean_file: "{writer.name}.binaryproto" scale: 0.02'
    net = data_layer(f"{writer.name}_lmdb", batch=16, transform=transform) + BODY
    written("net.prototxt", net)

    def train(side: Side, run: str, last: int, *flags: str) -> str:
        """Return the name of the last snapshot, with a gap for its kind."""
        prefix = f"{writer.name}_{solver}_{form}_{run}"
        settings = f'net: "net.prototxt" type: "{solver}" {SOLVERS[solver]} {COMMON} max_iter: {last}'
        settings += f' snapshot_prefix: "{prefix}" snapshot_format: {form} solver_mode: CPU'
        side.run("caffe", "train", "-solver", written("solver.prototxt", settings), *flags)
        return f"{prefix}_iter_{last}.{{}}{FORMATS[form]}"

    snapshot = train(writer, "start", SNAPSHOT_AT)
    weights = snapshot.format("caffemodel")
    before = writer.probe(net, weights)
    yield "weights", difference(reader.probe(net, weights), before), 0
    yield "test scores", difference(scores(reader, weights), scores(writer, weights)), 2e-5  # the log has six digits

    resume = "-snapshot", snapshot.format("solverstate")
    ends = [train(side, f"by_{side.name}", LAST_ITERATION, *resume).format("caffemodel") for side in (writer, reader)]
    own, other = (writer.probe(net, end) for end in ends)
    learnt = [name for name in before if not name.startswith("norm")]
    moved = difference({name: own[name] for name in learnt}, {name: before[name] for name in learnt})
    yield f"resumed weights, which moved by {moved:.2g}", difference(other, own), 2e-5


def scores(side: Side, weights: str) -> Arrays:
    log = side.run("caffe", "test", "-model", "net.prototxt", "-weights", weights, "-iterations", 3)
    return {name: np.array(float(value)) for name, value in re.findall(r"\] (accuracy|loss) = (\S+)", log)}


def checks(pictures: Arrays) -> Iterator[tuple[str, Callable[[Side, Side], Iterator[Result]]]]:
    """The later ones use the LMDB and the mean file of the earlier ones."""
    for (title, backend), encoded in itertools.product([("LMDB", "lmdb"), ("LevelDB", "leveldb")], [False, True]):
        yield title + " of PNGs" * encoded, partial(check_database, pictures=pictures, backend=backend, encoded=encoded)
    yield "mean file", partial(check_mean, pictures=pictures)
    for solver, form in itertools.product(SOLVERS, FORMATS):
        yield f"{solver} snapshot, {form}", partial(check_snapshot, solver=solver, form=form)


def run_all(real: Path) -> list[bool]:
    """Print the line of each check, and return which passed."""
    fill_build = (
        "from demitasse.caffe.tools.caffe import main; raise SystemExit(main(['fill_build', '-minloglevel=1']))"
    )
    subprocess.run([sys.executable, "-c", fill_build], check=True)
    ours = Side("demitasse", Path("build/tools").absolute(), Path(sys.executable))
    theirs = Side("caffe", real / "bin", real / "bin" / "python")
    pictures, passed = make_pictures(), []
    for writer, reader in (ours, theirs), (theirs, ours):
        print(f"{writer.name} writes, {reader.name} reads")
        for title, check in checks(pictures):
            try:
                for subject, found, limit in check(writer, reader):
                    passed.append(found <= limit)
                    verdict = "ok" if passed[-1] else "FAIL"
                    print(f"  {verdict:4}  {f'{title}: {subject}':66} {found:7.2g}  (limit {limit:g})", flush=True)
            except CommandFailed as error:
                passed.append(False)
                print(f"  FAIL  {title}: {error}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("real", metavar="DIR", type=Path)
    real = parser.parse_args().real.absolute()
    for program in real / "bin" / "caffe", real / "bin" / "python":
        if not program.is_file():
            parser.error(f"there is no {program}; --help says how to install Caffe")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        passed = run_all(real)
    print(f"{sum(passed)} of {len(passed)} checks passed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
