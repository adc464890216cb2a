"""The files that `-log_dir` asks for, under glog's names."""

import os
import platform
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from demitasse.core.errors import WriteError

_LEVELS = ("INFO", "WARNING", "ERROR")


class LogFiles:
    """A file for each level, with the lines of at least that level. `PROGRAM.LEVEL` links to the newest."""

    def __init__(self, folder: str, program: str) -> None:
        self._folder, self._program = Path(folder).absolute(), program
        self._paths: dict[int, Path] = {}
        self._failed = False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._start(0)
        except OSError as error:
            raise WriteError(f"cannot keep the log in {folder}: {error.strerror}") from error

    def write(self, level: int, line: str) -> None:
        """Append a line. A full disk is reported once, and does not end the training."""
        try:
            for least in range(level + 1):
                if least not in self._paths:
                    self._start(least)
                with self._paths[least].open("a", encoding="utf-8", errors="surrogateescape") as file:
                    file.write(line)
        except OSError as error:
            if not self._failed:
                print(f"cannot keep the log in {self._folder}: {error.strerror}", file=sys.stderr)
            self._failed = True

    def _start(self, level: int) -> None:
        now, host, user = datetime.now(), platform.node(), os.environ.get("USER", "invalid-user")
        name = f"{self._program}.{host}.{user}.log.{_LEVELS[level]}.{now:%Y%m%d-%H%M%S}.{os.getpid()}"
        path, link = self._folder / name, self._folder / f"{self._program}.{_LEVELS[level]}"
        with path.open("a", encoding="utf-8") as file:
            file.write(
                f"Log file created at: {now:%Y/%m/%d %H:%M:%S}\n"
                f"Running on machine: {host}\n"
                "Log line format: [IWEF]mmdd hh:mm:ss.uuuuuu threadid file:line] msg\n"
            )
        self._paths[level] = path
        with suppress(OSError):  # not every file system has links
            if link.is_symlink():
                link.unlink()
            link.symlink_to(name)
