"""The zoo's nets as ONNX: whether each export agrees with `import caffe`, and which runs a classifier faster.

A net without trained weights gets the seeded ones of the zoo's runner. The race is on one picture, against ONNX Runtime
with all its optimisations. A speed is its time over ours, so above 1 we are faster. We run each net in two ways:
through `import caffe`, and as the compiled Module of `open_model`.
"""

import argparse
import importlib.util
import json
import os
import statistics
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from turns import alternate, ratio

ZOO = Path(__file__).resolve().parents[2] / "shared" / "conformance" / "zoo"
CLASSIFIERS = [
    "alexnet", "densenet121", "googlenet", "inception_v3", "lenet", "mobilenet_v1", "mobilenet_v2", "open_nsfw",
    "resnet50", "se_resnet50", "squeezenet_v1_1", "vgg16", "xception_depthwise",
]  # fmt: skip
TOLERANCE = 1e-3


def caffe_net(zoo, case):
    """With its weights and inputs, as the zoo's own runner makes it."""
    os.environ.setdefault("GLOG_minloglevel", "2")
    import caffe
    import demitasse as dm

    warnings.simplefilter("ignore", dm.DemitasseWarning)  # such as that of HED's crops
    sys.dont_write_bytecode = True  # the zoo's folder is not ours
    spec = importlib.util.spec_from_file_location("zoo_runner", zoo / "run.py")
    runner = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(runner)
    net, _ = runner.load(caffe, str(zoo), case)
    expected = json.loads((zoo / "expected" / f"{case['name']}.json").read_text(encoding="utf-8"))
    for layer, recipe in expected.get("fill", {}).items():
        runner.fill(layer, net.params[layer], recipe)
    return net, {name: net.blobs[name].data.copy() for name in case["inputs"]}


def session_of(path, threads):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def opened(zoo, case, net, inputs):
    import demitasse as dm
    from demitasse.nn.weights import weights_of

    weights, shapes = zoo / case["weights"] if "weights" in case else None, {k: x.shape for k, x in inputs.items()}
    model = dm.open_model(zoo / case["prototxt"], weights, input_shape=shapes, untrained=not weights)
    if not weights:
        for name, variable in weights_of(model).items():
            layer, _, place = name.rpartition(".")
            variable.assign(net.params[layer][int(place)].data)
    return model


def check(zoo, case, folder, threads, free_batch):
    """Export it as the command would. Return the export, and its largest difference from Caffe's blobs."""
    import demitasse as dm
    from demitasse.exporting.checking import difference

    net, inputs = caffe_net(zoo, case)
    model = opened(zoo, case, net, inputs)
    export = dm.export_onnx(model, inputs, folder / "net.onnx", free_batch=free_batch, cut_unsupported=True)
    del model
    np.savez(folder / "inputs.npz", **inputs)
    net.forward()
    results = session_of(folder / "net.onnx", threads).run(None, {name: inputs[name] for name in export.inputs})
    return export, max(difference(y, net.blobs[name].data) for name, y in zip(export.outputs, results, strict=True))


def caffe_step(zoo, case, threads):
    import demitasse as dm

    dm.set_threads(threads)
    net, inputs = caffe_net(zoo, case)
    return lambda: net.forward(**inputs)


def opened_step(zoo, case, threads):
    import demitasse as dm

    dm.set_threads(threads)
    net, inputs = caffe_net(zoo, case)
    model, (pictures,) = dm.compile(opened(zoo, case, net, inputs)), inputs.values()
    return lambda: model(pictures).numpy()


def their_step(folder, threads):
    session = session_of(folder / "net.onnx", threads)
    with np.load(folder / "inputs.npz") as file:
        inputs = dict(file)
    return lambda: session.run(None, inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nets", nargs="*", help="names of nets, after the zoo's folder if that is given. Default: all")
    parser.add_argument("--zoo", type=Path, default=ZOO, help="default: ../shared/conformance/zoo")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11, help="turns of each side; 0 only checks the exports")
    parser.add_argument("--seconds", type=float, default=0.2, help="of each turn")
    parser.add_argument("--classifiers", action="store_true", help="leave out the nets that do not race")
    parser.add_argument("--free-batch", action="store_true", help="export with a free batch size")
    args = parser.parse_args()
    if args.nets and (os.sep in args.nets[0] or Path(args.nets[0], "manifest.json").is_file()):
        args.zoo = Path(args.nets.pop(0))
    zoo = args.zoo.resolve()
    if not (zoo / "manifest.json").is_file():
        print(f"There is no zoo in {zoo}, so nothing was measured.")
        return 0
    manifest = json.loads((zoo / "manifest.json").read_text(encoding="utf-8"))
    cases = {case["name"].rpartition("/")[2]: case for case in manifest["cases"] if "solver" not in case}
    if unknown := set(args.nets) - set(cases):
        parser.error(f"the zoo has no {', '.join(sorted(unknown))}; it has {', '.join(cases)}")
    if args.rounds == 1:
        parser.error("quartiles need at least 2 rounds")

    import demitasse as dm

    dm.set_threads(args.threads)
    print("| Net | Difference | Ends before | ONNX Runtime, ms | `import caffe` | `open_model` |")
    print("| --- " * 6 + "|")
    speeds, failed = {"import caffe": {}, "open_model": {}}, []
    for name in args.nets or [name for name in cases if name in CLASSIFIERS or not args.classifiers]:
        with tempfile.TemporaryDirectory() as scratch:
            folder, cells = Path(scratch), [""] * 3
            try:
                export, error = check(zoo, cases[name], folder, args.threads, args.free_batch)
            except dm.DemitasseError as refusal:
                failed.append(name)
                print(f"| {name} | {' '.join(str(refusal).split())} | | | | |", flush=True)
                continue
            if not error <= TOLERANCE:
                failed.append(name)
            elif name in CLASSIFIERS and args.rounds:
                recipes = [(step, zoo, cases[name], args.threads) for step in (caffe_step, opened_step)]
                *ours, theirs = alternate([*recipes, (their_step, folder, args.threads)], args.rounds, args.seconds)
                for found, side in zip(speeds.values(), ours, strict=True):
                    found[name] = statistics.median(b / a for a, b in zip(side.times, theirs.times, strict=True))
                cells = [f"{theirs.ms:.2f}", *(ratio(theirs.times, side.times) for side in ours)]
        print("|", " | ".join([name, f"{error:.0e}", ", ".join(export.cut), *cells]), "|", flush=True)
    for way, found in speeds.items():
        if found:
            mean, worst = statistics.geometric_mean(found.values()), min(found, key=found.get)
            print(
                f"\n{way}: a geometric mean of {mean:.2f}x over {len(found)}. Lowest: {found[worst]:.2f}x, on {worst}."
            )
    if failed:
        print(f"\nNot exported to {TOLERANCE:g}: {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
