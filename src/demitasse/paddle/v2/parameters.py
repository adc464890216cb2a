"""A net's weights by name. Trainers and inference work on these very Variables."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.rows import Gradient, whole
from demitasse.core.spec import Array, float32
from demitasse.core.tensor import as_array
from demitasse.core.variable import Variable
from demitasse.core.warning import warn
from demitasse.core.wording import a_type
from demitasse.io.matching import arrays_to_load, arrays_to_save, match
from demitasse.nn import init
from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2 import graph, parameter_files, topology
from demitasse.paddle.v2.parameter_spec import ParameterSpec

__all__ = ["Parameters", "create"]
__getattr__ = refusing(__name__, __all__)


def create(layers: Any) -> "Parameters":
    """Return the parameters that a layer, or a list of layers, depends on, with their initial values."""
    parameters = Parameters()
    for spec in topology.Topology(layers)._parameter_specs().values():
        parameters._add(spec, _initial_values(spec, graph.next_seed()))
    return parameters


def _initial_values(spec: ParameterSpec, seed: int) -> Array:
    mean, std = spec.initial_mean, spec.initial_std
    with locating(f"parameter {spec.name}"):
        if spec.initializer is None:
            draw = init.uniform(mean - std, mean + std) if spec.initial_strategy else init.normal(std=std, mean=mean)
            return as_array(draw(spec.shape, np.random.default_rng(seed)), float32, copy=None)
        values = as_array(spec.initializer(spec.name), float32)
        if values.shape not in (spec.shape, spec.tensor_shape or spec.shape):
            raise ShapeError(f"the initializer gave the shape {values.shape}, but needs to give {spec.shape}")
    return values


def _agree(a: ParameterSpec, b: ParameterSpec) -> bool:
    """Whether the values of one can serve as the other's. A transposed matrix cannot."""
    shapes = [[size for size in spec.shape if size != 1] for spec in (a, b)]
    return a.size == b.size and (shapes[0] == shapes[1] or not (a.dims and b.dims))


class Parameters:
    """Like a dict from names to arrays. Make one with `create` or `from_tar`."""

    def __init__(self) -> None:
        self._specs: dict[str, ParameterSpec] = {}
        self._variables: dict[str, Variable] = {}
        self._in_use: set[str] = set()
        self._gradients: Mapping[str, Gradient] | None = None  # of the latest batch; None until there is a trainer

    def keys(self) -> list[str]:
        """The names, in the order of their creation."""
        return list(self._specs)

    names = keys

    def has_key(self, key: str) -> bool:
        """Whether there is a parameter of this name."""
        return key in self._specs

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def get_shape(self, key: str) -> tuple[int, ...]:
        """The shape that `set` needs."""
        return self._spec(key).shape

    def get(self, parameter_name: str) -> Array:
        """Return a copy of the values. As in PaddlePaddle, it is flat once a trainer exists."""
        shape = self.get_shape(parameter_name)
        return self._variables[parameter_name].numpy().reshape(shape if self._gradients is None else -1)

    def set(self, parameter_name: str, value: Array) -> None:
        """Replace the values by an array of exactly the shape that `get_shape` tells."""
        shape = self.get_shape(parameter_name)
        if not isinstance(value, np.ndarray):
            raise ArgumentError(f"got {a_type(value)} for {parameter_name}, but needs a NumPy array")
        if value.shape != shape:
            raise ShapeError(f"got an array of shape {value.shape} for {parameter_name}, but needs {shape}")
        variable = self._variables[parameter_name]
        variable.assign(np.asarray(value).reshape(variable.shape))

    __getitem__, __setitem__ = get, set

    def get_grad(self, key: str) -> Array:
        """Return the gradient of the latest batch's summed cost, flat."""
        size = self._spec(key).size
        if self._gradients is None:
            raise ArgumentError(f"{key} has no gradient: no trainer uses these parameters")
        gradient = self._gradients.get(key)
        return np.zeros(size, float32) if gradient is None else whole(gradient).numpy().reshape(-1)

    def serialize(self, name: str, f: Any) -> None:
        """Write one parameter's values, after a header of 16 bytes."""
        self._spec(name)
        values = arrays_to_save({name: self._variables[name]}, parameter_files.name_of(f))[name]
        parameter_files.write_all(f, parameter_files.encode_values(values))

    def deserialize(self, name: str, f: Any) -> None:
        """Read what `serialize` wrote."""
        spec, source = self._spec(name), parameter_files.name_of(f)
        values = parameter_files.decode_values(parameter_files.read_all(f), spec, source)
        self._load({name: values.reshape(self._variables[name].shape)}, source)

    def to_tar(self, f: Any) -> None:
        """Write all parameters to an open file. If one is not finite, nothing is written."""
        self._write_tar(f, {})

    @staticmethod
    def from_tar(f: Any) -> "Parameters":
        """Return the parameters in an open tar, which may be compressed."""
        parameters = Parameters()
        saved = parameter_files.read_tar(f)
        for spec, values in saved.values():
            parameters._add(spec, values)
        arrays = {name: values for name, (_, values) in saved.items()}
        arrays_to_load(parameters._variables, arrays, parameter_files.name_of(f))
        return parameters

    def init_from_tar(self, f: Any, exclude_params: Collection[str] = (), *, strict: bool = False) -> None:
        """Take the values of the names that both have. Everything is checked before anything changes.

        Names that only one side has get a warning or, with `strict`, an error. Those in `exclude_params` do not.
        """
        source = parameter_files.name_of(f)
        excluded = [exclude_params] if isinstance(exclude_params, str) else exclude_params
        variables = {name: variable for name, variable in self._variables.items() if name not in excluded}
        arrays = {
            name: values.reshape(variables[name].shape)
            if name in variables and _agree(spec, self._specs[name])
            else values
            for name, (spec, values) in parameter_files.read_tar(f).items()
            if name not in excluded
        }
        report = match(variables, arrays)
        report._require(source, whole=strict or bool(report.wrong_shape))
        self._load({name: arrays[name] for name in report.loaded}, source)
        if not report.is_whole:
            warn(f"{source} was loaded in part: {report.problems()}")

    def _spec(self, name: str) -> ParameterSpec:
        if not isinstance(name, str) or name not in self._specs:
            raise ArgumentError(f"there is no parameter {name!r}; {self._listing()}")
        return self._specs[name]

    def _listing(self) -> str:
        names = self.keys()
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        return f"the names are {', '.join(names[:8])}{more}" if names else "there are none"

    def _add(self, spec: ParameterSpec, values: Array) -> None:
        self._specs[spec.name] = spec
        self._variables[spec.name] = Variable(values.reshape(spec.tensor_shape or spec.shape), trainable=False)

    def _load(self, arrays: Mapping[str, Array], source: str) -> None:
        for variable, array in arrays_to_load({name: self._variables[name] for name in arrays}, arrays, source).items():
            variable.assign(array)

    def _variable(self, spec: ParameterSpec) -> Variable:
        """The Variable for a net's parameter, in the shape that the net computes in."""
        name, shape = spec.name, spec.tensor_shape or spec.shape
        if name not in self._specs:
            raise ArgumentError(
                f"the net needs the parameter {name}, but {self._listing()}. Automatic names count all the layers "
                "that a process has made, so build the same layers in the same order, or name them"
            )
        if not _agree(spec, self._specs[name]):
            raise ShapeError(f"the net needs {name} to be {spec.shape}, but it is {self._specs[name].shape}")
        variable = self._variables[name]
        if variable.shape != shape:  # a tar does not tell a filter's axes
            if name in self._in_use:
                raise ShapeError(f"the net uses {name} as {shape}, but another uses it as {variable.shape}")
            variable = self._variables[name] = Variable(variable.numpy().reshape(shape), trainable=False)
        self._in_use.add(name)
        variable.trainable |= not spec.is_static
        return variable

    def _write_tar(self, f: Any, instead: Mapping[str, Array]) -> None:
        variables = self._variables | {name: Variable(array) for name, array in instead.items()}
        arrays = arrays_to_save(variables, parameter_files.name_of(f))
        parameter_files.write_tar(f, [(spec, arrays[name]) for name, spec in self._specs.items()])
