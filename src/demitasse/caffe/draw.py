"""A net's description as a Graphviz drawing. The net is not built, so its layers' types need not be known."""

import importlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from demitasse.caffe import registry
from demitasse.caffe.errors import DefinitionError, UsageError
from demitasse.caffe.files import definitions
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.errors import MissingPackageError
from demitasse.core.extras import import_from_extra
from demitasse.io.atomic import write_atomically

__all__ = [
    "BLOB_STYLE",
    "LAYER_STYLE_DEFAULT",
    "NEURON_LAYER_STYLE",
    "choose_color_by_layertype",
    "draw_net",
    "draw_net_to_file",
    "get_edge_label",
    "get_layer_label",
    "get_layer_lr_mult",
    "get_pooling_types_dict",
    "get_pydot_graph",
]

# Layers are boxes rather than records, in whose labels <, >, {, } and | are markup.
LAYER_STYLE_DEFAULT = {"shape": "box", "style": "filled", "fillcolor": "#6495ED"}
NEURON_LAYER_STYLE = {"shape": "box", "style": "filled", "fillcolor": "#90EE90"}  # for layers that work in place
BLOB_STYLE = {"shape": "octagon", "style": "filled", "fillcolor": "#E0E0E0"}

_COLOURS = {"Convolution": "#FF5050", "Deconvolution": "#FF5050", "InnerProduct": "#CC33FF", "Pooling": "#FF9900"}
_CONVOLUTIONS = "Convolution", "Deconvolution"
_WEIGHTED = *_CONVOLUTIONS, "InnerProduct"
_TEXT_FORMATS = "dot", "gv", "raw"

# One name for a node or two for an edge, and attributes, which are quoted already.
_Statement = tuple[tuple[str, ...], dict[str, str]]


def draw_net(
    caffe_net: Any, rankdir: str, ext: str = "png", phase: int | None = None, display_lrm: bool = False
) -> bytes:
    """Return a drawing of a NetParameter in the format `ext`. All but dot, gv and raw need Graphviz.

    `rankdir` is the direction: LR, RL, TB or BT. With a `phase`, only its layers are drawn. `display_lrm` adds the
    multipliers of the learning rate.
    """
    net, ext = _upgraded(caffe_net), ext.lower()
    lines = [f"digraph {_quoted(net.name or 'Net')} {{", f"  rankdir={rankdir};"]
    for names, attributes in _statements(net, rankdir, True, phase, display_lrm):
        lines.append(f"  {' -> '.join(names)} [{', '.join(f'{key}={value}' for key, value in attributes.items())}];")
    source = "\n".join([*lines, "}\n"]).encode()
    return source if ext in _TEXT_FORMATS else _rendered(source, ext)


def draw_net_to_file(
    caffe_net: Any,
    filename: str | os.PathLike[str],
    rankdir: str = "LR",
    phase: int | None = None,
    display_lrm: bool = False,
) -> None:
    """Write what `draw_net` gives, in the format that the file's suffix names."""
    _, dot, ext = Path(filename).name.rpartition(".")
    if not dot:
        raise UsageError(f"{filename} needs a suffix that names a format, such as .png, .svg or .dot")
    write_atomically(filename, draw_net(caffe_net, rankdir, ext, phase, display_lrm))


def get_pydot_graph(
    caffe_net: Any, rankdir: str, label_edges: bool = True, phase: int | None = None, display_lrm: bool = False
) -> Any:
    """Return the graph of `draw_net` as an object of the package pydot, or else pydotplus."""
    pydot, net = _pydot(), _upgraded(caffe_net)
    graph = pydot.Dot(_quoted(net.name or "Net"), graph_type="digraph", rankdir=rankdir)
    for names, attributes in _statements(net, rankdir, label_edges, phase, display_lrm):
        if len(names) == 1:
            graph.add_node(pydot.Node(*names, **attributes))
        else:
            graph.add_edge(pydot.Edge(*names, **attributes))
    return graph


def _pydot() -> Any:
    for name in "pydot", "pydotplus":
        with suppress(ImportError):
            return importlib.import_module(name)
    raise MissingPackageError("get_pydot_graph needs `pip install pydot`; draw_net and draw_net_to_file do not")


def _rendered(source: bytes, ext: str) -> bytes:
    instead = "draw to a .dot file, which needs nothing"
    graphviz = import_from_extra("plots", "graphviz", f"drawing a {ext}", instead)
    if ext not in graphviz.FORMATS:
        raise UsageError(f"Graphviz has no format {ext!r}; common ones are png, svg, pdf, jpg and dot")
    try:
        return bytes(graphviz.pipe("dot", ext, source, quiet=True))
    except graphviz.ExecutableNotFound:
        raise MissingPackageError(
            f"drawing a {ext} needs Graphviz's program `dot` on the PATH; install it with `apt install graphviz`, "
            f"`brew install graphviz` or `conda install graphviz`, or {instead}"
        ) from None
    except graphviz.CalledProcessError as error:
        raise UsageError(f"Graphviz could not draw a {ext}: {error.stderr.decode(errors='replace').strip()}") from None


def _upgraded(caffe_net: Any) -> Any:
    return definitions.read_net(caffe_net, registry.TYPES)


def _statements(
    net: Any, rankdir: str, label_edges: bool, phase: int | None, display_lrm: bool
) -> Iterator[_Statement]:
    if rankdir.upper() not in ("LR", "RL", "TB", "BT"):
        raise UsageError(f"rankdir is {rankdir!r}, but needs to be 'LR', 'RL', 'TB' or 'BT'")
    if phase not in (None, caffe_pb2.TRAIN, caffe_pb2.TEST):
        raise UsageError(f"phase is {phase!r}, but needs to be caffe.TRAIN, caffe.TEST or None")

    def node(name: str, label: str, style: dict[str, str]) -> _Statement:
        return (name,), {"label": label} | {key: _quoted(str(value)) for key, value in style.items()}

    # Nodes go by number, since a net's names may repeat, and may hold what DOT would read as a port.
    blobs: dict[str, str] = {}
    for number, layer in enumerate(layer for layer in net.layer if phase is None or _is_in(phase, layer)):
        name, in_place = f"layer{number}", len(layer.top) == 1 and layer.top == layer.bottom
        coloured = LAYER_STYLE_DEFAULT | {"fillcolor": choose_color_by_layertype(layer.type)}
        yield node(name, get_layer_label(layer, rankdir, display_lrm), NEURON_LAYER_STYLE if in_place else coloured)
        for blob in *layer.bottom, *layer.top:
            if blob not in blobs:
                blobs[blob] = f"blob{len(blobs)}"
                yield node(blobs[blob], _quoted(blob), BLOB_STYLE)
        for blob in layer.bottom:
            yield (blobs[blob], name), {}
        for blob in layer.top:
            label = get_edge_label(layer).strip('"') if label_edges else ""
            yield (name, blobs[blob]), {"label": _quoted(label)} if label else {}


def _is_in(phase: int, layer: Any) -> bool:
    """Tell whether the phase alone admits a layer. Those of all stages and levels are drawn."""
    if layer.include and layer.exclude:
        raise DefinitionError(f"layer {layer.name} has both include and exclude rules, but may have only one kind")
    if layer.include:
        return any(not rule.HasField("phase") or rule.phase == phase for rule in layer.include)
    return not any(rule.HasField("phase") and rule.phase == phase for rule in layer.exclude)


def _quoted(text: str) -> str:
    """A DOT string that shows as `text`. Within one, Graphviz reads backslashes and HTML entities."""
    return '"' + text.translate(str.maketrans({"\\": r"\\", '"': r"\"", "&": "&amp;", "\n": r"\n", "\0": ""})) + '"'


def get_layer_label(layer: Any, rankdir: str, display_lrm: bool = False) -> str:
    """Return a layer's name, type and window as a quoted DOT string: on one line if the drawing runs up or down."""
    parts = [layer.name, f"({layer.type})"]
    if layer.type == "Pooling":
        options = layer.pooling_param
        parts[1] = f"(Pooling {get_pooling_types_dict()[options.pool]})"
        parts += ["global"] if options.global_pooling else _window(options)
    elif layer.type in _CONVOLUTIONS:
        parts += _window(layer.convolution_param)
    if display_lrm and layer.type in _WEIGHTED and any(rates := get_layer_lr_mult(layer)):
        parts.append(f"lr mult: {', '.join(str(float(f'{rate:g}')) for rate in rates)}")
    return _quoted((" " if rankdir in ("TB", "BT") else "\n").join(parts))


def _window(options: Any) -> list[str]:
    lines = []
    for field, stem, default in ("kernel_size", "kernel", 1), ("stride", "stride", 1), ("pad", "pad", 0):
        sizes = getattr(options, field)
        if options.HasField(f"{stem}_h") or options.HasField(f"{stem}_w"):
            sizes = getattr(options, f"{stem}_h"), getattr(options, f"{stem}_w")
        text = "x".join(map(str, [sizes] if isinstance(sizes, int) else sizes or [default]))
        lines.append(f"{field.replace('_', ' ')}: {text}")
    return lines


def get_edge_label(layer: Any) -> str:
    """Return the label of the edges that leave a layer: its batch size, its number of outputs, or an empty `""`."""
    if layer.type == "Data":
        return f"Batch {layer.data_param.batch_size}"
    if layer.type in _WEIGHTED:
        return str((layer.convolution_param if layer.type in _CONVOLUTIONS else layer.inner_product_param).num_output)
    return '""'


def get_layer_lr_mult(layer: Any) -> tuple[float, float]:
    """Return the `lr_mult` of the weight and of the bias of a Convolution, Deconvolution or InnerProduct."""
    if layer.type not in _WEIGHTED or len(layer.param) > 2:
        raise UsageError(f"layer {layer.name} needs to be one of {', '.join(_WEIGHTED)}, with at most two params")
    weight, bias, *_ = *(param.lr_mult for param in layer.param), 1.0, 1.0
    return weight, bias


def get_pooling_types_dict() -> dict[int, str]:
    """Return the names of the kinds of pooling, by number."""
    return {number: name for name, number in caffe_pb2.PoolingParameter.PoolMethod.items()}


def choose_color_by_layertype(layertype: str) -> str:
    """Return the colour of a type's boxes."""
    return _COLOURS.get(layertype, LAYER_STYLE_DEFAULT["fillcolor"])
