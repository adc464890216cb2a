"""An optimizer's variables for each parameter. Their names and shapes are the format of its checkpoints."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from demitasse.core.context import changed
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import Array
from demitasse.core.warning import warn
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.catalog.sources import create_global_var
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.graph.dtypes import numpy_type
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.layer_helper import Var


class Accumulator(NamedTuple):
    """State that each parameter has, as the variable PARAMETER_NAME_N."""

    name: str
    start: float = 0.0
    is_one_number: bool = False

    def shape(self, parameter: Var) -> tuple[int, ...]:
        return (1,) if self.is_one_number else tuple(parameter.shape)


def persistent(stem: str, shape: tuple[int, ...], value: float, like: Var) -> Var:
    """A new variable STEM_N, in the mode and type of `like`."""
    name = unique_name.generate(stem)
    if not isinstance(like, VarBase):
        return create_global_var(shape, value, like.dtype, persistable=True, name=name)
    with changed(trace=None, journal=None):  # it outlives the call that is being compiled
        return VarBase(np.full(shape, value, numpy_type(like.dtype)), name, persistable=True)


def identity(parameter: Var) -> Any:
    """Programs share a parameter by its name. In dygraph mode, a copy of one has the same name."""
    return id(parameter) if isinstance(parameter, VarBase) else parameter.name


class State:
    def __init__(self, accumulators: Mapping[str, Accumulator], prefix: str | None) -> None:
        self._accumulators, self._prefix = accumulators, as_list(prefix)
        self.parameters: dict[Any, Var] = {}
        self.slots: dict[Any, dict[str, Var]] = {}  # both by `identity`
        self._was_loaded = False

    def _stem(self, parameter: Var, accumulator: Accumulator) -> str:
        return "_".join([parameter.name, *self._prefix, accumulator.name])

    def variables(self) -> dict[str, Var]:
        return {x.name: x for slot in self._accumulators for slots in self.slots.values() for x in [slots[slot]]}

    def make(self, parameters: Iterable[Var]) -> None:
        """For those of the parameters that have none yet."""
        new = self._make(parameters)
        if self._was_loaded and self._accumulators and new:
            warn(f"set_dict was given no state for {_some([p.name for p in new])}, which starts afresh")

    def _make(self, parameters: Iterable[Var]) -> list[Var]:
        new = {identity(p): p for p in parameters if identity(p) not in self.slots}
        for key, p in new.items():
            self.parameters[key] = p
            self.slots[key] = {
                slot: persistent(self._stem(p, each), each.shape(p), each.start, p)
                for slot, each in self._accumulators.items()
            }
        return list(new.values())

    def matched(self, parameters: Iterable[Var], given: Mapping[str, Any]) -> list[tuple[Var, str, Array]]:
        """The saved values of each parameter's slots. The N of a name may differ, as it does for a second optimizer."""
        names: dict[str, list[str]] = {}
        for name in given:
            names.setdefault(re.sub(r"_\d+$", "", name), []).append(name)
        found, unused = [], set(given)
        for p in parameters:
            for slot, each in self._accumulators.items():
                options, own = names.get(self._stem(p, each), []), self.slots.get(identity(p), {}).get(slot)
                if options:
                    name = own.name if own is not None and own.name in options else options[0]
                    found.append((p, slot, _fitting(name, given[name], each.shape(p), numpy_type(p.dtype))))
                    unused.discard(name)
        if unused and not found:
            raise ArgumentError(
                f"set_dict got {_some(sorted(unused))}, none of which is this optimizer's. State goes by the names of "
                "the parameters, so build the net as when it was saved, under a fresh unique_name.guard()"
            )
        if unused:
            warn(f"set_dict has no use for {_some(sorted(unused))}")
        return found

    def load(self, found: list[tuple[Var, str, Array]]) -> None:
        self._make(p for p, _, _ in found)
        left = self.variables()
        for p, slot, values in found:
            left.pop(self.slots[identity(p)][slot].name).set_value(values)
        if left:
            warn(f"set_dict was given no values for {_some(list(left))}, which keep those that they have")
        self._was_loaded = True


def _fitting(name: str, value: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    if (array := np.asarray(value)).shape != shape:
        raise ShapeError(f"set_dict got {name} of the shape {array.shape}, but needs {shape}")
    if array.dtype != dtype:
        raise DTypeError(f"set_dict got {name} of {array.dtype}, but needs {dtype}")
    return array


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
