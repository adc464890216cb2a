"""Once one picture has stopped a run, finding all that would, so that they can be mended together."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from demitasse.cli.terminal import counted, tell
from demitasse.cli.training.sources import Splits
from demitasse.core.errors import DataError, MissingFileError
from demitasse.core.threads import get_threads
from demitasse.data.background import in_parallel
from demitasse.data.decoding import decode
from demitasse.data.files import PictureFiles
from demitasse.ranks.joining import reports

_MOST_NAMED = 8


@contextmanager
def naming_all_unreadable(splits: Splits) -> Iterator[None]:
    """Add the other pictures that cannot be read to an error about one."""
    try:
        yield
    except (DataError, MissingFileError) as error:
        paths = _paths(splits)
        others = [path for path in paths if f" {path}:" not in f"{error}:"]
        if len(others) < len(paths) and reports(error):  # other ranks need not wait for the search
            error.args = ("\n  ".join([str(error), *_report(others)]),)
        raise


def _paths(splits: Splits) -> list[str]:
    sources = [source for source in (splits.train._source, splits.test._source) if isinstance(source, PictureFiles)]
    return list(dict.fromkeys(source.describe(sample) for source in sources for sample in range(len(source))))


def _report(paths: list[str]) -> list[str]:
    tell("note", f"a picture cannot be read; checking the other {len(paths):,}, which Ctrl-C cuts short")
    problems, ending = [], []
    try:
        with closing(in_parallel(_problem, paths, get_threads(), 4 * get_threads())) as outcomes:
            for problem in filter(None, outcomes):
                problems.append(problem)
    except KeyboardInterrupt:
        ending = ["The rest were not checked."]
    if not problems:
        return ending or ["All the other pictures can be read."]
    which = f"; the first {_MOST_NAMED}" * (len(problems) > _MOST_NAMED)
    return [
        f"{counted(len(problems), 'other picture')} cannot be read either{which}:",
        *problems[:_MOST_NAMED],
        *ending,
    ]


def _problem(path: str) -> str | None:
    try:
        decode(path, 1, enough_pixels=1)  # in full, since a file that is cut short has a sound header
    except (DataError, MissingFileError) as error:
        return str(error).removeprefix("cannot read the picture ")
    return None
