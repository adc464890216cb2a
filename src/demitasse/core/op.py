"""An op is a shape rule, a reference kernel and a gradient. Its options are the fields of a frozen dataclass."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from demitasse.core.context import context, located
from demitasse.core.errors import DemitasseError
from demitasse.core.graph import Value
from demitasse.core.spec import Array, Shape, Spec
from demitasse.core.tensor import Call, Tensor, TensorLike, tensor

Gradients = Sequence[Callable[[], Tensor] | None]
call_numbers = itertools.count()


class Op:
    elementwise: ClassVar[bool] = False  # each output element needs only the input elements at its place
    is_view: ClassVar[bool] = False  # the output is the input under other strides
    has_effect: ClassVar[bool] = False  # it must run even if nothing uses its outputs
    runs_early: ClassVar[bool] = False  # a plan runs it as soon as its inputs are there, not where it was traced
    is_composite: ClassVar[bool] = False  # its outputs may feed each other, so `backward` serves them too
    derives_weights: ClassVar[bool] = False  # worth computing ahead when its inputs do not change

    @property
    def name(self) -> str:
        return re.sub(r"(?<=.)([A-Z])", r"_\1", type(self).__name__).lower()

    def shape(self, *inputs: Any, **_: Any) -> Spec | Sequence[Spec]:
        """Check the inputs' Specs and return the outputs'. Sizes may be 0 or UNKNOWN."""
        raise NotImplementedError

    def reference(self, *inputs: Any, **_: Any) -> Any:
        """Compute the outputs, given the array library `xp` and then the inputs. This defines the op."""
        raise NotImplementedError

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        """How many its matrix products or convolutions take, for the profiler."""
        return 0

    def gradient(self, *tensors: Any, **_: Any) -> Gradients:
        """Given the output's gradient, the output and the inputs, return how to compute each input's gradient.

        With several outputs the first two are lists, and the gradient of an unused output is None.
        """
        return ()

    def backward(self, call: Call, seeds: Sequence[Tensor | None], wanted: Sequence[bool]) -> Sequence[Tensor | None]:
        """Return the gradients of the wanted inputs. For an op that computes them all together.

        For a composite op, `wanted` and the result go on with the outputs and their whole gradients.
        """
        outputs = [Tensor(value, call) for value in call.outputs]
        rules = self.gradient(*((seeds[0], outputs[0]) if len(outputs) == 1 else (seeds, outputs)), *call.inputs)
        return [rule() if rule and want else None for rule, want in itertools.zip_longest(rules, wanted)]

    def __call__(self, *operands: TensorLike) -> Tensor:
        return self.apply(*operands)[0]

    def apply(self, *operands: TensorLike) -> list[Tensor]:
        """Run or trace the op, and return all its outputs."""
        inputs = tuple([x if isinstance(x, Tensor) else tensor(x) for x in operands])
        try:
            specs = self.shape(*[x._value.spec for x in inputs])
        except DemitasseError as error:
            raise located(error, self.name) from None
        specs = [specs] if isinstance(specs, Spec) else specs
        values = context.trace.add(self, inputs, specs) if context.trace else None
        if values is None:
            values = tuple(map(Value.of, executor(self, [x._held() for x in inputs], specs)))
        call = Call(self, inputs, values, context.layer, next(call_numbers)) if context.recording else None
        return [Tensor(value, call) for value in values]


def run_reference(op: Op, arrays: Sequence[Array], specs: Sequence[Spec], xp: Any = np) -> list[Array]:
    try:
        with np.errstate(all="ignore"):  # as in the fast kernels, bad values are for checks to find
            results = op.reference(xp, *arrays)
            results = results if isinstance(results, tuple | list) else [results]
            return [xp.asarray(result, spec.dtype) for result, spec in zip(results, specs, strict=True)]
    except DemitasseError as error:
        raise located(error, op.name) from None


# How an op runs when it is not traced. The compiler puts the fast kernels here.
executor: Callable[[Op, Sequence[Array], Sequence[Spec]], list[Array]] = run_reference


class Identity(Op):
    """A subclass may take further inputs, for its gradient."""

    is_view = True

    def shape(self, x: Spec, *others: Spec) -> Spec:
        return x

    def reference(self, xp: Any, x: Array, *others: Array) -> Array:
        return x

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: g]
