"""The commands and their flags."""

import math
import shutil
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import demitasse
from demitasse.backends import devices
from demitasse.cli import data_sets, opening, profiling
from demitasse.cli.terminal import say
from demitasse.cli.training import command as training
from demitasse.cli.training import starting
from demitasse.cli.training.sources import DATA_SETS
from demitasse.runner.enabling import launch
from demitasse.runs.folder import RunFolder
from demitasse.runs.nets import BUILT_IN

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(data_sets.app, name="data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print("demitasse", demitasse.__version__)
        raise typer.Exit


def _set_threads(count: int | None) -> None:
    if count is not None:
        demitasse.set_threads(count)


def _set_device(device: str | None) -> None:
    if device is not None:
        devices.choose(device)


def _positive(rate: float | None) -> float | None:
    if rate is not None and not 0 < rate < math.inf:
        raise typer.BadParameter(f"{rate} is not a number above 0.")
    return rate


def _share(scale: float | None) -> float | None:
    if scale is not None and not 0 <= scale <= 1:
        raise typer.BadParameter(f"{scale} is not a number from 0 to 1.")
    return scale


class _Order(str, Enum):
    BGR = "bgr"
    RGB = "rgb"


class _Kind(str, Enum):
    CLASSES = "classes"
    BOXES = "boxes"
    MASK = "mask"
    RAW = "raw"


Threads = Annotated[int | None, Option(metavar="N", help="Threads to use. Default: one for each core.")]
Device = Annotated[str | None, Option(metavar="cpu|cuda[:N]", help="Where to compute. Default: the CPU.")]


@app.callback()
def _demitasse(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train convolutional nets on pictures, and use them."""


@app.command()
def train(
    model: Annotated[str | None, Option(metavar="NAME", help=f"{', '.join(BUILT_IN)}, or FILE.py:FUNCTION.")] = None,
    data: Annotated[
        str | None,
        Option(metavar="NAME|PATH", help=f"{', '.join(DATA_SETS)}, a folder of class folders, or a list file."),
    ] = None,
    test_data: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Default: the data's test split, or else a held-out part.")
    ] = None,
    root: Annotated[
        str | None, Option(metavar="FOLDER", help="Where a list file's names start. Default: the list's folder.")
    ] = None,
    pretrained: Annotated[
        bool, Option("--pretrained", help="Fine-tune ImageNet weights, fetched from Hugging Face.")
    ] = False,
    weights: Annotated[
        str | None, Option(metavar="FOLDER", help="As --pretrained, but from the model.safetensors in this folder.")
    ] = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the run is kept.")] = Path("run"),
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over the data. Default: 10.")] = None,
    rate: Annotated[
        float | None, Option(callback=_positive, metavar="R", help="AdamW's highest learning rate. Default: fitted.")
    ] = None,
    batch: Annotated[int | None, Option(min=1, metavar="N", help="Pictures a step and rank. Default: fitted.")] = None,
    size: Annotated[
        int | None, Option(min=1, max=4096, metavar="N", help="A picture's side in pixels. Default: the model's own.")
    ] = None,
    flip: Annotated[
        bool | None,
        Option("--flip/--no-flip", help="Mirror training pictures. Default: only in named sets other than mnist."),
    ] = None,
    dropout: Annotated[
        float | None,
        Option(
            callback=_share,
            metavar="SCALE",
            help="Scales the model's dropout rates. Default: 1, but less in vgg's short runs.",
        ),
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="Fixes every random choice. Default: 0.")] = None,
    threads: Threads = None,
    device: Device = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, with its options.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
) -> None:
    """Train a model to classify pictures.

    For example: demitasse train --model lenet --data sample
    """
    demitasse.ranks.count()  # joining them now makes one message of a mistake that all have
    if resume and overwrite:
        raise typer.BadParameter("--resume keeps the run and --overwrite replaces it; give only one.")
    _set_threads(threads)
    _set_device(device)
    request = starting.Request(
        model, data, test_data, root, epochs, rate, batch, size, flip, dropout, seed, pretrained or None, weights
    )
    folder = RunFolder(out.expanduser())
    job = starting.resumed(request, folder) if resume else starting.fresh(request, folder, overwrite)
    raise typer.Exit(training.train(job))


@app.command()
def predict(
    model: opening.Model,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Pictures, .npy or .npz arrays, or folders.")],
    weights: opening.Weights = None,
    layers: opening.Layers = None,
    net: opening.Net = None,
    input_shape: opening.InputShape = None,
    align_crops: opening.AlignCrops = False,
    training_net: Annotated[
        Path | None, Option(metavar="FILE", help="A prototxt whose transform_param gives the preprocessing.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="N|WxH|picture", help="Of the net's input. Default: as declared.")
    ] = None,
    resize: Annotated[
        str | None, Option(metavar="N|WxH", help="Resize the short side, or both, and keep the middle --size.")
    ] = None,
    order: Annotated[_Order | None, Option(case_sensitive=False, help="Default: bgr, but rgb for Fluid.")] = None,
    white: Annotated[
        float | None, Option("--range", callback=_positive, metavar="MAX", help="A white pixel. Default: 255.")
    ] = None,
    mean: Annotated[
        str | None, Option(metavar="A,B,C|FILE", help="Subtracted from the pixels, in the net's channel order.")
    ] = None,
    scale: Annotated[str | None, Option(metavar="S", help="Then multiplies them, as in 1/255.")] = None,
    std: Annotated[str | None, Option(metavar="A,B,C", help="Then divides them.")] = None,
    output: Annotated[
        list[str] | None, Option(metavar="NAME", help="Report this layer or blob. It may be repeated.")
    ] = None,
    kind: Annotated[_Kind | None, Option("--as", help="What the output is. Default: as the last layers say.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="The classes' names, one on each line.")] = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Classes to show for each picture.")] = 3,
    threshold: Annotated[float, Option(callback=_share, metavar="SCORE", help="The least for a box.")] = 0.5,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each input.")] = False,
    draw: Annotated[Path | None, Option(metavar="FILE|FOLDER", help="Draw the answers on the pictures.")] = None,
    save: Annotated[Path | None, Option(metavar="FILE|FOLDER", help="Keep the raw outputs, as .npz or .npy.")] = None,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Run a model on pictures or arrays, and report classes, boxes, a mask or the raw outputs.

    For example: demitasse predict run photo.jpg

    Or: demitasse predict ssd.prototxt --weights ssd.caffemodel --mean 127.5 --scale 1/127.5 photo.jpg --draw out.png
    """
    from demitasse.cli.prediction import command, feeding, settings

    _set_threads(threads)
    _set_device(device)
    stated = settings.from_flags(size, resize, order, white, mean, scale, std)
    opened = opening.opened(model, weights, layers, net, input_shape, align_crops=align_crops)
    opened = opened.cut(*output) if output else opened
    training_net, labels, draw, save = (path and path.expanduser() for path in (training_net, labels, draw, save))
    wishes = command.Wishes(kind.value if kind else None, labels, top, threshold, as_json, draw, save)
    raise typer.Exit(command.predict(opened, inputs, feeding.Feeder(opened, stated, training_net), wishes))


@app.command()
def inspect(
    model: Annotated[str, Argument(metavar="MODEL", help="Any model that `predict` takes, or a weights file alone.")],
    weights: opening.Weights = None,
    layers: opening.Layers = None,
    net: opening.Net = None,
    input_shape: opening.InputShape = None,
    draw: Annotated[Path | None, Option(metavar="FILE", help="Draw the layers: .dot, or .svg, .png, .pdf.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Show a model's layers, shapes and costs, what is unsupported, and how its weights fit.

    For example: demitasse inspect deploy.prototxt --weights net.caffemodel
    """
    from demitasse.cli.inspection import command

    raise typer.Exit(command.inspect(model, weights, layers, net, input_shape, draw, as_json))


@app.command()
def export(
    model: opening.Model,
    out: Annotated[Path, Option("-o", "--out", metavar="FILE", help="NAME.onnx, or NAME.safetensors for the weights.")],
    weights: opening.Weights = None,
    layers: opening.Layers = None,
    net: opening.Net = None,
    input_shape: opening.InputShape = None,
    align_crops: opening.AlignCrops = False,
    output: Annotated[
        list[str] | None, Option(metavar="NAME", help="End at this layer or blob. It may be repeated.")
    ] = None,
    free_batch: Annotated[bool, Option("--free-batch", help="Let the file take any batch size.")] = False,
    cut_unsupported: Annotated[
        bool, Option("--cut-unsupported", help="End before the layers that ONNX cannot express.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Write a model as ONNX, checked in ONNX Runtime, or its weights as safetensors.

    For example: demitasse export net.prototxt --weights net.caffemodel -o net.onnx
    """
    from demitasse.cli import exporting

    _set_threads(threads)
    out = out.expanduser()
    is_onnx = exporting.wants_onnx(out, free_batch or cut_unsupported)
    if not (is_onnx or weights or net or output) and exporting.converted_alone(model, out):
        return
    opened = opening.opened(model, weights, layers, net, input_shape, align_crops=align_crops)
    opened = opened.cut(*output) if output else opened
    if is_onnx:
        exporting.write_onnx(opened, out, free_batch, cut_unsupported)
    else:
        exporting.write_weights(opened, out)


@app.command()
def profile(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL", help=f"{', '.join(BUILT_IN)}, FILE.py:FUNCTION, or a Caffe net (with --train, its solver)."
        ),
    ],
    train: Annotated[bool, Option("--train", help="Time a training step instead of a prediction.")] = False,
    batch: Annotated[int | None, Option(min=1, metavar="N", help="Default: 1, or 32 with --train.")] = None,
    channels: Annotated[int | None, Option(min=1, metavar="N", help="Of a picture. Default: 3.")] = None,
    size: Annotated[
        int | None, Option(min=1, max=4096, metavar="N", help="A picture's side. Default: the model's own, or 224.")
    ] = None,
    classes: Annotated[int | None, Option(min=1, metavar="N", help="Default: 10.")] = None,
    steps: Annotated[int, Option(min=1, metavar="N", help="How many to time.")] = 10,
    trace: Annotated[Path | None, Option(metavar="FILE", help="Also write a Chrome trace.")] = None,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Show where a model's time goes, kernel by kernel.

    For example: demitasse profile resnet32 --train
    """
    _set_threads(threads)
    _set_device(device)
    profiling.report(model, train, profiling.Sizes(batch, channels, size, classes), steps, trace)


@app.command()
def explain(
    name: Annotated[
        list[str],
        Argument(metavar="NAME", help="A function, class, Caffe layer type or field, solver field or command."),
    ],
) -> None:
    """Show the reference's entry for a name: its signature, formula, shapes and an example.

    For example: demitasse explain Momentum

    Or: demitasse explain fluid.layers.fc
    """
    from demitasse import reference

    width = min(max(shutil.get_terminal_size().columns, 40), 120)
    for line in reference.explain(" ".join(name), app, width).splitlines():
        say(line)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    script: Annotated[str, Argument(metavar="SCRIPT", help="A Python program for Caffe or PaddlePaddle.")],
    arguments: Annotated[list[str] | None, Argument(metavar="ARGS", help="These go to the script.")] = None,
    py2: Annotated[bool, Option("--py2", help="Read the script and its own modules as Python 2.")] = False,
    device: Annotated[
        str | None, Option(metavar="cpu|cuda[:N]", help="Run there, whatever the script asks for.")
    ] = None,
    is_module: Annotated[bool, Option("-m", help="SCRIPT is the name of a module, as for `python -m`.")] = False,
) -> None:
    """Run an old program as it is.

    For example: demitasse run --py2 train.py
    """
    launch(script, arguments or [], py2=py2, device=device, is_module=is_module)


@app.command()
def doctor() -> None:
    """Show versions, kernels, threads, the GPU, extras and the data folder."""
    from demitasse.cli.doctor import report

    report()
