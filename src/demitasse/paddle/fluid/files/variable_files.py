"""Saving and loading chosen variables: a file for each in a folder, or all in one combined file."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from demitasse.core.errors import DTypeError, MissingFileError
from demitasse.core.warning import warn
from demitasse.io.matching import listed
from demitasse.io.tensor_files import PathLike
from demitasse.paddle.fluid.files.disk import file_of, path_of, read_file, require_folder, write_files
from demitasse.paddle.fluid.files.records import Record, combined_records, encoded, read_record
from demitasse.paddle.fluid.files.selection import by_name, is_parameter, is_persistable, program_of, require_executor
from demitasse.paddle.fluid.files.values import records_of, store
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable

Predicate = Callable[[Variable], Any]
SORTED = ". A combined file has no names: its records go to the variables in the order of their names"


def save_vars(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: PathLike | None = None,
) -> bytes | None:
    """Save `vars`, or else the program's variables that `predicate` accepts.

    Each gets a file in the folder, unless `filename` names one for all. With neither, that file's content is returned.
    """
    require_executor(executor)
    if not (variables := _chosen(main_program, vars, predicate)):
        warn(f"nothing was saved to {dirname}: no variable was chosen")
    elif dirname is None and filename is None:
        return b"".join(_combined(records_of(variables, "the combined file")))
    else:
        folder = path_of(dirname, "dirname")
        write_files(contents_of(records_of(variables, folder), folder, filename))
    return None


def save_params(
    executor: Any, dirname: PathLike | None, main_program: Program | None = None, filename: PathLike | None = None
) -> bytes | None:
    """`save_vars` for the parameters, which include batch norm's statistics."""
    return save_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_persistables(
    executor: Any, dirname: PathLike | None, main_program: Program | None = None, filename: PathLike | None = None
) -> bytes | None:
    """`save_vars` for all that training needs to go on: parameters, the optimizer's state and counters."""
    return save_vars(executor, dirname, main_program, None, is_persistable, filename)


def load_vars(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: PathLike | bytes | None = None,
) -> None:
    """Load `vars`, or else the program's variables that `predicate` accepts: all of them, or none.

    `filename` names a combined file in the folder. If `dirname` is None, it is that file's content.

    Each variable is read from the file of its name in `dirname`, into the global scope. To start from a part of another
    net's weights, run the startup program, and then let `predicate` accept the variables that have a file.
    """
    require_executor(executor)
    if variables := _chosen(main_program, vars, predicate):
        load_variables(variables, dirname, filename)
    else:
        warn(f"nothing was loaded from {dirname}: no variable was chosen. Do the path and the names fit?")


def load_params(
    executor: Any, dirname: PathLike | None, main_program: Program | None = None, filename: Any = None
) -> None:
    """`load_vars` for the parameters."""
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def load_persistables(
    executor: Any, dirname: PathLike | None, main_program: Program | None = None, filename: Any = None
) -> None:
    """`load_vars` for the parameters, the optimizer's state and counters."""
    load_vars(executor, dirname, main_program, None, is_persistable, filename)


def contents_of(records: Mapping[str, Record], folder: Path, filename: PathLike | None) -> dict[Path, Iterable[bytes]]:
    if filename is None:
        return {file_of(folder, name): encoded(record) for name, record in records.items()}
    return {folder / path_of(filename, "filename"): _combined(records)}


def load_variables(variables: Mapping[str, Variable], dirname: PathLike | None, filename: Any, cure: str = "") -> None:
    """`cure` is for the error about missing files."""
    if dirname is None:
        if not isinstance(filename, bytes):
            raise DTypeError("got None as dirname, so it needs the content of a combined file in place of its name")
        store(variables, combined_records(filename, variables, "the given content"), "the given content", SORTED)
    elif filename is not None:
        path = path_of(dirname, "dirname") / path_of(filename, "filename")
        store(variables, combined_records(read_file(path), variables, path), path, SORTED)
    else:
        require_folder(folder := path_of(dirname, "dirname"))
        if missing := [name for name in variables if not os.path.isfile(file_of(folder, name))]:
            cure = cure or "To load a part, use fluid.load, or load_vars with a predicate"
            raise MissingFileError(f"nothing was loaded from {folder}: it has no file for {listed(missing)}. {cure}")
        store(variables, {name: read_record(file_of(folder, name)) for name in variables}, folder)


def _combined(records: Mapping[str, Record]) -> Iterable[bytes]:
    return encoded(*(records[name] for name in sorted(records)))


def _chosen(program: Any, vars: Iterable[Variable] | None, predicate: Predicate | None) -> dict[str, Variable]:
    program = program_of(program)
    if predicate is not None and not callable(predicate):
        raise DTypeError(f"got {predicate!r} as the predicate, but needs a function of a variable")
    if vars is None:
        return by_name((x for x in program.list_vars() if predicate is None or predicate(x)), "the program")
    variables = by_name(vars, "vars")
    if predicate and (refused := [name for name, variable in variables.items() if not predicate(variable)]):
        warn(f"the predicate does not apply when vars is given, so {listed(refused)} will not be left out")
    return variables
