"""The layers whose tops a script fills: Input, and Python."""

import importlib
from typing import Any

from demitasse.caffe.errors import DefinitionError, MissingModuleError, suggestion
from demitasse.caffe.layer import Blobs, Layer
from demitasse.caffe.registry import TYPES, LayerType, register_layer


@register_layer("Input", bottoms=0, tops=(1, None))
class Input(Layer):
    """The net's inputs. Its tops keep what the script wrote, so a pass skips it."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        shapes = self.layer_param.input_param.shape
        if len(shapes) not in (0, 1, len(top)):
            raise DefinitionError(f"it has {len(shapes)} shapes, but needs one, or one for each of {len(top)} tops")
        for index, blob in enumerate(top if shapes else ()):
            blob.reshape(*shapes[index % len(shapes)].dim)


def _python_layer(message: Any, top_count: int) -> Layer:
    """A subclass of `caffe.Layer` that works on blobs with NumPy. The net is compiled on either side of it."""
    options = message.python_param
    if not (options.module and options.layer):
        raise DefinitionError("it needs a `module` and a `layer` in its python_param")
    try:
        module = importlib.import_module(options.module)
    except ModuleNotFoundError as error:
        if not f"{options.module}.".startswith(f"{error.name}."):
            raise  # it is the module that lacks something
        raise MissingModuleError(f"there is no module {options.module!r}: put its folder on PYTHONPATH") from None
    kind = getattr(module, options.layer, None)
    if not (isinstance(kind, type) and issubclass(kind, Layer)):
        others = [name for name, item in vars(module).items() if isinstance(item, type) and issubclass(item, Layer)]
        problem = f"the module {options.module} has no subclass of caffe.Layer named {options.layer!r}"
        raise DefinitionError(problem + suggestion(options.layer, others))
    layer = kind(message)
    if "blobs" not in vars(layer):  # its own constructor left ours out
        Layer.__init__(layer, message)
    layer.param_str = options.param_str
    return layer


TYPES["Python"] = LayerType(_python_layer, _python_layer)
