"""Types and checks for the fields that several forks' layers declare."""

import enum

from demitasse.caffe.errors import DefinitionError


class Engine(enum.Enum):
    """It has no effect."""

    DEFAULT = 0
    CAFFE = 1
    CUDNN = 2


def require_at_least(least: int, **fields: float | None) -> None:
    """Check the fields that are given."""
    for name, value in fields.items():
        if value is not None and not value >= least:
            raise DefinitionError(f"got {name}: {value:g}, but needs at least {least}")


def pair_of(default: float, **fields: float | None) -> tuple[float, float]:
    """A height and a width, from three fields: the one for both, and then one for each."""
    (name, both), (first, height), (second, width) = fields.items()
    if height is None and width is None:
        return (default, default) if both is None else (both, both)
    if both is not None or height is None or width is None:
        given = " and ".join(given_names(**fields))
        raise DefinitionError(f"got {given}, but needs either {name}, or {first} and {second}")
    return height, width


def given_names(**fields: object) -> list[str]:
    return [name for name, value in fields.items() if value is not None]
