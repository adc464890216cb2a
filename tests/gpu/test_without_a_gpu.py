"""All that can be checked of the CUDA back end without a card. What needs the stand-in runs in a process of its own."""

import ctypes
import importlib.metadata
import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import demitasse as dm
from demitasse.backends.cuda import tasks
from demitasse.ranks import launch

HERE = Path(__file__).parent
PYTEST = sys.executable, "-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider"
has_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="the stand-in needs g++ on Linux"
)


def run(*command, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DEMITASSE_")} | settings
    done = subprocess.run(command, cwd=HERE.parents[1], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Its environment. The cache comes to hold the source of every kernel that has run."""
    return {"PYTHONPATH": str(HERE / "stand_in"), "DEMITASSE_CACHE": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture(scope="module")
def op_cases(stand_in):
    settings = {"DEMITASSE_DEVICE": "cuda", "DEMITASSE_PRECISION": "fp32"}
    return run(*PYTEST, "tests/ops/test_cases.py", "-k", "float32_agrees", **stand_in, **settings)


@pytest.fixture(scope="module")
def own_tests(stand_in):
    return run(*PYTEST, "tests/gpu/on_card", **stand_in)


@has_compiler
def test_every_op_and_the_back_ends_own_tests_pass_on_the_stand_in(op_cases, own_tests):
    for output in op_cases, own_tests:
        assert re.search(r"\d\d passed", output) and "skipped" not in output


@has_compiler
@pytest.mark.skipif(launch.mpiexec() is None, reason="the extra `mpi` is not installed")
def test_two_ranks_on_the_stand_in(stand_in):
    assert run(*launch.command([str(HERE / "two_ranks.py")], [{}, {}]), **stand_in).count("agrees") == 2


@pytest.fixture
def nvrtc():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("NVRTC is not installed")
    paths = {file.name: str(file.locate()) for file in files}
    for name in filter(re.compile(r"libnvrtc-builtins\.so").match, paths):
        ctypes.CDLL(paths[name])
    return ctypes.CDLL(paths["libnvrtc.so.13"])


@has_compiler
def test_nvrtc_compiles_every_kernel_that_those_have_generated(nvrtc, stand_in, op_cases, own_tests):
    """As one program and without optimising, which saves most of the time."""
    entries = [path.read_bytes()[32:].decode() for path in Path(stand_in["DEMITASSE_CACHE"], "cuda").iterdir()]
    kernels = [entry.removeprefix(tasks.PRELUDE) for entry in entries if entry.startswith(tasks.PRELUDE)]
    assert len(kernels) > 300
    spaces = (f"namespace n{n} {{ {text.replace('demitasse_', f'k{n}_')} }}" for n, text in enumerate(kernels))
    options = [option.encode() for option in (*tasks.OPTIONS, "--gpu-architecture=sm_90", "--Ofast-compile=max", "-w")]
    program, log = ctypes.c_void_p(), ctypes.c_size_t()
    source = (tasks.PRELUDE + "\n".join(spaces)).encode()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"all.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(log))
    nvrtc.nvrtcGetProgramLog(program, text := ctypes.create_string_buffer(log.value))
    assert status == 0, text.value.decode()


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="the extra `cuda` is not installed")
def test_the_real_libraries_take_our_calls_as_far_as_they_can_without_a_card():
    assert "agree" in run(sys.executable, HERE / "real_libraries.py", CUDA_VISIBLE_DEVICES="")


def test_the_recipe_crops_as_from_a_picture_with_reflected_edges(monkeypatch):
    monkeypatch.syspath_prepend(HERE.parents[1] / "examples" / "gpu")
    crops = runpy.run_path(str(HERE.parents[1] / "examples" / "gpu" / "train.py"))["crops"]
    pictures = np.random.default_rng(0).random((3, 32, 32, 3), np.float32)
    padded = np.pad(pictures, [(0, 0), (4, 4), (4, 4), (0, 0)], "reflect")
    found = crops(pictures.reshape(-1, 3), *map(dm.tensor, np.int32([[2, 0], [1, 8], [7, 9 + 2]])))
    np.testing.assert_array_equal(found, [padded[2, 1:33, 7:39], padded[0, 8:40, 2:34][:, ::-1]])


ASKS = """
import sys, demitasse as dm
{}
try:
    dm.set_device("cuda")
except dm.ArgumentError as error:
    print(error, dm.get_device(), dm.ops.exp(0.0).item())
"""


@pytest.mark.parametrize(
    ("before", "card", "cause"),
    [
        ("sys.modules['cupy'] = None", {}, r'extra `cuda` is missing \(.*cupy.*\): pip install "demitasse\[cuda\]"'),
        pytest.param("sys.modules['cudnn'] = None", {}, r"extra `cuda` is missing \(.*cudnn", marks=has_compiler),
        ("", {"STAND_IN_CARDS": "0"}, r"CUDA finds no GPU .*cudaErrorNoDevice"),
        ("", {"STAND_IN_CAPABILITY": "6.1"}, r"card 0, the stand-in, has the compute capability 6.1, .* needs 7.5"),
    ],
    ids=["cupy", "cudnn", "card", "old card"],
)
def test_one_message_names_what_is_missing(before, card, cause, stand_in):
    output = run(sys.executable, "-c", ASKS.format(before), **stand_in, **card)
    assert re.fullmatch(f"a GPU was asked for, but .*{cause}.*DEMITASSE_DEVICE=cpu.* cpu 1.0\n", output)


@has_compiler
def test_a_card_without_tf32_and_bf16_computes_in_fp32_or_says_so(stand_in):
    program = """import demitasse as dm
dm.set_device("cuda")
x = dm.tensor([[1 + 2**-20]])
print(dm.ops.matmul(x, [[1.0]]).item() == 1 + 2**-20)
dm.set_precision("bf16")
try:
    x @ x
except dm.ArgumentError as error:
    print(error)"""
    output = run(sys.executable, "-c", program, **stand_in, STAND_IN_CAPABILITY="7.5")
    assert re.fullmatch(r"True\n.*bf16 needs .* 8.0, but the stand-in has 7.5.*\n", output)


@has_compiler
def test_counting_the_cards_is_enough_to_bar_a_forked_child(stand_in):
    """A child that counted none would run Fluid's programs on the CPU without a word."""
    program = """import os, demitasse as dm
dm.backends.devices.gpu_count()
if os.fork() == 0:
    try:
        dm.backends.devices.gpu_count()
    except dm.ArgumentError as error:
        print(error)
else:
    os.wait()"""
    assert "'spawn'" in run(sys.executable, "-c", program, **stand_in)


def test_the_cpu_never_imports_cupy(stand_in, tmp_path):
    program = """import os, sys, front_ends
os.chdir(sys.argv[1])
for kind in front_ends.Native, front_ends.Caffe, front_ends.V2, front_ends.Fluid:
    kind()
print([name for name in sys.modules if "cupy" in name or "backends.cuda" in name])"""
    path = f"{stand_in['PYTHONPATH']}{os.pathsep}{HERE.parent}"
    assert run(sys.executable, "-c", program, tmp_path, PYTHONPATH=path) == "[]\n"


@pytest.mark.parametrize(
    ("setter", "given"), [(dm.set_device, "gpu"), (dm.set_precision, "fp16"), (dm.set_deterministic, "yes")]
)
def test_a_wrong_setting_is_refused(setter, given):
    with pytest.raises(dm.ArgumentError, match=f"{given}', but needs"):
        setter(given)
