"""Between the scope and records. Everything is checked before a file is written, or a variable is changed."""

from collections.abc import Mapping
from dataclasses import dataclass

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import UNKNOWN, DType, Shape
from demitasse.io.matching import LoadReport, arrays_to_load, arrays_to_save, listed, match
from demitasse.paddle.fluid.files.records import Record
from demitasse.paddle.fluid.graph.dtypes import numpy_type, widened
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.running.scope import global_scope


def records_of(variables: Mapping[str, Variable], target: object) -> dict[str, Record]:
    """The values that the variables have in the global scope."""
    scope = global_scope()
    values = {name: value for name in variables if (value := scope._variable(name)) is not None}
    if empty := [name for name in variables if name not in values]:
        raise ArgumentError(
            f"{target} was not written: this scope has no value for {listed(empty)}. "
            "Only persistable variables have one, once the startup program has run"
        )
    records = {}
    for name, array in arrays_to_save(values, str(target)).items():
        declared, held = numpy_type(variables[name].dtype), scope.find_var(name)
        array = array.astype(declared, copy=False) if array.dtype == widened(declared) else array
        records[name] = Record(array, held.lod() if held else ())
    return records


@dataclass(frozen=True)
class _Target:
    name: str
    shape: Shape
    dtype: DType


def _target(variable: Variable, record: Record) -> _Target:
    declared = tuple(UNKNOWN if size < 0 else size for size in variable.shape)
    return _Target(variable.name, declared if variable._known else record.array.shape, widened(variable.dtype))


def store(variables: Mapping[str, Variable], records: Mapping[str, Record], source: object, cure: str = "") -> None:
    """Give each record to the variable of its name, in the global scope; or raise, and change nothing."""
    targets = {name: _target(variables[name], record) for name, record in records.items()}
    arrays = {name: record.array for name, record in records.items()}
    if wrong := match(targets, arrays).wrong_shape:
        raise ShapeError(f"nothing was loaded from {source}: {_first_few(wrong)}{cure}")
    for target, array in arrays_to_load(targets, arrays, str(source)).items():
        global_scope()._store(target.name, array)
        if held := global_scope().find_var(target.name):
            held.set_lod(records[target.name].lod)


def _first_few(shapes: Mapping[str, tuple[Shape, Shape]]) -> str:
    shown = dict(list(shapes.items())[:8])
    return LoadReport((), (), (), shown).problems() + f"; and {len(shapes) - 8} more differ" * (len(shapes) > 8)
