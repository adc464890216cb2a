"""The `caffe` command, extract_features, the upgrade tools and the launchers."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import lmdb
import numpy as np
import pytest
from google.protobuf import text_format

from demitasse import caffe
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import TYPES
from demitasse.caffe.tools import extract_features, launchers, upgrade
from demitasse.caffe.tools.caffe import main
from demitasse.caffe.tools.flags import Parser, command
from demitasse.core.errors import ShapeError

# y = w . (1, 1) against a target of 3, from w = 0.5: the loss is (y - 3)^2 / 2, and a step at rate 0.1 takes a fifth
# off the error, which starts at 2.
NET = """name: "line"
layer { name: "data" type: "DummyData" top: "x" top: "target" dummy_data_param {
        shape { dim: 2 dim: 2 } shape { dim: 2 dim: 1 } data_filler { value: 1 } data_filler { value: 3 } } }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y"
        inner_product_param { num_output: 1 bias_term: false weight_filler { value: 0.5 } } }
layer { name: "loss" type: "EuclideanLoss" bottom: "y" bottom: "target" top: "loss" }
"""
SOLVER = 'net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 4 display: 1 snapshot_prefix: "run"\n'
TRAIN = "train -solver solver.prototxt"
TIME = "time -model net.prototxt -iterations 2"

PYTHON_LAYER = """
import signal
from demitasse import caffe

class Mine(caffe.Layer):
    calls = 0

    def forward(self, bottom, top):
        self.calls += 1
        if self.calls == 2:
            exec(self.param_str)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GLOG_")] + ["DEMITASSE_DEVICE"]:
        monkeypatch.delenv(name, raising=False)
    write("net.prototxt", NET)
    write("solver.prototxt", SOLVER)
    types = dict(TYPES)
    yield
    TYPES.clear()
    TYPES.update(types)
    for name in "my_layers", "my_python_layer":
        sys.modules.pop(name, None)


@pytest.fixture
def run(capsys):
    """Run a command line, check its status, and return the log's lines as "LEVEL text"."""

    def run(line, status=0, tool=main):
        assert tool(line.split()) == status
        return re.sub(r"(?m)^([IWE])\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\]", r"\1", capsys.readouterr().err)

    return run


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def losses(log):
    return [float(value) for value in re.findall(r"Iteration .*, loss = (\S+)", log)]


def expected_losses(first, last):
    return pytest.approx([2 * 0.64**step for step in range(first, last + 1)], rel=1e-5)


def snapshots():
    return sorted(int(path.stem.rpartition("_")[2]) for path in Path().glob("*.solverstate"))


def add_python_layer(statement):
    write("my_python_layer.py", PYTHON_LAYER)
    options = f'module: "my_python_layer" layer: "Mine" param_str: "{statement}"'
    write("net.prototxt", NET + f'layer {{ name: "mine" type: "Python" python_param {{ {options} }} }}')


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a b", ("a", "b", False, 0, "x")),
        ("-gray a --count 3 b --name=", ("a", "b", True, 3, "")),
        ("--gray=yes -nogray a -count -3 -name -gray", ("a", None, False, -3, "-gray")),
        ("a -gray false -name=b=c", ("a", "false", True, 0, "b=c")),
        ("-gray=0 -- -a -count", ("-a", "-count", False, 0, "x")),
    ],
)
def test_flags_are_read_as_by_gflags(line, expected):
    @command
    def tool(argv=None):
        parser = Parser("tool", "")
        parser.add_argument("first")
        parser.add_argument("second", nargs="?")
        for name, default in {"gray": False, "count": 0, "name": "x"}.items():
            parser.flag(name, default, "")
        got = parser.parse_args(argv)
        assert (got.first, got.second, got.gray, got.count, got.name) == expected

    assert tool(line.split()) == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train", "caffe train needs -solver"),
        ("train solver.prototxt", "takes only flags"),
        ("train -solvr x", "did you mean 'solver'"),
        ("train -solver", "-solver needs a value"),
        ("train -solver none", "there is no file none"),
        ("test", "needs -model FILE and -weights FILE"),
        (f"{TRAIN} -snapshot a -weights b", "give only one"),
        (f"{TRAIN} -snapshot none", "there is no file none"),
        (f"{TRAIN} -sigint_effect halt", "-sigint_effect is 'halt'"),
        (f"{TRAIN} -gpu 0", "DEMITASSE_DEVICE=cpu"),
        (f"{TRAIN} -gpu first", "needs numbers"),
        (f"{TRAIN} -layers none.py", "-layers none.py: there is no such file"),
        (f"{TRAIN} -layers no.such", "-layers no.such: there is no such module"),
        (f"{TRAIN} -log_dir net.prototxt", "cannot keep the log"),
        (f"{TIME} -iterations 0", "at least 1"),
        (f"{TIME} -iterations many", "needs a whole number"),
        (f"{TIME} -phase test", "TRAIN or TEST"),
        ("device_query -gpu all", "DEMITASSE_DEVICE=cpu"),
        ("fill_build none", "there is no folder none"),
    ],
)
def test_a_mistake_is_one_line_and_status_1(run, line, message):
    (error,) = run(f"-minloglevel 1 {line}", 1).splitlines()
    assert error.startswith("E ") and message in error


def test_flag_files_stand_where_they_are_named(run):
    Path("outer").write_bytes(b"\xef\xbb\xbf# timing\r\n  --iterations=7 \r\n\r\n-flagfile=inner\r\n")
    write("inner", "-model=net.prototxt\n-iterations=3")
    assert "Testing for 3 iterations" in run("time -iterations 5 -flagfile outer")
    assert "Testing for 2 iterations" in run("time -flagfile inner,outer -iterations 2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-modle=a", "flags, line 1: caffe has no flag -modle"),
        ("#\n-model a", "flags, line 2: got '-model a', but needs one flag"),
        ("-model\n-level=1", "flags, line 1: the flag -model needs a value"),
        ("-flagfile=./flags", "flags, line 1: the flag file ./flags includes itself"),
        ("-flagfile=other", "there is no file other"),
    ],
)
def test_a_mistake_in_a_flag_file(run, text, message):
    write("flags", text)
    assert message in run("time -flagfile flags", 1)


def test_usage_and_version(capsys):
    for line, text in ([], "device_query"), (["--help"], "-sighup_effect"), (["-version"], "caffe version 1.0.0"):
        assert main(line) == 0
        assert text in capsys.readouterr().out


def test_an_error_in_the_solver_names_its_file(run):
    write("solver.prototxt", SOLVER + "iter_size: 0")
    assert "E solver.prototxt:2: got `iter_size: 0`" in run(TRAIN, 1)


def test_train_resume_and_fine_tune(run):
    write("solver.prototxt", SOLVER + "snapshot: 2")
    log = run("--solver=solver.prototxt train")
    assert losses(log) == expected_losses(0, 4)
    assert snapshots() == [2, 4] and "W " not in log and log.endswith("I Optimization Done.\n")
    write("solver.prototxt", SOLVER + 'weights: "overridden"')
    assert losses(run(f"{TRAIN} -snapshot run_iter_2.solverstate")) == expected_losses(2, 4)
    assert losses(run(f"{TRAIN} -weights run_iter_2.caffemodel,run_iter_4.caffemodel")) == expected_losses(4, 8)


def test_a_state_is_found_without_its_h5(run):
    write("solver.prototxt", SOLVER + "snapshot: 2 snapshot_format: HDF5")
    run(TRAIN)
    log = run(f"{TRAIN} -snapshot run_iter_2.solverstate")
    assert losses(log) == expected_losses(2, 4) and "W there is no file" in log


def test_a_solver_that_asks_for_a_gpu_trains_on_the_cpu(run):
    write("solver.prototxt", SOLVER + "solver_mode: GPU")
    log = run(TRAIN)
    assert "W solver.prototxt says solver_mode: GPU" in log and losses(log) == expected_losses(0, 4)


@pytest.mark.filterwarnings("always")
def test_the_cpu_stands_in_for_a_gpu(run, monkeypatch):
    monkeypatch.setenv("DEMITASSE_DEVICE", "cpu")
    assert "W DEMITASSE_DEVICE is cpu" in run(f"{TRAIN} -gpu 1")


@pytest.mark.parametrize("line", [TRAIN, TIME, "test -model net.prototxt -weights run_iter_4.caffemodel -iterations 1"])
def test_level_and_stages_choose_layers(run, line):
    run(TRAIN)
    rule = 'include { min_level: 2 stage: "a" stage: "b" }'
    write("net.prototxt", NET + f'layer {{ name: "extra" type: "AbsVal" bottom: "x" top: "extra" {rule} }}')
    for flags, chosen in ("-level 2 -stage a,b", True), ("-level 1 -stage a,b", False), ("-level 2 -stage a", False):
        assert bool(re.search(r"extra( = 1|\tforward)", run(f"{line} {flags}"))) == chosen


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("SIGINT", "", [2]),
        ("SIGHUP", "", [2, 4]),
        ("SIGINT", "-sigint_effect snapshot", [2, 4]),
        ("SIGINT", "-sigint_effect none", [4]),
        ("SIGHUP", "-sighup_effect stop", [2]),
    ],
)
def test_signals(run, name, flags, expected):
    add_python_layer(f"signal.raise_signal(signal.{name})")
    handler = signal.getsignal(getattr(signal, name))
    assert ("stopped early" in run(f"{TRAIN} {flags}")) == (expected == [2])
    assert snapshots() == expected and signal.getsignal(getattr(signal, name)) is handler


@pytest.mark.parametrize(("statement", "error"), [("1 / 0", ZeroDivisionError), ("caffe.Blob(-1)", ShapeError)])
def test_an_exception_in_a_users_layer_keeps_its_traceback(statement, error):
    add_python_layer(statement)
    with pytest.raises(error) as caught:
        main(TRAIN.split())
    assert "my_python_layer.py" in [entry.path.name for entry in caught.traceback if isinstance(entry.path, Path)]


@pytest.mark.parametrize(("path", "name"), [("my_layers.py", "my_layers"), ("lib/my_layers.py", "lib/my_layers.py")])
def test_layers_of_ones_own(run, path, name):
    write(
        path,
        "from demitasse import caffe\n"
        "@caffe.register_layer('Multiple')\n"
        "def multiple(layer, x, *, factor: float): return factor * x\n",
    )
    layer = 'layer { name: "more" type: "Multiple" bottom: "loss" top: "more" multiple_param { factor: 3 } }'
    write("net.prototxt", NET + layer)
    assert "-layers" in run(TRAIN, 1)
    assert "more = 6\n" in run(f"{TRAIN} -layers {name}")
    run(f"net.prototxt new.prototxt -layers {name}", tool=upgrade.net_text)
    assert "factor: 3" in Path("new.prototxt").read_text()


def test_scores_are_given_for_each_element(run):
    caffe.Net("net.prototxt", caffe.TEST).save("w")
    half = 'layer { name: "half" type: "Power" bottom: "y" top: "half" power_param { scale: 0.5 } loss_weight: 3 }'
    write("net.prototxt", NET + half)
    lines = run("test -model net.prototxt -weights w -iterations 2").splitlines()
    assert lines[lines.index("I Running for 2 iterations.") + 1 :] == [
        *(f"I Batch {batch}, {value}" for batch in (0, 1) for value in ("half = 0.5", "half = 0.5", "loss = 2")),
        "I Loss: 5",
        *["I half = 0.5 (* 3 = 1.5 loss)"] * 2,
        "I loss = 2 (* 1 = 2 loss)",
    ]


def test_times_add_up(run):
    log = run(TIME)

    def total(label):
        return sum(map(float, re.findall(rf"{label}: (\S+) ms\.", log)))

    assert "I Initial loss: 2\n" in log and "I         fc\tforward: " in log
    assert total("\tforward") == pytest.approx(total("Forward pass"), rel=1e-4)
    assert total("\tbackward") == pytest.approx(total("Backward pass"), rel=1e-4)
    assert total("ward pass") == pytest.approx(total("Forward-Backward"), rel=1e-4)
    assert [2 * total("Forward-Backward"), total("backward time")] == pytest.approx([total("Total Time")] * 2, rel=1e-4)
    assert total("Compiled net, forward and backward") > 0


def test_a_flag_of_another_command_gets_a_warning(run):
    assert run(f"{TRAIN} -iterations 7 -minloglevel 1") == "W -iterations has no effect on caffe train\n"


def test_the_log_in_files(run, monkeypatch):
    assert run(f"{TRAIN} -log_dir logs -noalsologtostderr -phase TEST -v 1") == ""
    assert losses(Path("logs/caffe.INFO").read_text()) == expected_losses(0, 4)
    assert len(Path("logs/caffe.WARNING").read_text().splitlines()) == 3 + 1
    monkeypatch.setenv("GLOG_log_dir", "other")
    assert "Querying" in run("device_query -logtostderr") and not Path("other").exists()
    assert "Querying" in run("device_query") and "Querying" in Path("other/caffe.INFO").read_text()


def test_a_flag_goes_before_the_environment_and_does_not_last(run, monkeypatch):
    monkeypatch.setenv("GLOG_minloglevel", "2")
    assert run("device_query -minloglevel 0") and not run("device_query")
    monkeypatch.setenv("GLOG_minloglevel", "loud")
    assert "GLOG_minloglevel is 'loud'" in run("device_query", 1)
    assert "no flag -x" in run("-x", 1)


def test_extract_features(run):
    caffe.Net("net.prototxt", caffe.TEST).save("w")
    run("w net.prototxt x,target x_db,target_db 3 lmdb", tool=extract_features.main)
    for name, values in ("x_db", [1, 1]), ("target_db", [3]):
        expected = caffe_pb2.Datum(channels=len(values), height=1, width=1, float_data=values)
        with lmdb.open(name, readonly=True) as database, database.begin() as transaction:
            records = {key: caffe_pb2.Datum.FromString(value) for key, value in transaction.cursor()}
        assert records == {b"000000000%d" % index: expected for index in range(6)}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("targt db 1 lmdb", "did you mean 'target'"),
        ("x,y db 1 lmdb", "one for each"),
        ("x,y db,./db 1 lmdb", "a different one"),
        ("x db 0 lmdb", "at least 1"),
        ("x db 1 lmdb GPU 0", "DEMITASSE_DEVICE"),
        ("x,y db,w 1 lmdb", "w "),
    ],
)
def test_extract_features_leaves_nothing_after_a_mistake(run, words, message):
    caffe.Net("net.prototxt", caffe.TEST).save("w")
    assert message in run(f"w net.prototxt {words} -minloglevel 2", 1, extract_features.main)
    assert sorted(os.listdir()) == ["net.prototxt", "solver.prototxt", "w"]


def test_upgrading_texts(run):
    write("old", 'layers { name: "fc" type: INNER_PRODUCT blobs_lr: 0.1 }')
    run("old old", tool=upgrade.net_text)
    assert (
        Path("old").read_text()
        == 'layer {\n  name: "fc"\n  type: "InnerProduct"\n  param {\n    lr_mult: 0.1\n  }\n}\n'
    )
    assert "already in latest" in run("old new", tool=upgrade.net_text)
    write("old", "solver_type: ADAGRAD")
    run("old new", tool=upgrade.solver_text)
    assert Path("new").read_text() == 'type: "AdaGrad"\n'


def test_upgrading_weights(run):
    text = 'layers { name: "fc" type: INNER_PRODUCT blobs { num: 1 channels: 1 height: 1 width: 2 data: [4, 5] } }'
    Path("old").write_bytes(text_format.Parse(text, caffe_pb2.NetParameter()).SerializeToString())
    run("old new", tool=upgrade.net_binary)
    assert caffe_pb2.NetParameter.FromString(Path("new").read_bytes()).layer[0].type == "InnerProduct"
    np.testing.assert_array_equal(caffe.Net("net.prototxt", caffe.TEST, weights="new").params["fc"][0].data, [[4, 5]])


@pytest.mark.parametrize("tool", [upgrade.net_text, upgrade.net_binary, upgrade.solver_text])
def test_a_file_that_cannot_be_upgraded(run, tool):
    write("old", "nonsense {")
    assert run("old new", 2, tool).startswith("E old")
    run("none new", 1, tool)
    assert not Path("new").exists()


def test_launchers_replace_only_launchers(run):
    Path("build").symlink_to(".build_release")
    assert "Wrote 20 launchers" in run("fill_build")
    Path("build/tools/caffe.bin").write_bytes(b"\x7fELF")
    log = run("fill_build .")
    assert "Wrote 19 launchers" in log and "W build/tools/caffe.bin is there" in log
    assert Path(".build_release/tools/caffe.bin").read_bytes() == b"\x7fELF"


def test_importing_a_checkouts_unbuilt_module_gives_ours(run):
    Path("python").mkdir()
    write("python/caffe/__init__.py", "from .pycaffe import Net\nfrom ._caffe import Layer\nfrom . import io\n")
    for name in "pycaffe", "io", "draw":
        write(f"python/caffe/{name}.py", "raise ImportError")
    assert "Wrote python/caffe/pycaffe/__init__.py" in run("fill_build")
    write(
        "python/script.py",
        """import importlib.machinery, sys, demitasse.caffe
sys.meta_path.insert(0, importlib.machinery.PathFinder)  # an editable install's finder would come before sys.path
before = list(sys.path)
import caffe.draw
print(caffe.Net is demitasse.caffe.Net, caffe.draw is demitasse.caffe.draw, sys.path == before)""",
    )
    assert subprocess.check_output([sys.executable, "python/script.py"], text=True) == "True True True\n"
    write("python/caffe/_caffe.so", "")
    assert "W python/caffe is built already" in run("fill_build")


def test_every_installed_tool_has_a_launcher():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    installed = dict(re.findall(r'(?m)^(\w+) = "demitasse\.caffe\.tools\.(\S+)"', project))
    assert {Path(place).name: entry_point for place, entry_point in launchers.TOOLS.items()} == installed


def test_a_launcher_is_the_tool_itself():
    """It has the tool's signals, needs no PATH, and is not misled by a checkout's unbuilt Python module."""
    Path("it's here").mkdir()
    assert main(["fill_build", "it's here"]) == 0
    add_python_layer("import caffe, os; print(os.getpid()); signal.raise_signal(signal.SIGINT)")
    Path("python").mkdir()
    for name in "python/caffe/__init__.py", "python/caffe/pycaffe.py", "numpy.py":
        write(name, "raise ImportError")
    os.rename("solver.prototxt", "a solver")
    line = ["it's here/build/tools/caffe", "train", "-solver", "a solver"]
    with subprocess.Popen(line, env={"PYTHONPATH": "python"}, stdout=subprocess.PIPE, text=True) as process:
        assert process.communicate(timeout=60)[0] == f"{process.pid}\n"
    assert process.returncode == 0 and snapshots() == [2]
