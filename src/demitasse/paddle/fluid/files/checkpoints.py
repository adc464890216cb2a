"""A program's whole state: `fluid.save`, and loading any form of checkpoint, whole or in part."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, DataError, DTypeError, MissingFileError
from demitasse.core.warning import warn
from demitasse.core.wording import a_type
from demitasse.io.matching import listed
from demitasse.io.tensor_files import PathLike
from demitasse.paddle.fluid.files import disk
from demitasse.paddle.fluid.files.naming import Naming, Rename, Skip
from demitasse.paddle.fluid.files.pickled import pickled, read_state
from demitasse.paddle.fluid.files.records import Record, combined_records, read_record
from demitasse.paddle.fluid.files.selection import (
    by_name,
    get_program_persistable_vars,
    is_parameter,
    is_training_state,
    items_of,
    owner_of,
    program_of,
    require_executor,
)
from demitasse.paddle.fluid.files.values import records_of, store
from demitasse.paddle.fluid.files.variable_files import SORTED
from demitasse.paddle.fluid.graph.dtypes import numpy_type
from demitasse.paddle.fluid.graph.operators import name_of
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable

_CURE = ". To load the rest, name those in fluid.load's skip=, or the others in its var_list="


@dataclass(frozen=True)
class LoadReport:
    """What `fluid.load` did, by name."""

    loaded: tuple[str, ...]  # the weights that were loaded
    restored: tuple[str, ...]  # the optimizer's state and the counters that were
    left: tuple[str, ...]  # the program's variables that the checkpoint lacks
    unused: tuple[str, ...]  # the checkpoint's that the program lacks
    skipped: tuple[str, ...]  # those of either that the arguments left out

    def __str__(self) -> str:
        titles = {
            "loaded": self.loaded,
            "restored, of the optimizer and schedule (weights_only=True keeps them fresh)": self.restored,
            "left as they were, since the checkpoint lacks them": self.left,
            "unused, since the program lacks them": self.unused,
            "skipped": self.skipped,
        }
        return "\n".join(f"  {len(names)} {title}: {_shown(names)}" for title, names in titles.items() if names)


def _shown(names: Iterable[str]) -> str:
    """A message has room for a few, and an optimizer's many slots say the least."""
    return listed(sorted(names, key=lambda name: owner_of(name) != name))


def save(program: Program, model_path: PathLike) -> None:
    """Write the parameters to PATH.pdparams, all other state to PATH.pdopt, and the program to PATH.pdmodel."""
    program, prefix = program_of(program), disk.prefix_to_write(model_path)
    variables = _state_of(program)
    arrays = {name: record.array for name, record in records_of(variables, prefix).items()}
    contents = {
        ".pdparams": pickled({name: x for name, x in arrays.items() if is_parameter(variables[name])}),
        ".pdopt": pickled({name: x for name, x in arrays.items() if not is_parameter(variables[name])}),
        ".pdmodel": program.desc.serialize_to_string(),
    }
    disk.write_files({disk.beside(prefix, suffix): [content] for suffix, content in contents.items()})


def load(
    program: Program,
    model_path: PathLike,
    executor: Any = None,
    var_list: Iterable[Variable | str] | None = None,
    *,
    strict: bool = False,
    weights_only: bool = False,
    rename: Rename = None,
    skip: Skip = None,
) -> LoadReport:
    """Load PATH.pdparams and PATH.pdopt; or else the folder PATH; or else the combined file PATH of `var_list`.

    What is left or unused is a warning, or with `strict` an error. After an error nothing has changed. `var_list`,
    `skip` and `weights_only` leave variables out on purpose. `rename` maps the checkpoint's names to the program's.
    """
    require_executor(executor)
    variables, naming = _state_of(program_of(program)), Naming(rename, skip)
    chosen = None if var_list is None else _names(var_list)
    # A program from a model file has no Parameters, so there the names have to tell.
    weights = [n for n, x in variables.items() if is_parameter(x)] or [n for n in variables if not is_training_state(n)]
    state = variables.keys() - weights
    checkpoint = _Checkpoint(model_path, chosen, with_state=not weights_only and _needs_pdopt(variables, chosen))
    saved = naming.renamed(checkpoint.names, checkpoint.path)
    naming.require_known([*variables, *saved])
    meant = saved if checkpoint.is_combined else chosen or ()
    if unknown := [name for name in meant if name not in variables and not naming.skips(name)]:
        raise ArgumentError(f"var_list has {listed(unknown)}, but the program has no such persistable variable")

    def is_skipped(name: str) -> bool:
        is_state = name in state if name in variables else is_training_state(name)
        return naming.skips(name) or (weights_only and is_state) or (chosen is not None and name not in meant)

    skipped = dict.fromkeys(filter(is_skipped, {**variables, **saved}))
    taken = [name for name in variables if name in saved and name not in skipped]
    report = LoadReport(
        loaded=tuple(name for name in taken if name not in state),
        restored=tuple(name for name in taken if name in state),
        left=tuple(name for name in variables if name not in saved and name not in skipped),
        unused=tuple(name for name in saved if name not in variables and name not in skipped),
        skipped=tuple(skipped),
    )
    _require_fit(report, checkpoint, [name for name in report.left if name not in state], strict)
    records = {name: checkpoint.record(saved[name]) for name in taken}
    store(variables, records, checkpoint.path, SORTED if checkpoint.is_combined else _CURE)
    # A program without an optimizer is right not to want one's state.
    if report.left or any(state or not is_training_state(name) for name in report.unused):
        warn(f"{checkpoint.path} was loaded in part:\n{report}")
    return report


def load_program_state(model_path: PathLike, var_list: Iterable[Variable | str] | None = None) -> dict[str, Any]:
    """The arrays of a checkpoint in any of `load`'s forms, by name; only those of `var_list`, if it is given."""
    chosen = None if var_list is None else _names(var_list)
    checkpoint = _Checkpoint(model_path, chosen, with_state=True)
    if missing := [name for name in chosen or () if name not in checkpoint.names]:
        raise DataError(f"{checkpoint.path} lacks {listed(missing)}")
    if not checkpoint.names:
        raise DataError(f"{checkpoint.path} holds no variables")
    names, notes = (list(checkpoint.names), checkpoint.notes) if chosen is None else (chosen, {})
    return {name: np.array(checkpoint.record(name).array) for name in names} | notes


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Give the program's variables the arrays of their names: all, or none. What is left out gets a warning."""
    variables = by_name(get_program_persistable_vars(program), "the program")
    if not isinstance(state_dict, Mapping):
        raise DTypeError(f"got {a_type(state_dict)} as the state, but needs a dict from names to arrays")
    records = {name: Record(np.asarray(value)) for name, value in state_dict.items() if name in variables}
    for name, (array, _) in records.items():
        if array.dtype != (needed := numpy_type(variables[name].dtype)):
            raise DTypeError(f"nothing was set: {name} is {array.dtype} in the state, but {needed} in the program")
    left_out = {
        "the state": [name for name, x in variables.items() if is_parameter(x) and name not in records],
        "the program": [str(name) for name in state_dict if name not in variables],
    }
    lacks = "; ".join(f"{side} lacks {listed(names)}" for side, names in left_out.items() if names)
    if lacks and not records:
        raise DataError(f"nothing was set, since no name matched: {lacks}")
    store(variables, records, "the state")
    if lacks:
        warn(f"{len(records)} variables were set, but {lacks}")


class _Checkpoint:
    """The names in a checkpoint of any form. A folder's files are read only when they are asked for."""

    def __init__(self, model_path: PathLike, var_list: list[str] | None, with_state: bool) -> None:
        prefix, self.path = disk.prefix_to_read(model_path), Path(model_path)
        self._records: dict[str, Record] = {}
        self.notes: dict[str, Any] = {}  # a pickle's other entries, such as dygraph's table of names
        self.is_pickled = self.is_combined = False
        means_folder = not os.path.basename(model_path) and self.path.is_dir() and disk.names_in(self.path)
        if os.path.lexists(parameters := disk.beside(prefix, ".pdparams")) and not means_folder:
            self.is_pickled, self.path, state = True, parameters, disk.beside(prefix, ".pdopt")
            for path in (state, parameters) if with_state and os.path.lexists(state) else (parameters,):
                for name, value in read_state(path).items():
                    if isinstance(value, np.ndarray):
                        self._records[name] = Record(value)
                    else:
                        self.notes[name] = value
        elif self.path.is_file() and prefix == self.path:
            if var_list is None:
                raise ArgumentError(f"{self.path} is a combined file, which has no names, so var_list has to give them")
            self.is_combined, self._records = True, combined_records(disk.read_file(self.path), var_list, self.path)
        elif not self.path.is_dir():
            raise MissingFileError(f"there is no {parameters}" + f", and no {self.path}" * (prefix == self.path))
        self.names = dict.fromkeys(self._records if self.is_pickled or self.is_combined else disk.names_in(self.path))

    def record(self, name: str) -> Record:
        return self._records[name] if name in self._records else read_record(disk.file_of(self.path, name))


def _state_of(program: Program) -> dict[str, Variable]:
    """Inputs are no state, even if they are persistable."""
    return by_name((x for x in get_program_persistable_vars(program) if not x.need_check_feed), "the program")


def _names(var_list: Any) -> list[str]:
    return list(dict.fromkeys(map(name_of, items_of(var_list))))


def _needs_pdopt(variables: Mapping[str, Variable], chosen: list[str] | None) -> bool:
    return any(not is_parameter(x) and (chosen is None or name in chosen) for name, x in variables.items())


def _require_fit(report: LoadReport, checkpoint: _Checkpoint, weights_left: list[str], strict: bool) -> None:
    lacks = {"it lacks": report.left, "the program lacks": report.unused}
    problems = "; ".join(f"{subject} {_shown(names)}" for subject, names in lacks.items() if names)
    start = f"nothing was loaded from {checkpoint.path}"
    if not report.loaded and (weights_left or not report.restored):
        cure = ". rename= maps its names to the program's" * bool(report.unused)
        raise DataError(f"{start}, since no weight matched: {problems or 'none was asked for'}{cure}")
    if strict and problems:
        raise DataError(f"{start}, since the load is strict: {problems}")
    if weights_left and checkpoint.is_pickled:
        others = f", and has {_shown(report.unused)} that the program lacks" * bool(report.unused)
        raise DataError(f"{start}: it lacks {listed(weights_left)}{others}{_CURE}")
