"""Each part gives rows of the table. Whatever is timed runs alone."""

import itertools
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

from cifar import as_arrays
from machine import ROOT

_ON_GPU = {"DEMITASSE_DEVICE": "cuda"}
_EXACT = _ON_GPU | {"DEMITASSE_PRECISION": "fp32", "DEMITASSE_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
_PYTEST = "-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider"
_PEERS_MODES = {"eager", "channels_last", "compile", "graph", "compile_graph"}
_OP_CASES = "tests/ops/test_cases.py", "-k", "float32_agrees"
_FIRST_STEP = "import sys; sys.path.insert(0, 'benchmarks'); import workloads; workloads.native_step({!r})[0]()"


def _suite(machine, name, arguments, settings):
    outcome = machine.python(name, *arguments, **settings)
    found = outcome.last(r"\d+ (passed|failed)"), outcome.status != 0 and outcome.problem
    return machine.row(name, "all pass", "; ".join(filter(None, found)), outcome.status == 0)


def _side_by_side(machine, suites):
    with ThreadPoolExecutor(1 if machine.rehearses else len(suites)) as pool:
        for future in as_completed([pool.submit(_suite, machine, *suite) for suite in suites]):
            yield future.result()


def first(machine):
    """The quickest way to meet every library. Each file has its own process, which an error on the card spoils."""
    files = sorted(ROOT.glob("tests/gpu/on_card/test_*.py"))
    yield from _side_by_side(machine, [(f"the back end's {path.name}", [*_PYTEST, path], {}) for path in files])


def tests(machine):
    """DEMITASSE_DEVICE keeps even the cases that ask for the CPU on the card."""
    workers = ["-p", "xdist.plugin", "--numprocesses", "0" if machine.rehearses else "6"]
    suites = [("op tests, fp32", [*_PYTEST, *workers, "--maxfail=100", "tests/ops"], _EXACT)]
    # v2 starts a process for each case, so its groups run side by side.
    groups = [f"{path.stem}/" for path in sorted(ROOT.glob("tests/paddle_v2/conformance/cases/*.py"))]
    for name, folder, *group in (
        ("Caffe", "caffe_front_end"),
        ("Fluid", "fluid"),
        *(("v2", "paddle_v2", x) for x in groups),
    ):
        script = "-m", "demitasse", "run", f"tests/{folder}/conformance/run.py", "--gpu", *group
        suites.append((f"{' '.join([name, *group])} conformance, --gpu, fp32", script, _EXACT))
    yield from _side_by_side(machine, suites)


def sanitizer(machine):
    """It watches only our kernels, whose names begin alike."""
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")

    def check(tool, cases, arguments, settings):
        name = f"compute-sanitizer's {tool}, {cases}"
        if program is None:
            return machine.figure(name, "0 errors", "compute-sanitizer is not installed", False)
        options = f"--tool={tool}", "--kernel-name", "kns=demitasse_", "--error-exitcode=1"
        options += ("--report-api-errors=no",) * (tool == "memcheck")  # CuPy's pool and cuDNN's search try and fail
        outcome = machine.run(name, program, *options, sys.executable, *_PYTEST, *arguments, **settings)
        summary = outcome.last("SUMMARY")
        found = "; ".join(line.strip("= ") for line in (summary, outcome.last(r"\d+ passed")) if line)
        return machine.figure(name, "0 errors", found or outcome.problem, outcome.status == 0 and bool(summary))

    cases = ("op cases", _OP_CASES, _EXACT), ("large shapes", ["tests/gpu/on_card/test_kernels.py"], {})
    checks = [(tool, *each) for tool in ("memcheck", "racecheck", "synccheck") for each in cases]
    with ThreadPoolExecutor(len(checks)) as pool:
        yield from pool.map(lambda each: check(*each), checks)


def _races(machine, races, least, goal):
    """All of ours come first, since PyTorch's modes take most of the time. They are skipped where ours has failed."""
    needs, started = f"{least}x; the goal is {goal}x", []
    for workload, precision in races:
        name, where = f"{workload}, {precision}", ["--device=cuda", f"--precision={precision}", "--mode=best"]
        if machine.rehearses:
            name, workload, where = f"{name} (as lenet)", "lenet", ["--mode=eager"]
        common, settings = (workload, "--threads=8", "--seconds=1"), _ON_GPU | {"DEMITASSE_PRECISION": precision}
        ours = machine.python(f"ours {name}", "benchmarks/ours.py", *common, "--native", **settings)
        if ours.report:
            print(f"ours {name}: {ours.report['median_ms']} ms", flush=True)
            started.append((name, ours.report["median_ms"], [*common, *where]))
        else:
            yield machine.row(name, needs, ours.problem, False)
    for name, own, options in started:
        peer = machine.python(f"peer {name}", "benchmarks/peer_torch.py", *options)
        if not peer.report:
            yield machine.row(name, needs, f"{own} ms; PyTorch: {peer.problem}", False)
            continue
        best = peer.report["median_ms"]
        found = f"{best / own:.2f}x: {own} ms against {best} ms ({peer.report['mode']})"
        if missing := _PEERS_MODES - set(peer.report.get("median_ms_by_mode", ())):
            found += f", but without {', '.join(sorted(missing))}"
        yield machine.figure(name, needs, found, best / own >= least and not missing)


def training(machine):
    yield from _races(machine, itertools.product(["vgg", "resnet32"], ["tf32", "bf16"]), 1.1, 2)


def small(machine):
    cache, program = machine.folder / "first-step", _FIRST_STEP.format("lenet" if machine.rehearses else "vgg")
    shutil.rmtree(cache, ignore_errors=True)
    for kind, needs in ("empty", ""), ("warm", "4 s"):
        name = f"a whole process with vgg's first step, {kind} cache"
        outcome = machine.python(name, "-c", program, **_ON_GPU, DEMITASSE_CACHE=str(cache))
        if outcome.status != 0:
            yield machine.row(name, needs, outcome.problem, False)
        else:
            yield machine.figure(name, needs, f"{outcome.seconds:.1f} s", outcome.seconds <= 4 if needs else None)
    yield from _races(machine, itertools.product(["lenet", "resnet50", "mobilenet"], ["tf32"]), 1, 1.5)


def cifar(machine):
    if (found := as_arrays(machine.kit, machine.folder, 4 if machine.rehearses else None)) is None:
        yield machine.row("CIFAR-10", "an archive", f"there is no cifar*.tar.* in {machine.kit}", False)
        return
    file, source = found
    shortened = ["--epochs=1", "--batch=2"] * machine.rehearses
    for model, precision in ("resnet9", "bf16"), ("vgg", "tf32"), ("vgg", "bf16"):
        name, needs = f"{model} on {source}, {precision}", "within a point" * (model == "vgg")
        options = f"--model={model}", f"--precision={precision}", f"--data={file}", *shortened
        ours = machine.python(f"ours {name}", "examples/gpu/train.py", *options)
        if not ours.report:
            yield machine.row(name, needs, ours.problem, False)
            continue
        text = "{accuracy}% in {training_s} s, or {with_start_up_s} s with start-up"
        options += ("--device=cpu",) * machine.rehearses
        peer = machine.python(f"peer {name}", "examples/gpu/train_in_pytorch.py", *options)
        if not peer.report:
            yield machine.row(name, needs, f"{text.format(**ours.report)}; PyTorch: {peer.problem}", False)
            continue
        is_near = abs(ours.report["accuracy"] - peer.report["accuracy"]) <= 1
        found = f"{text.format(**ours.report)}; PyTorch {text.format(**peer.report)}"
        yield machine.figure(name, needs, found, is_near if needs else None)


def cpu(machine):
    """PyTorch runs with its channels last, since torch.compile would take most of the part's time."""
    counts = (1, 2) if machine.rehearses else (1, 2, 4, 8, 16)
    for workload in ["lenet"] if machine.rehearses else ["vgg", "resnet32", "lenet", "resnet50", "mobilenet"]:
        cells = []
        for threads in counts:
            common, name = (workload, f"--threads={threads}", "--seconds=1"), f"{workload} on {threads} threads"
            ours = machine.python(f"ours {name}", "benchmarks/ours.py", *common)
            peer = machine.python(f"peer {name}", "benchmarks/peer_torch.py", *common, "--mode=channels_last")
            cells.append(" / ".join(f"{x.report['median_ms']:.1f}" if x.report else "none" for x in (ours, peer)))
        name = f"{workload}, ms of ours / PyTorch's channels_last on {', '.join(map(str, counts))} threads"
        found = ", ".join(cells)
        yield machine.row(name, "", found, False if "none" in found else None)


PARTS = {part.__name__: part for part in (first, tests, training, small, sanitizer, cifar, cpu)}
