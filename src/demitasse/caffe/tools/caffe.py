"""The `caffe` command."""

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NamedTuple

from demitasse.caffe import __version__, log
from demitasse.caffe.errors import UsageError, suggestion
from demitasse.caffe.tools import devices, launchers, scoring, timing, training, user_modules
from demitasse.caffe.tools.flags import Parser, command
from demitasse.ranks.joining import group


class _Action(NamedTuple):
    run: Callable[[Namespace], None]
    summary: str
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()


_OF_NETS = "gpu", "level", "stage", "layers", "py2"
_ACTIONS = {
    "train": _Action(
        training.train,
        "train a net, from the start, from -weights or from a -snapshot",
        needs=("solver",),
        takes=(*_OF_NETS, "snapshot", "weights", "sigint_effect", "sighup_effect"),
    ),
    "test": _Action(scoring.score, "score a trained net", ("model", "weights"), (*_OF_NETS, "iterations")),
    "time": _Action(timing.benchmark, "time a net, layer by layer", ("model",), (*_OF_NETS, "phase", "iterations")),
    "device_query": _Action(devices.query, "describe the device", takes=("gpu",)),
    "fill_build": _Action(launchers.fill_build, "put launchers for all the tools into CHECKOUT/build"),
}


def _parser() -> Parser:
    actions = "".join(f"\n  {name:16}{action.summary}" for name, action in _ACTIONS.items())
    parser = Parser("caffe", f"commands:{actions}")
    parser.usage = "caffe <command> <args>"
    parser.add_argument("command", nargs="?", help="one of the above")
    parser.add_argument("checkout", nargs="?", help="fill_build: a folder of Caffe's sources (default: this one)")
    parser.flag("solver", "", "train: the solver's prototxt")
    parser.flag("model", "", "test, time: the net's prototxt")
    parser.flag("weights", "", "train, test: .caffemodel files, with commas between them")
    parser.flag("snapshot", "", "train: a .solverstate to go on from")
    parser.flag("iterations", 50, "test, time: the number of batches")
    parser.flag("phase", "", "time: TRAIN (the default) or TEST")
    parser.flag("level", 0, "the net's level, for its include and exclude rules")
    parser.flag("stage", "", "the net's stages, with commas between them")
    parser.flag("layers", "", "Python files or modules that register layer types, with commas between them")
    parser.flag("py2", False, "read the layers' Python files as Python 2")
    parser.flag("gpu", "", "the numbers of the GPUs to use, with commas between them, or `all`")
    parser.flag("sigint_effect", "stop", "train: what Ctrl-C does: stop, snapshot or none")
    parser.flag("sighup_effect", "snapshot", "train: what SIGHUP does")
    parser.flag("version", False, "show the version")
    return parser


@command
def main(argv: Sequence[str] | None = None) -> None:
    """Run `caffe <command> <args>`."""
    parser, words = _parser(), list(map(str, sys.argv[1:] if argv is None else argv))
    if "train" in words:
        group()  # before the log begins, which is the first rank's alone
    flags = parser.parse_args(words)
    if flags.version:
        print(f"caffe version {__version__} (demitasse {version('demitasse')})")
    elif flags.command is None:
        parser.print_help()
    else:
        action = _checked_action(flags, parser.flags_set(flags))
        if flags.command == "train":
            devices.start_a_rank_for_each(flags.gpu, ["-m", __spec__.name, *words])
        with user_modules.loaded(flags.layers, flags.py2):
            action.run(flags)


def _checked_action(flags: Namespace, given: Sequence[str]) -> _Action:
    name = flags.command
    if name not in _ACTIONS:
        others = suggestion(name, _ACTIONS) or f"; there are {', '.join(_ACTIONS)}"
        raise UsageError(f"caffe has no command {name!r}{others}")
    action = _ACTIONS[name]
    if flags.checkout is not None and name != "fill_build":
        raise UsageError(f"caffe {name} takes only flags, but got {flags.checkout!r}; see `caffe -help`")
    if missing := [f"-{flag} FILE" for flag in action.needs if flag not in given]:
        raise UsageError(f"caffe {name} needs {' and '.join(missing)}")
    if "iterations" in action.takes and flags.iterations < 1:
        raise UsageError(f"-iterations is {flags.iterations}, but needs to be at least 1")
    for flag in given:
        if flag not in action.needs + action.takes:
            log.warning(f"-{flag} has no effect on caffe {name}")
    return action


if __name__ == "__main__":
    sys.exit(main())
