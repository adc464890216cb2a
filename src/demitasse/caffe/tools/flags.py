"""Command lines as gflags reads them, and what turns a tool's `main` into a program."""

import argparse
import functools
import os
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Protocol

from demitasse.caffe import log
from demitasse.caffe.errors import UsageError, suggestion
from demitasse.caffe.files.opening import existing
from demitasse.core.errors import DemitasseError
from demitasse.data.lists import filled_lines
from demitasse.ranks.joining import reports

__all__ = ["Parser", "command", "listed"]

Value = bool | int | float | str

_NEEDS = {bool: "true or false", int: "a whole number", float: "a number"}


class _Layout(argparse.RawDescriptionHelpFormatter):
    """Keeps the many flags out of the line of usage."""

    def add_usage(self, usage: str | None, actions: Any, groups: Any, prefix: str | None = None) -> None:
        super().add_usage(usage, [action for action in actions if not action.option_strings], groups, prefix)


class Parser(argparse.ArgumentParser):
    """An ArgumentParser whose flags take one or two dashes, and may stand anywhere among the positional arguments.

    It has glog's flags too, and parsing puts them into effect. A mistake raises UsageError.
    """

    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description, formatter_class=_Layout, add_help=False, allow_abbrev=False)
        self._kinds: dict[str, type] = {}
        self._group = self.add_argument_group("flags of the log (or GLOG_<flag> in the environment)")
        for name, (default, meaning) in log.OPTIONS.items():
            self._add_flag(name, type(default), argparse.SUPPRESS, meaning)
        self._group = self._optionals
        self._group.title = "flags"
        self._add_flag("flagfile", str, argparse.SUPPRESS, "files with a flag on each line, as -name=value")
        self._group.add_argument("-help", action="help", help="show this text")

    def flag(self, name: str, default: Value, help: str) -> None:
        """Add a flag of the default's type. A Boolean one is given as `-x`, `-nox` or `-x=false`."""
        self._add_flag(name, type(default), default, f"{help} (default: {default})" if default else help)

    def flags_set(self, parsed: argparse.Namespace) -> list[str]:
        """The names of the tool's own flags that differ from their defaults."""
        own = [name for name in self._kinds if name not in (*log.OPTIONS, "flagfile")]
        return [name for name in own if getattr(parsed, name) != self.get_default(name)]

    def _add_flag(self, name: str, kind: type, default: Value, help: str) -> None:
        self._kinds[name] = kind
        form: dict[str, Any] = {"nargs": "?", "metavar": "BOOL"} if kind is bool else {}
        convert = functools.partial(_converted, kind)
        self._group.add_argument(f"-{name}", type=convert, default=default, help=help.replace("%", "%%"), **form)

    def parse_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        """Read the words of a command line, by default the process's own."""
        flags, positionals = list[str](), list[str]()
        words = iter(sys.argv[1:] if args is None else map(str, args))
        for word in words:
            if word == "--":
                positionals.extend(words)
            elif word.startswith("-") and word != "-" and not word[1:].isdigit():
                flags += self._expanded(self._spelt_out(word, words))
            else:
                positionals.append(word)
        parsed = super().parse_args([*flags, "--", *positionals] if positionals else flags, namespace)
        log.configure(self.prog, {name: value for name, value in vars(parsed).items() if name in log.OPTIONS})
        return parsed

    def _expanded(self, flag: str, open_files: tuple[str, ...] = ()) -> Iterator[str]:
        """The flag itself, or those in the files that a -flagfile names."""
        name, _, value = flag.partition("=")
        if name != "-flagfile":
            yield flag
            return
        for path in listed(value):
            if (real_path := os.path.realpath(existing(path, "a file of flags"))) in open_files:
                raise UsageError(f"the flag file {path} includes itself")
            for number, line in filled_lines(path, lambda _: False):
                try:
                    if not re.fullmatch(r"-[\w-]+(=.*)?", line):
                        raise UsageError(f"got {line[:200]!r}, but needs one flag, as -name=value")
                    yield from self._expanded(self._spelt_out(line, iter(())), (*open_files, real_path))
                except UsageError as error:
                    raise UsageError(f"{path}, line {number}: {error}") from None

    def _spelt_out(self, word: str, following: Iterator[str]) -> str:
        """A flag as `-name=value`, which argparse cannot mistake."""
        name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
        name = name.replace("-", "_")
        if name in ("h", "help", "helpshort", "helpfull"):
            return "-help"
        if name not in self._kinds:
            if not equals and name.startswith("no") and self._kinds.get(name[2:]) is bool:
                return f"-{name[2:]}=false"
            raise UsageError(f"{self.prog} has no flag {word.partition('=')[0]}{suggestion(name, self._kinds)}")
        if equals:
            return f"-{name}={value}"
        given = "true" if self._kinds[name] is bool else next(following, None)
        if given is None:
            raise UsageError(f"the flag -{name} needs a value")
        return f"-{name}={given}"

    def error(self, message: str) -> NoReturn:
        """Raise UsageError, where argparse would end the process with status 2."""
        raise UsageError(f"{message}; see `{self.prog} -help`")


def _converted(kind: type, text: str) -> Any:
    try:
        return log.truth(text) if kind is bool else kind(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"got {text!r}, but needs {_NEEDS[kind]}") from None


def listed(value: str) -> list[str]:
    """The items of a flag such as `-weights A,B`."""
    return [item.strip() for item in value.split(",") if item.strip()]


class EntryPoint(Protocol):
    """A program: it takes the words after its name, and returns its exit status."""

    def __call__(self, argv: Sequence[str] | None = None) -> int: ...


def command(main: Callable[[Sequence[str] | None], None]) -> EntryPoint:
    """Make `main(argv)` an entry point. Warnings go to the log, and so does a DemitasseError, with status 1."""

    @functools.wraps(main)
    def entry_point(argv: Sequence[str] | None = None) -> int:
        with log.of_a_command(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning(str(message))
            try:
                main(argv)
            except DemitasseError as error:
                if _passed_through_users_layer(error):
                    raise
                if reports(error):
                    log.error(str(error))
                return 1
            except SystemExit as end:
                if not isinstance(end.code, int):
                    raise
                return end.code
            except KeyboardInterrupt:
                return 128 + signal.SIGINT
            except BrokenPipeError:
                log.outlive_reader()
                return 141  # as a shell reports SIGPIPE
        return 0

    return entry_point


def _passed_through_users_layer(error: BaseException | None) -> bool:
    """Whether a function outside this package, whose first argument is a layer, was running. Its line is the clue."""
    layers = sys.modules.get("demitasse.caffe.layer")  # a tool that never loaded it has no layers
    while layers and error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            code, module = frame.f_code, frame.f_globals.get("__name__", "")
            first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
            if isinstance(first, layers.Layer) and module.partition(".")[0] != "demitasse":
                return True
        error = error.__cause__ or error.__context__
    return False
