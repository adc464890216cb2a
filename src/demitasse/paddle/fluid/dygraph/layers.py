"""A Layer owns parameters and other Layers, and computes in `forward`."""

import itertools
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from demitasse.core import tree
from demitasse.core.context import context, locating
from demitasse.core.errors import ArgumentError, DemitasseError, DTypeError, ShapeError
from demitasse.core.warning import warn
from demitasse.core.watched import Watched
from demitasse.core.wording import a_type
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.dygraph.base import require_dygraph
from demitasse.paddle.fluid.dygraph.checkpoint import ByName
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.graph.defaults import mode
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.variables import Parameter
from demitasse.paddle.fluid.initializer import Initializer
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.unsupported import refusing

__all__ = ["Layer"]
__getattr__ = refusing(__name__, __all__)

Hook = Callable[..., Any]
_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")
_hook_numbers = itertools.count()


class MissingParameterError(DemitasseError, RuntimeError):
    """A state dict lacks a parameter."""


class HookRemoveHelper:
    def __init__(self, hooks: dict[int, Hook], hook: Hook) -> None:
        if not callable(hook):
            raise DTypeError(f"got {a_type(hook)} as a hook, but needs a function")
        self._hooks, self._number = hooks, next(_hook_numbers)
        hooks[self._number] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._number, None)


class _Helper(LayerHelper):
    """A Layer's is told the activation at each call."""

    def append_activation(self, input_var: Var, act: str | None = None, use_cudnn: Any = None) -> Var:
        return (
            input_var
            if act is None
            else LayerHelper(self.layer_type, name=self.name, act=act).append_activation(input_var)
        )


class Layer(Watched):
    """Parameters and Layers that are set as its attributes become its own. Subclasses define `forward`."""

    training = True
    _modes, _unwatched = ("training",), frozenset({"_built"})

    def __init__(self, name_scope: str | None = None, dtype: Any = VarType.FP32) -> None:
        kind = type(self).__name__
        if not isinstance(name_scope, str | None):
            raise DTypeError(f"{kind} got name_scope={name_scope!r}, but needs a text")
        self._full_name = unique_name.generate(_WORD_START.sub("_", kind).lower() if name_scope is None else name_scope)
        self._helper, self._dtype, self._built = _Helper(kind, name=self._full_name), dtype, False
        self._forward_pre_hooks: dict[int, Hook] = {}
        self._forward_post_hooks: dict[int, Hook] = {}
        self._sub_layers: dict[str, Any] = OrderedDict()
        self._parameters: dict[str, Any] = OrderedDict()

    def full_name(self) -> str:
        """Such as linear_0. Its parameters' names start with it."""
        return self._full_name

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """What a call computes."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def _build_once(self, *inputs: Any, **kwargs: Any) -> None:
        """Called with the first inputs, for parameters whose shapes follow from them."""

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        for hook in list(self._forward_pre_hooks.values()):
            if (replaced := hook(self, inputs)) is not None:
                inputs = replaced if isinstance(replaced, tuple) else (replaced,)
        if not self._built:
            self._build_once(*inputs, **kwargs)
            self._built = True
        outputs = self.forward(*inputs, **kwargs)
        for hook in list(self._forward_post_hooks.values()):
            if (replaced := hook(self, inputs, outputs)) is not None:
                outputs = replaced
        return outputs

    def register_forward_pre_hook(self, hook: Hook) -> HookRemoveHelper:
        """Call `hook(layer, inputs)` before `forward`. What it returns, unless None, replaces the inputs."""
        return HookRemoveHelper(self._forward_pre_hooks, hook)

    def register_forward_post_hook(self, hook: Hook) -> HookRemoveHelper:
        """Call `hook(layer, inputs, outputs)` after `forward`. What it returns, unless None, replaces the outputs."""
        return HookRemoveHelper(self._forward_post_hooks, hook)

    def train(self) -> None:
        """Undo `eval`."""
        self._set_training(True)

    def eval(self) -> None:
        """Switch its dropout and batch norm to testing. Until a `train()`, no Layer at all records gradients."""
        self._set_training(False)

    def _set_training(self, training: bool) -> None:
        self.training = training
        if mode.tracer is not None:
            mode.tracer._train_mode = training
        for layer in self._sub_layers.values():
            if layer is not None:
                (layer.train if training else layer.eval)()  # a subclass may keep a part frozen

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: Any = "float32",
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Var:
        """None if `attr` is False. It becomes the Layer's own once it is set as an attribute."""
        return self._helper.create_parameter(None if attr == "" else attr, shape, dtype, is_bias, default_initializer)

    def create_variable(
        self,
        name: str | None = None,
        persistable: bool | None = None,
        dtype: Any = None,
        type: VarType = VarType.LOD_TENSOR,
    ) -> Var:
        """A variable without a value, for an operator to write."""
        name = f"{self._full_name}.{name}" if name else unique_name.generate(f"{self._full_name}._generated_var")
        return self._helper.create_variable(name=name, persistable=persistable, dtype=dtype, type=type)

    def add_parameter(self, name: str, parameter: Var) -> Var:
        """Make a parameter its own under this name, and return it."""
        if not isinstance(parameter, Parameter | None):
            raise DTypeError(f"add_parameter got {a_type(parameter)}, but needs one of create_parameter")
        self._adopt(self._parameters, name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: "Layer") -> "Layer":
        """Make a Layer its own under this name, and return it."""
        if not isinstance(sublayer, Layer):
            raise DTypeError(f"{type(self).__name__} got {a_type(sublayer)} as {name!r}, but needs a Layer")
        self._adopt(self._sub_layers, name, sublayer)
        return sublayer

    def _adopt(self, table: dict[str, Any], name: str, value: Any) -> None:
        if context.trace:
            context.trace.is_repeatable = False
        table[name] = value

    def named_sublayers(
        self,
        prefix: str = "",
        include_sublayers: bool = True,
        include_self: bool = False,
        layers_set: "set[Layer] | None" = None,
    ) -> "Iterator[tuple[str, Layer]]":
        """The Layers within it, at any depth, each once and with its path."""
        seen = set() if layers_set is None else layers_set
        if include_self and self not in seen:
            seen.add(self)
            yield prefix, self
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                yield from layer.named_sublayers(_joined(prefix, name), True, True, seen)

    def sublayers(self, include_sublayers: bool = True) -> "list[Layer]":
        """The Layers within it, at any depth."""
        return [layer for _, layer in self.named_sublayers(include_sublayers=include_sublayers)]

    def named_parameters(self, prefix: str = "", include_sublayers: bool = True) -> Iterator[tuple[str, Var]]:
        """Each parameter once, with its path, such as hidden.weight."""
        seen = {id(None)}
        for path, layer in self.named_sublayers(prefix, include_sublayers, include_self=True):
            for name, parameter in layer._parameters.items():
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield _joined(path, name), parameter

    def parameters(self, include_sublayers: bool = True) -> list[Var]:
        """Batch norm's statistics are among them."""
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    def clear_gradients(self) -> None:
        """Make the gradients of its trainable parameters zeros."""
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_gradient()

    def state_dict(
        self,
        destination: dict[str, Var] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Var]:
        """The parameters themselves, by path. A shared one is under each of its paths."""
        found = OrderedDict() if destination is None else destination
        found.update((structured_name_prefix + name, p) for name, p in self._parameters.items() if p is not None)
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                found.update(layer.state_dict(None, True, f"{structured_name_prefix}{name}."))
        return found

    def set_dict(
        self, stat_dict: Mapping[str, Any], include_sublayers: bool = True, use_structured_name: bool = True
    ) -> None:
        """Give each parameter the value under its path, or else under its name. If one does not fit, none changes."""
        require_dygraph("set_dict")
        if not isinstance(stat_dict, Mapping):
            found = type(stat_dict).__name__
            raise DTypeError(f"set_dict got a {found}, but needs a dict, such as the first result of load_dygraph")
        state = self.state_dict(include_sublayers=include_sublayers)
        by_path = use_structured_name and not isinstance(stat_dict, ByName)
        own = state if by_path else {parameter.name: parameter for parameter in state.values()}
        unused = [key for key in stat_dict if key not in own and key != "StructuredToParameterName@@"]
        if missing := [key for key in own if key not in stat_dict]:
            others = f"; its other keys are {_few(unused)}" if unused else ""
            raise MissingParameterError(f"set_dict got no value for {_few(missing)}{others}")
        values, misfits = {}, []
        for key, parameter in own.items():
            with locating(f"set_dict, for {key}"):
                try:
                    values[key] = parameter._fitting(stat_dict[key])
                except ShapeError as error:
                    misfits.append(f"for {key}: {error}")
        if misfits:
            raise ShapeError(f"set_dict, {'; '.join(misfits)}")
        if unused:
            message = f"set_dict did not use {_few(unused)}: {self._full_name} has no such parameters"
            warn(message)
        for key, parameter in own.items():
            parameter._write(values[key])

    def load_dict(
        self, stat_dict: Mapping[str, Any], include_sublayers: bool = True, use_structured_name: bool = True
    ) -> None:
        """Another name for `set_dict`."""
        Layer.set_dict(self, stat_dict, include_sublayers, use_structured_name)

    def _tables(self) -> list[dict[str, Any]]:
        state = vars(self)
        return [state["_parameters"], state["_sub_layers"]] if "_parameters" in state else []

    def __getattr__(self, name: str) -> Any:
        for table in (tables := self._tables()):
            if name in table:
                return table[name]
        if not tables and name in ("_parameters", "_sub_layers", "_helper", "_forward_pre_hooks"):
            raise ArgumentError(f"{type(self).__name__}.__init__ must first call super().__init__()")
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
        elif isinstance(value, Parameter | Layer):
            own = self._parameters if isinstance(value, Parameter) else self._sub_layers
            for table in vars(self), *self._tables():
                if table is not own:
                    table.pop(name, None)
            self._adopt(own, name, value)
        elif holding := [table for table in self._tables() if name in table]:
            if value is not None:
                cure = "a parameter; set_value changes its values" if holding[0] is self._parameters else "a Layer"
                raise DTypeError(f"{self._full_name}.{name} got {a_type(value)}, but needs None or {cure}")
            self._adopt(holding[0], name, None)
        elif name not in vars(self) or vars(self)[name] is not value:
            if context.trace and name not in self._modes and name not in self._unwatched:
                _note_setting(name, value)
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for table in self._tables():
            if name in table:
                del table[name]
                return
        super().__delattr__(name)


def _note_setting(name: str, value: Any) -> None:
    """A plan would not set the attribute again."""
    assert context.trace
    context.trace.is_repeatable = False
    if tree.flatten(value, lambda item: isinstance(item, VarBase))[0]:
        context.trace.abandon(f"keeps a variable in a Layer's attribute {name}")


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _few(keys: Sequence[str]) -> str:
    return ", ".join(map(str, keys[:5])) + (f" and {len(keys) - 5} more" if len(keys) > 5 else "")
