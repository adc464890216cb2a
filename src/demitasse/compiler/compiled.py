"""`compile`: eager is the definition, and this is a cache."""

import functools
import os
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from demitasse.backends.selection import active_backend
from demitasse.compiler.plan import Plan
from demitasse.compiler.replay import RecordedReplay, Replay
from demitasse.core import layout, tree
from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError, DemitasseWarning, NonFiniteError
from demitasse.core.graph import Value
from demitasse.core.observe import Observer, observed_names, tap
from demitasse.core.tensor import Tensor, as_array, tensor
from demitasse.core.trace import Trace
from demitasse.core.variable import is_variable_memory, transaction
from demitasse.core.watched import watch_assumptions
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged

_DATA = Tensor, np.ndarray, np.generic, Ragged
_PLAIN = frozenset([Tensor, np.ndarray])
_kind_of = attrgetter("_value.spec", "_variable")
_MOST_PLANS = 16  # of one function
_PATIENCE = 8  # new kinds of call in a row, after which a kind must come twice to be worth a plan


def _mode() -> str:
    mode = os.environ.get("DEMITASSE_COMPILE") or "auto"
    if mode not in ("auto", "always", "never"):
        raise ArgumentError(f"DEMITASSE_COMPILE is {mode!r}, but needs to be auto, always or never")
    return mode


def _is_data(item: Any) -> bool:
    return isinstance(item, _DATA)


def _flattened(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], Any]:
    """Most calls have only tensors and arrays, and need no walk."""
    if not kwargs and _PLAIN.issuperset(map(type, args)):
        return list(args), _plain_structure(len(args))
    return tree.flatten((args, kwargs), _is_data)


@functools.cache
def _plain_structure(count: int) -> Any:
    return tree.flatten(((np.empty(0),) * count, {}), _is_data)[1]


def _borrowed(x: Any) -> Tensor:
    """A plan only reads its arguments and keeps none, so an array needs no copy unless the plan may change it."""
    if isinstance(x, Tensor):
        return x
    return Tensor(Value.of(as_array(x, copy=(x.base is not None and is_variable_memory(x)) or None)))


def _firsts(arguments: list[Tensor]) -> tuple[int, ...]:
    """For each argument, the first place at which the same tensor stands. A gradient for one is a gradient for all."""
    if len(arguments) == 1:
        return (0,)
    places: dict[Value, int] = {}
    return tuple(places.setdefault(x._value, place) for place, x in enumerate(arguments))


@dataclass(eq=False)
class _Entry:
    digest: int
    key: Any
    still_holds: Callable[[], bool]
    replay: Replay | None = None  # None if the function has to run eagerly


class Compiled:
    """A function that runs from plans. See `compile`."""

    def __init__(self, function: Callable[..., Any], *, warn: bool = True) -> None:
        if not callable(function):
            raise ArgumentError(f"compile got {a_type(function)}, but needs a function or a Module")
        functools.update_wrapper(self, function, updated=())
        self._function, self._warn = function, warn
        self._entries: list[_Entry] = []  # the latest used first
        self._misses: deque[int] = deque(maxlen=64)  # since the last hit
        self._latest: Replay | None = None

    @property
    def plan(self) -> Plan | None:
        """The plan that the latest call ran, or None if it ran eagerly."""
        return self._latest.plan if self._latest else None

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = _flattened(args, kwargs)
        mode = _mode()
        # Ragged batches hardly ever repeat their shapes, so no plan would be used twice.
        if context.trace or mode == "never" or any(map(isinstance, leaves, repeat(Ragged))):
            return self._eagerly(leaves, structure)
        arguments = list(map(tensor if context.recording else _borrowed, leaves))
        layouts = list(map(layout.strides_of, map(Tensor._held, arguments)))
        setting = context.recording, context.layer, observed_names(), active_backend()
        key = structure, tuple(map(_kind_of, arguments)), _firsts(arguments), tuple(layouts), setting
        try:
            digest = hash(key)
        except TypeError as error:
            raise ArgumentError(f"a compiled function needs arrays, tensors or hashable arguments: {error}") from None

        if (entry := self._find(digest, key)) is not None:
            self._misses.clear()
        elif self._is_restless(digest) and mode == "auto":
            return self._eagerly(leaves, structure)
        else:
            trace, result, observed = self._trace(arguments, leaves, structure)
            entry = _Entry(digest, key, watch_assumptions(trace.watched.values(), list(trace.reads)))
            if trace.abandoned:
                self._remember(entry)
                self._report(*trace.abandoned)
                return result
            entry.replay = (RecordedReplay if trace.differentiable else Replay)(trace, layouts, result, observed)
            if not trace.is_repeatable:
                # Once, that may be a Module setting itself up. If it happens again, it is what the function does.
                replay, entry.replay = entry.replay, None
                if self._misses.count(digest) > 1:
                    self._remember(entry)
                self._latest = replay
                return replay(arguments)
        self._remember(entry)
        if entry.replay is None:
            return self._eagerly(leaves, structure)
        try:
            return entry.replay(arguments)
        except NonFiniteError as error:
            self._explain(error, leaves, structure)

    def _explain(self, error: NonFiniteError, leaves: list[Any], structure: Any) -> NoReturn:
        """A plan keeps too little to say where a bad value began. It changed nothing, so an eager call can look."""
        try:
            with transaction(), changed(explaining=True):
                self._call(list(map(tensor, leaves)), structure)
                raise error  # rounding hid it, and the assignments are undone
        except NonFiniteError as fuller:
            raise fuller from None

    def _find(self, digest: int, key: Any) -> _Entry | None:
        for entry in self._entries:
            if digest == entry.digest and key == entry.key and entry.still_holds():
                return entry
        return None

    def _is_restless(self, digest: int) -> bool:
        """Note a call that has no plan, and say whether it is one more of many that never repeat."""
        restless = len(self._misses) >= _PATIENCE and digest not in self._misses
        self._misses.append(digest)
        return restless

    def _remember(self, entry: _Entry) -> None:
        if not self._entries or self._entries[0] is not entry:
            self._entries = [entry, *(other for other in self._entries if other is not entry)][:_MOST_PLANS]
        self._latest = entry.replay

    def _call(self, arguments: list[Any], structure: Any) -> Any:
        args, kwargs = tree.unflatten(structure, iter(arguments))
        return self._function(*args, **kwargs)

    def _eagerly(self, leaves: list[Any], structure: Any) -> Any:
        self._latest = None
        with transaction():
            return self._call([x if isinstance(x, Ragged) else tensor(x) for x in leaves], structure)

    def _trace(
        self, arguments: list[Tensor], leaves: list[Any], structure: Any
    ) -> tuple[Trace, Any, dict[str, Tensor]]:
        trace, observer = Trace(), Observer(observed_names())
        stand_ins = [trace.argument(x.spec, leaf) for x, leaf in zip(arguments, leaves, strict=True)]
        for stand_in, x in zip(stand_ins, arguments, strict=True):
            stand_in._variable = x._variable
        with transaction(), changed(observers=(observer,)), trace.active():
            result = self._call([stand_ins[first] for first in _firsts(arguments)], structure)
        if trace.abandoned:
            for name, value in observer.items():
                tap(name, value)
        return trace, result, dict(observer)

    def _report(self, reason: str, file: str, line: int) -> None:
        if reason and self._warn:
            name = getattr(self._function, "__name__", type(self._function).__name__)
            message = (
                f"{name} {reason} in line {line} of {file}, so it runs eagerly instead of compiled. "
                "Return the value instead, choose with `ops.where`, or wrap that part in `ops.python_call`"
            )
            self._warn = False
            warnings.warn_explicit(message, DemitasseWarning, file, line)


class Training(Compiled):
    """A part of a training step, which gets a plan even if its shapes keep changing.

    Eager ops round otherwise, so its bits would depend on earlier shapes, which a resumed run has not seen.
    """

    def _is_restless(self, digest: int) -> bool:
        self._misses.append(digest)
        return False


def compile(function: Callable[..., Any]) -> Compiled:
    """Return a faster function, or Module, with the same results.

    The first call with new shapes, types or other arguments runs the Python once on shapes alone, and makes a plan.
    Later calls replay that plan. The Variables that it reads and assigns are found by themselves, and if a call
    raises, none is changed. Other Python effects, such as printing, happen only while tracing, and once more if a
    value proves not to be finite, to find its origin. A call with a
    `Ragged` among its arguments runs eagerly.
    """
    return Compiled(function)
