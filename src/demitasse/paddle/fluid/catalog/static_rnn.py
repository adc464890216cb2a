"""A recurrence over the first axis of padded tensors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.stepping import Cut
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.catalog.blocks import (
    add_runner,
    outer_reads,
    parent_of,
    passed_on,
    require_variable,
    static_helper,
)
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.lowering import dense, interprets, lowers
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.fluid.running.frame import Frame

__all__ = ["StaticRNN"]


class StaticRNN:
    """Runs the layers of `with rnn.step():` once for each time step. Calling it then gives its outputs.

    Its inputs and outputs have the shape [time, batch, ...].
    """

    def __init__(self, name: str | None = None) -> None:
        self.helper = static_helper("static_rnn", name, "for")
        self.seq_len: int | None = None
        self.inputs: list[Var] = []
        self.outputs: list[Var] = []
        self._initial: dict[str, Var] = {}  # by the name of the memory, as is the next
        self._updated: dict[str, Var] = {}
        self._body: Block | None = None
        self._is_built = False

    @contextmanager
    def step(self) -> Iterator[None]:
        """One step's layers."""
        with self.helper._blamed():
            if self._body is not None:
                raise ArgumentError("it has its step already")
        with self.helper.main_program._inner_block() as body:
            self._body = body
            yield
            with self.helper._blamed():
                if not self.inputs:
                    raise ArgumentError("it needs a step_input, which gives the number of steps")
                if stale := [x.name for name, x in self._initial.items() if name not in self._updated]:
                    raise ArgumentError(f"the memory that starts as {stale[0]} needs an update_memory")
            states = [self._copy(self._updated[name]).name for name in self._initial]
        self._is_built = True
        inputs = {
            "inputs": self.inputs,
            "initial_states": list(self._initial.values()),
            "parameters": outer_reads(body),
        }
        attrs = {"has_states": bool(states), "ex_states": list(self._initial), "states": states}
        add_runner("recurrent", body, inputs, {"outputs": self.outputs}, "step_scopes", **attrs)

    def _inside(self, method: str, **variables: Any) -> Block:
        with self.helper._blamed():
            if self._body is not self.helper.main_program.current_block():
                raise ArgumentError(f"{method} must be called inside `with rnn.step():`")
            for name, x in variables.items():
                require_variable(x, f"{method}'s {name}")
        return self.helper.main_program.current_block()

    def _copy(self, x: Var) -> Var:
        return self.helper._apply("rnn_memory_helper", {"X": x}, dtype=x.dtype)

    def step_input(self, x: Var) -> Var:
        """This step's part of `x`."""
        body = self._inside("step_input", x=x)
        with self.helper._blamed():
            x = parent_of(body)._variable(x)
            if not x.shape:
                raise ShapeError(f"got {x.name}, whose shape is not known, but needs one of [time, batch, ...]")
            if self.seq_len in (None, -1):
                self.seq_len = x.shape[0]
            elif x.shape[0] not in (-1, self.seq_len):
                raise ShapeError(f"got {x.name} with {x.shape[0]} steps, but its other inputs have {self.seq_len}")
        self.inputs.append(x)
        return body.create_var(x.name, shape=x.shape[1:] or [1], dtype=x.dtype)  # model files link the two by name

    def memory(
        self,
        init: Var = None,
        shape: Sequence[int] | None = None,
        batch_ref: Var = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Var:
        """What the step before gave to `update_memory`. At first it is `init`, or else `shape` full of `init_value`.

        The batch size is then read from `batch_ref`. For a step input, `ref_batch_dim_idx` counts the time axis too.
        """
        if init is None and (shape is None or batch_ref is None):
            with self.helper._blamed():
                raise ArgumentError("memory needs either init, or both shape and batch_ref")
        body = self._inside("memory", **({"batch_ref": batch_ref} if init is None else {"init": init}))
        parent = parent_of(body)
        if init is None:
            init = parent.create_var(unique_name.generate(f"{self.helper.name}@memory_boot"))
            axes = {"input_dim_idx": ref_batch_dim_idx, "output_dim_idx": init_batch_dim_idx}
            attrs = {"shape": shape, "value": init_value, "dtype": batch_ref.dtype, **axes}
            parent.append_op("fill_constant_batch_size_like", {"Input": batch_ref}, {"Out": init}, attrs)
        with self.helper._blamed():
            init = parent._variable(init)
        memory = body.create_var(unique_name.generate(f"{self.helper.name}@mem"), **init._described._asdict())
        self._initial[memory.name] = init
        return memory

    def update_memory(self, mem: Var, var: Var) -> None:
        """Make `var` the next step's `mem`."""
        self._inside("update_memory", mem=mem, var=var)
        with self.helper._blamed():
            if mem.name not in self._initial:
                raise ArgumentError(f"update_memory got {mem.name}, but needs what `memory` returned")
        self._updated[mem.name] = var

    def step_output(self, o: Var) -> None:
        """Collect `o` over the steps."""
        body, inner = self._inside("step_output", o=o), self._copy(o)
        shape = (self.seq_len, *inner.shape) if inner._known else None
        self.outputs.append(parent_of(body).create_var(inner.name, shape=shape, dtype=inner.dtype))

    def output(self, *outputs: Var) -> None:
        """Collect each of these over the steps."""
        for each in outputs:
            self.step_output(each)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The output, or a list if there are several."""
        with self.helper._blamed():
            if not self._is_built or not self.outputs:
                raise ArgumentError("it has outputs only after a `with rnn.step():` that calls step_output")
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs


@lowers("rnn_memory_helper")
def _rnn_memory_helper(X: Tensor, *, dtype: int = 5) -> Tensor:
    return X


@interprets("recurrent")
def _recurrent(frame: Frame, op: Operator) -> None:
    body, order = op.attrs["sub_block"], -1 if op.attrs.get("reverse") else 1
    inputs = {name: _steps(dense(frame.read(name))) for name in op.input("inputs")}
    if len(lengths := set(map(len, inputs.values()))) != 1 or 0 in lengths:
        raise ShapeError(f"got inputs of {sorted(lengths)} steps, but needs the same number in each, and at least 1")
    states = list(map(frame.read, op.input("initial_states")))
    outputs: dict[str, list[Tensor]] = {name: [] for name in op.output("outputs")}
    for step in list(zip(*inputs.values(), strict=True))[::order]:
        with frame.inside(body):
            frame.values.update(zip(inputs, step, strict=True))
            for name, state in zip(op.attrs["ex_states"], states, strict=True):
                frame.write(name, passed_on(state))
            frame.run(body.ops)
            states = list(map(frame.read, op.attrs["states"]))
            for name, steps in outputs.items():
                steps.append(dense(frame.read(name)))
    for name, steps in outputs.items():
        frame.write(name, ops.stack(steps[::order]))


def _steps(x: Tensor) -> list[Tensor]:
    return [ops.reshape(step, x.shape[1:] or [1]) for step in Cut((1,) * x.shape[0]).apply(x)]
