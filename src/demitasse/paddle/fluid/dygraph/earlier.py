"""Before release 1.7, a layer took a name first and learnt its input's size at the first call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.layer_helper import blaming
from demitasse.paddle.unsupported import NotSupportedError

Init = TypeVar("Init", bound=Callable[..., None])


def constructor(init: Init) -> Init:
    """Its errors name the layer and the line that made it, and a call in the earlier form is shown the present one."""
    kind = init.__qualname__.partition(".")[0]
    parameters = list(inspect.signature(init).parameters.values())[1:]
    shown = [p.name for p in parameters if p.default is p.empty] or [f"{p.name}={p.default!r}" for p in parameters[:2]]

    @functools.wraps(init)
    def checked(self: Layer, *args: Any, **kwargs: Any) -> None:
        with blaming(kind):
            if "name_scope" in kwargs or (args and isinstance(args[0], str)):
                raise NotSupportedError(
                    f"a name is no longer the first argument; write {kind}({', '.join(shown)}, ...)"
                )
            init(self, *args, **kwargs)

    return checked  # type: ignore[return-value]


class FC(Layer):
    """It can be imported, as earlier programs do, but making one says what to write instead."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotSupportedError(
            "dygraph.FC is not supported; write Linear(input_dim, output_dim, param_attr, bias_attr, act), "
            "after layers.reshape(x, [-1, input_dim]) if x has more than two axes"
        )
