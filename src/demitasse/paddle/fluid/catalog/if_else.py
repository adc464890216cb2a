"""A branch for each row of a batch."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.regrouping import merge_by, split_by
from demitasse.ops.stepping import Items
from demitasse.paddle.fluid.catalog.blocks import copy_into, parent_of, require_variable, static_helper
from demitasse.paddle.fluid.catalog.conditional import conditional_block
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import Described, lowers
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.unsupported import NotSupportedError

__all__ = ["IfElse"]


class IfElse:
    """Sends each row, or sequence, through `true_block` or `false_block`, as `cond` of [N, 1] says.

    Calling it gives a list of the outputs, with their rows back in order.
    """

    def __init__(self, cond: Var, name: str | None = None) -> None:
        self.helper = static_helper("ifelse", name, "if")
        with self.helper._blamed():
            require_variable(cond, "cond")
            if cond.dtype != VarType.BOOL:
                raise DTypeError(f"got {cond.dtype} as cond, but needs booleans")
        self.cond = cond
        self._side: bool | None = None
        self._parts: dict[str, dict[str, list[Var]]] = {}
        self._outputs: dict[bool, list[Var]] = {True: [], False: []}

    def true_block(self) -> AbstractContextManager[None]:
        """The layers for the rows where `cond` holds."""
        return self._block(True)

    def false_block(self) -> AbstractContextManager[None]:
        """The layers for the other rows."""
        return self._block(False)

    @contextmanager
    def _block(self, side: bool) -> Iterator[None]:
        self._require(self._side is None, "one of its blocks cannot be inside the other")
        self._side = side
        try:
            with conditional_block(self.cond, is_scalar_condition=False):
                yield
        finally:
            self._side = None
        self._require(bool(self._outputs[side]), "each of its blocks must call `output`")

    def _require(self, holds: bool, problem: str) -> None:
        with self.helper._blamed():
            if not holds:
                raise ArgumentError(problem)

    def _outside(self, method: str, x: Var) -> Block:
        self._require(self._side is not None, f"{method} must be called inside true_block or false_block")
        with self.helper._blamed():
            require_variable(x, f"its {method}")
        return parent_of(self.helper.main_program.current_block())

    def input(self, x: Var) -> Var:
        """This block's rows of `x`."""
        outside = self._outside("input", x)
        if x.name not in self._parts:
            with outside.program._adding_to(outside):
                self._parts[x.name] = self.helper._apply_all("split_lod_tensor", {"X": x, "Mask": self.cond}, level=0)
        return self._parts[x.name]["OutTrue" if self._side else "OutFalse"][0]

    def output(self, *outs: Var) -> None:
        """Give this block's results."""
        for x in outs:
            outside = self._outside("output", x)
            self._outputs[bool(self._side)].append(copy_into(x, outside.create_var()))

    def __call__(self) -> list[Var]:
        """The outputs. If only one block was built, they have only its rows."""
        if_true, if_false = self._outputs[True], self._outputs[False]
        self._require(self._side is None and bool(if_true or if_false), "it has outputs only after its blocks")
        if not (if_true and if_false):
            return if_true or if_false
        counts = f"{len(if_true)} and {len(if_false)}"
        self._require(len(if_true) == len(if_false), f"its blocks have {counts} outputs, but need the same number")
        masks = {"X": self.cond, "Mask": self.cond}
        return [
            self.helper._apply("merge_lod_tensor", {**masks, "InTrue": a, "InFalse": b}, level=0)
            for a, b in zip(if_true, if_false, strict=True)
        ]


def _require_outermost(level: int) -> None:
    if level:
        raise NotSupportedError(f"level={level} is not supported, only 0")


@lowers("split_lod_tensor", outputs="OutTrue OutFalse", lod=None, describe=lambda X, Mask, level=0: (X._described,) * 2)
def _split_lod_tensor(X: Any, Mask: Tensor, *, level: int = 0) -> tuple[Items, Items]:
    _require_outermost(level)
    if Mask.size != len(X):
        raise ShapeError(f"got a condition of the shape {Mask.shape}, but needs one for each of {len(X)} rows")
    return split_by(X, Mask.numpy().reshape(-1))


def _describe_merged(X: Var, Mask: Var, InTrue: Var, InFalse: Var, level: int = 0) -> Described:
    described: Described = InTrue._described
    return described


@lowers("merge_lod_tensor", "merge_lod_tensor_infer", lod=None, describe=_describe_merged)
def _merge_lod_tensor(X: Any, Mask: Tensor, InTrue: Any, InFalse: Any, *, level: int = 0) -> Items:
    _require_outermost(level)
    return merge_by(InTrue, InFalse, Mask.numpy().reshape(-1))
