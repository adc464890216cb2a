"""Matches saved arrays to Variables by name. Every format loads through here, and checks before it changes anything."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from demitasse.core.errors import DataError, DTypeError, NonFiniteError, ShapeError
from demitasse.core.spec import Array, DType, Shape, is_known, shapes_differ
from demitasse.io.tensor_files import PathLike


class Shaped(Protocol):
    """A Variable, or what stands for one that does not exist yet."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...


Target = TypeVar("Target", bound=Shaped)


def listed(names: Collection[str]) -> str:
    """The first few, for a message."""
    return ", ".join(list(names)[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


@dataclass(frozen=True)
class LoadReport:
    """What `load_weights` matched: the names that were `loaded`, are `missing` from the file, and are `unused` in it.

    `wrong_shape` has the file's shape and the model's for each name whose shapes differ.
    """

    loaded: tuple[str, ...]
    missing: tuple[str, ...]
    unused: tuple[str, ...]
    wrong_shape: dict[str, tuple[Shape, Shape]]

    @property
    def is_whole(self) -> bool:
        """Whether the file and the model match exactly."""
        return not (self.missing or self.unused or self.wrong_shape)

    def problems(self) -> str:
        """Say what did not match."""
        parts = [
            f"{name} is {saved} in the file, but {own} in the model" for name, (saved, own) in self.wrong_shape.items()
        ]
        for names, verb in (self.missing, "the file lacks"), (self.unused, "the model lacks"):
            if names:
                parts.append(f"{verb} {listed(names)}")
        return "; ".join(parts)

    def _require(self, path: PathLike, whole: bool) -> None:
        """Raise if nothing matched or, with `whole`, if anything did not."""
        if not self.is_whole and (whole or not self.loaded):
            error = ShapeError if self.wrong_shape else DataError
            raise error(f"{path} does not fit the model, and nothing was loaded: {self.problems()}")


def match(variables: Mapping[str, Shaped], arrays: Mapping[str, Array], unbuilt: Collection[str] = ()) -> LoadReport:
    """A name that had no values when the file was written, and has none here, is not missing."""
    variables = {name: v for name, v in variables.items() if is_known(v.shape) or name not in unbuilt}
    shared = [name for name in variables if name in arrays]
    shapes = {name: (arrays[name].shape, variables[name].shape) for name in shared}
    wrong = {name: pair for name, pair in shapes.items() if shapes_differ(*pair)}
    return LoadReport(
        tuple(name for name in shared if name not in wrong),
        tuple(name for name in variables if name not in arrays),
        tuple(name for name in arrays if name not in variables),
        wrong,
    )


def arrays_to_load(variables: Mapping[str, Target], arrays: Mapping[str, Array], path: PathLike) -> dict[Target, Array]:
    """Return each Variable's array in its type, if all are fit to be loaded. Assigning them cannot fail."""
    converted = {}
    for name, variable in variables.items():
        found, needed = arrays[name].dtype, variable.dtype
        if not np.can_cast(found, needed, "same_kind"):
            raise DTypeError(f"nothing was loaded from {path}: {name} is {found} there, but needs to be {needed}")
        with np.errstate(over="ignore"):
            converted[variable] = arrays[name].astype(needed, copy=False)
        if not np.isfinite(converted[variable]).all():
            raise NonFiniteError(f"nothing was loaded from {path}: {name} is not finite")
    return converted


def arrays_to_save(variables: Mapping[str, Shaped], path: PathLike) -> dict[str, Array]:
    """Return the arrays of the Variables that have values, if they are fit to be saved."""
    arrays = {name: np.asarray(variable) for name, variable in variables.items() if is_known(variable.shape)}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise NonFiniteError(f"{path} was not written: {name} is not finite")
    return arrays
