"""The commands and their flags."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import demitasse
from demitasse.cli import data_sets, predicting, profiling, starting, training
from demitasse.cli.nets import BUILT_IN
from demitasse.cli.run_folder import RunFolder
from demitasse.cli.sources import DATA_SETS
from demitasse.runner.enabling import launch

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(data_sets.app, name="data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print("demitasse", demitasse.__version__)
        raise typer.Exit


def _set_threads(count: int | None) -> None:
    if count is not None:
        demitasse.set_threads(count)


def _positive(rate: float | None) -> float | None:
    if rate is not None and not 0 < rate < math.inf:
        raise typer.BadParameter(f"{rate} is not a number above 0.")
    return rate


def _share(scale: float | None) -> float | None:
    if scale is not None and not 0 <= scale <= 1:
        raise typer.BadParameter(f"{scale} is not a number from 0 to 1.")
    return scale


Threads = Annotated[int | None, Option(metavar="N", help="Threads to use. Default: one for each core.")]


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
    batch: Annotated[int | None, Option(min=1, metavar="N", help="Pictures in a step. Default: fitted.")] = None,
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
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, with its options.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
) -> None:
    """Train a model to classify pictures.

    For example: demitasse train --model lenet --data sample
    """
    if resume and overwrite:
        raise typer.BadParameter("--resume keeps the run and --overwrite replaces it; give only one.")
    _set_threads(threads)
    request = starting.Request(
        model, data, test_data, root, epochs, rate, batch, size, flip, dropout, seed, pretrained or None, weights
    )
    folder = RunFolder(out.expanduser())
    job = starting.resumed(request, folder) if resume else starting.fresh(request, folder, overwrite)
    raise typer.Exit(training.train(job))


@app.command()
def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `demitasse train` wrote.")],
    pictures: Annotated[list[str], Argument(metavar="PICTURE...", help="Picture files.")],
    top: Annotated[int, Option(min=1, metavar="N", help="Classes to show for each picture.")] = 3,
    threads: Threads = None,
) -> None:
    """Name the likeliest classes of pictures.

    For example: demitasse predict run photo.jpg
    """
    _set_threads(threads)
    raise typer.Exit(predicting.predict(RunFolder(run.expanduser()), pictures, top))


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
) -> None:
    """Show where a model's time goes, kernel by kernel.

    For example: demitasse profile resnet32 --train
    """
    _set_threads(threads)
    profiling.report(model, train, profiling.Sizes(batch, channels, size, classes), steps, trace)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    script: Annotated[str, Argument(metavar="SCRIPT", help="A Python program for Caffe or PaddlePaddle.")],
    arguments: Annotated[list[str] | None, Argument(metavar="ARGS", help="These go to the script.")] = None,
    py2: Annotated[bool, Option("--py2", help="Read the script and its own modules as Python 2.")] = False,
    device: Annotated[str | None, Option(metavar="cpu", help="Send requests for a GPU to the CPU.")] = None,
) -> None:
    """Run an old program as it is.

    For example: demitasse run --py2 train.py
    """
    launch(script, arguments or [], py2=py2, device=device)
