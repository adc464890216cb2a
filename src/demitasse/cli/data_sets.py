"""`demitasse data`: listing, fetching and locating the data sets."""

from importlib import import_module
from typing import Annotated

import typer
from typer import Argument

from demitasse.cli.terminal import say, tell
from demitasse.data import datasets, downloads
from demitasse.data.downloads import DataFile

CONTENTS = {
    "mnist": "handwritten digits",
    "fashion-mnist": "pictures of clothes",
    "cifar10": "small photographs of 10 classes",
    "cifar100": "small photographs of 100 classes",
    "flowers": "photographs of 102 kinds of flower",
    "uci_housing": "house prices",
    "imikolov": "sentences of the Penn Treebank",
    "imdb": "film reviews",
    "movielens": "ratings of films",
    "conll05": "semantic roles",
    "wmt14": "French and English sentences",
    "wmt16": "English and German captions",
}

app = typer.Typer(rich_markup_mode=None)


def _files(name: str) -> list[DataFile]:
    if name in ("cifar10", "cifar100"):
        return [datasets.data_file("cifar", f"cifar-{name.removeprefix('cifar')}-python.tar.gz")]
    if name in datasets.CHECKSUMS:  # with "cifar", which is Paddle's name for both
        return [datasets.data_file(name, file) for file in datasets.CHECKSUMS[name]]
    if name not in CONTENTS:
        raise typer.BadParameter(f"there is no data set {name!r}; the names are {', '.join(CONTENTS)}.")
    files: list[DataFile] = import_module(f"demitasse.paddle.dataset.{name}")._data_files()
    return files


@app.callback(invoke_without_command=True)
def _data(context: typer.Context) -> None:
    """List, fetch and locate data sets. DEMITASSE_DATA chooses their folder."""
    if context.invoked_subcommand is None:
        list_all()


@app.command("list")
def list_all() -> None:
    """Show each data set, and whether it is on this machine."""
    for name, contents in CONTENTS.items():
        found = [file.find() is not None for file in _files(name)]
        state = "present" if all(found) else f"{sum(found)} of {len(found)} files" if any(found) else "absent"
        say(f"{name:15}{state:14}{contents}")
    say(f"Downloads go to {downloads.get_data_home()}")


@app.command()
def fetch(
    names: Annotated[list[str], Argument(metavar="NAME...", help="As `demitasse data list` shows them.")],
) -> None:
    """Download the files that are not there yet, and print the path of each."""
    for path in downloads.fetch(dict.fromkeys(file for name in names for file in _files(name))):
        say(str(path))


@app.command()
def locate(names: Annotated[list[str] | None, Argument(metavar="[NAME...]", help="Data sets.")] = None) -> None:
    """Print the paths of a data set's files, or with no name the folder of all. Nothing is downloaded."""
    if not names:
        say(str(downloads.get_data_home()))
        return
    found = {file: file.find() for name in names for file in _files(name)}
    for path in filter(None, found.values()):
        say(str(path))
    if absent := [file for file, path in found.items() if path is None]:
        cure = "".join(f"\n  put {file.address} at {file.place}" for file in absent)
        tell("error", f"files are absent. Run `demitasse data fetch {' '.join(names)}`, or:{cure}")
        raise typer.Exit(1)
