"""Inputs that a reader fills, as programs from before 1.6 declare them."""

from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.graph.defaults import default_main_program, in_dygraph_mode
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.layer_helper import LayerHelper
from demitasse.paddle.fluid.loading.batches import Read
from demitasse.paddle.fluid.loading.generators import PyReader

__all__ = ["py_reader", "read_file"]


class _Reader(PyReader):
    decorate_paddle_reader = PyReader.decorate_sample_list_generator
    decorate_tensor_provider = PyReader.decorate_batch_generator

    def _join_program(self) -> None:
        """`read_file` does that."""


def py_reader(
    capacity: int,
    shapes: Sequence[Sequence[int]],
    dtypes: Sequence[Any],
    lod_levels: Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
) -> Any:
    """A reader for `read_file`. Give it data with `decorate_paddle_reader`, then `start()` it for each pass."""
    if in_dygraph_mode():
        raise ArgumentError("py_reader is for programs; in dygraph mode, use fluid.io.DataLoader.from_generator")
    levels, block = [0] * len(shapes) if lod_levels is None else lod_levels, Program().global_block()
    if not len(shapes) == len(dtypes) == len(levels):
        counts = f"{len(shapes)} shapes, {len(dtypes)} dtypes and {len(levels)} lod_levels"
        raise ArgumentError(f"py_reader got {counts}, but needs one of each for each input")
    inputs = [
        block.create_var(f"{name or 'py_reader'}[{place}]", shape=shape, dtype=dtype, lod_level=level)
        for place, (shape, dtype, level) in enumerate(zip(shapes, dtypes, levels, strict=True))
    ]
    return _Reader(inputs, capacity, iterable=False)


def read_file(reader: Any) -> Any:
    """The variables, or the only one, that each run fills with the reader's next batch."""
    if not isinstance(reader, _Reader):
        raise DTypeError(f"read_file got {a_type(reader)}, but needs what layers.py_reader returns")
    helper, made = LayerHelper("read_file"), []
    for declared in reader._feed_list or ():
        made.append(helper.create_variable_for_type_inference(declared.dtype, stop_gradient=True))
        made[-1]._describe(declared._described)
    default_main_program()._readers.append(Read(reader._started, [x.name for x in made]))
    return made[0] if len(made) == 1 else made
