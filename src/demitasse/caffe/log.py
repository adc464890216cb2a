"""The log, in glog's format, on stderr: people's scripts parse it. A command can have it written to files too."""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from demitasse.caffe.log_files import LogFiles
from demitasse.core.errors import ArgumentError
from demitasse.ranks.joining import is_follower

# glog's options, with their defaults. Each is a flag of every command, and an environment variable GLOG_<name>.
OPTIONS: dict[str, tuple[bool | int | str, str]] = {
    "minloglevel": (0, "1 leaves only warnings and errors, 2 only errors, 3 nothing"),
    "log_dir": ("", "a folder in which to keep the log too"),
    "logtostderr": (False, "write every line to stderr, and no files"),
    "alsologtostderr": (True, "if false, stderr gets only lines of at least -stderrthreshold"),
    "stderrthreshold": (2, "see -alsologtostderr"),
    "colorlogtostderr": (False, "has no effect"),
    "logbufsecs": (0, "has no effect: each line is written at once"),
    "v": (0, "has no effect: there are no verbose lines"),
}

_INFO, _WARNING, _ERROR = range(3)
_chosen: dict[str, Any] = {}  # options that take the place of the environment's
_files: LogFiles | None = None
_needs_reader = True


def init_log(level: int | None = None, stderr: bool = True) -> None:
    """Show only lines of at least this level: 0 for all, 1 for warnings and errors, 2 for errors."""
    if level is not None:
        _chosen["minloglevel"] = level


def configure(program: str, flags: Mapping[str, Any]) -> None:
    """Put a command's flags into effect, and the environment's options where it has none."""
    global _files
    for name in OPTIONS:
        _chosen[name] = flags[name] if name in flags else _from_environment(name)
    if _chosen["log_dir"] and not _chosen["logtostderr"] and not is_follower():
        _files = LogFiles(_chosen["log_dir"], program)


@contextmanager
def of_a_command() -> Iterator[None]:
    """Begin with the defaults, under which a bad option can itself be logged, and undo `configure` at the end."""
    global _chosen, _files, _needs_reader
    before = _chosen, _files, _needs_reader
    _chosen = {name: default for name, (default, _) in OPTIONS.items()}
    try:
        yield
    finally:
        _chosen, _files, _needs_reader = before


def outlive_reader() -> None:
    """Go on if stderr is a pipe that has closed. Ctrl-C ends the `tee` behind us, but the snapshot is still wanted."""
    global _needs_reader
    _needs_reader = False


def truth(text: str) -> bool:
    """The value of a Boolean option or flag."""
    if text.lower() not in ("1", "t", "true", "y", "yes", "0", "f", "false", "n", "no"):
        raise ValueError(text)
    return text.lower()[0] in "1ty"


def _from_environment(name: str) -> Any:
    default, text = OPTIONS[name][0], os.environ.get(f"GLOG_{name}")
    try:
        return default if not text else truth(text) if isinstance(default, bool) else type(default)(text)
    except ValueError:
        needed = "true or false" if isinstance(default, bool) else "a whole number"
        raise ArgumentError(f"GLOG_{name} is {text!r}, but needs to be {needed}") from None


def _option(name: str) -> Any:
    return _chosen[name] if name in _chosen else _from_environment(name)


def _write(level: int, text: str) -> None:
    if level < _option("minloglevel") or (level < _ERROR and is_follower()):
        return
    caller = sys._getframe(2)
    place = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
    line = f"{'IWE'[level]}{datetime.now():%m%d %H:%M:%S.%f} {threading.get_native_id():5d} {place}] {text}\n"
    if _files is not None:
        _files.write(level, line)
    if _option("alsologtostderr") or _option("logtostderr") or level >= _option("stderrthreshold"):
        try:
            print(line, end="", file=sys.stderr, flush=True)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # or Python fails at exit, flushing it
            if _needs_reader:
                raise


def info(text: str) -> None:
    """Write a line to Caffe's log."""
    _write(_INFO, text)


def warning(text: str) -> None:
    _write(_WARNING, text)


def error(text: str) -> None:
    _write(_ERROR, text)
