"""Where layers go: into the default programs, or in dygraph mode straight to work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.graph.program import Program


class _Mode:
    main, startup = Program(), Program()
    tracer: Any = None  # in dygraph mode, what runs each operator at once


mode = _Mode()


def default_main_program() -> Program:
    """The program that layers add their operators to."""
    return mode.main


def default_startup_program() -> Program:
    """The program that gives the parameters their first values."""
    return mode.startup


def in_dygraph_mode() -> bool:
    """Whether layers compute at once."""
    return mode.tracer is not None


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Make these the default programs within the block."""
    if not isinstance(main_program, Program) or not isinstance(startup_program, Program | None):
        raise DTypeError(f"program_guard got {a_type(main_program)} and {startup_program!r}, but needs Programs")
    before = mode.main, mode.startup
    mode.main, mode.startup = main_program, startup_program or mode.startup
    try:
        yield
    finally:
        mode.main, mode.startup = before


@contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """It changes no name: in PaddlePaddle it only grouped operators in drawings."""
    yield
