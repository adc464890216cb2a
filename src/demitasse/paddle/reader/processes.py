"""Readers that run in processes of their own."""

import functools
import pickle
import signal
import traceback
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from demitasse.core.errors import ArgumentError, DataError
from demitasse.paddle.reader import draws
from demitasse.paddle.reader.decorator import buffered
from demitasse.paddle.reader.protocol import Reader, one_pass, require_reader

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_WHO = "multiprocess_reader"


def multiprocess_reader(readers: Sequence[Reader], use_pipe: bool = True, queue_size: int = 1000) -> Reader:
    """Run each reader in a forked process, and give a sample from each in turn. About `queue_size` are read ahead.

    Samples are pickled and always go through pipes, which serves either value of `use_pipe`.
    """
    if not isinstance(readers, Sequence) or not readers:
        raise ArgumentError(f"{_WHO} needs a list of at least one reader, but got {readers!r}")
    for reader in readers:
        require_reader(reader, _WHO)
    return in_processes(readers, queue_size, _WHO)


def in_processes(
    readers: Sequence[Reader], queue_size: int, who: str, timeout: float | None = None, *, apart: bool = False
) -> Reader:
    """Likewise, for errors that name `who`. It waits at most `timeout` seconds for a sample.

    Unless they are `apart`, all get the same NumPy numbers, since scripts shuffle alike in each and then take a share.
    """

    def source(number: int) -> Reader:
        of_python, of_numpy = draws.upcoming()
        samples = functools.partial(one_pass, readers[number], who)
        marked = functools.partial(draws.in_child, samples, f"{of_python} {number}", [of_numpy, number * apart])
        return buffered(marked, queue_size // len(readers) + 1)

    def merged() -> draws.Marked:
        import multiprocessing

        if "fork" not in multiprocessing.get_all_start_methods():
            raise ArgumentError(f"{who} needs a system that can fork; use xmap_readers, which runs in threads")
        context = multiprocessing.get_context("fork")
        with ExitStack() as stack:
            inlets, running = [], deque[tuple[int, multiprocessing.process.BaseProcess]]()
            for number in range(len(readers)):
                inlet, outlet = context.Pipe(duplex=False)
                inlets.append(stack.enter_context(inlet))
                with outlet:  # so that the pipe ends when the process does
                    child = context.Process(target=_send_samples, args=(source(number), outlet, inlets), daemon=True)
                    child.start()
                stack.callback(child.join)
                stack.callback(child.kill)
                running.append((number, child))
            while running:
                number, process = running.popleft()
                if timeout is not None and not inlets[number].poll(timeout):
                    raise DataError(f"{who}'s process {number} gave nothing within the timeout of {timeout:g} s")
                try:
                    message = inlets[number].recv()
                except (EOFError, OSError):
                    process.join()
                    raise DataError(f"{who}'s process {number} died with the status {process.exitcode}") from None
                if isinstance(message, tuple):
                    running.append((number, process))
                    yield message[0]
                elif message is None:
                    process.join(1)  # for it to flush what it printed
                else:
                    error, trace = message
                    raise error from DataError(f"in {who}'s process {number}:\n{trace}")

    return lambda: draws.unmarked(merged())


def _send_samples(reader: Reader, outlet: "Connection", inlets: "list[Connection]") -> None:
    """Send (sample,) for each sample, and then None, or the list [error, its traceback]."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and ends us
    for inlet in inlets:
        inlet.close()  # or, if the parent were killed, sending would wait for ever
    try:
        for sample in reader():
            outlet.send((sample,))
        outlet.send(None)
    except BaseException as error:
        with suppress(BrokenPipeError):
            outlet.send([_portable(error), traceback.format_exc()])


def _portable(error: BaseException) -> BaseException:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return DataError(f"a reader of {_WHO} raised {type(error).__name__}: {error}")
    return error
