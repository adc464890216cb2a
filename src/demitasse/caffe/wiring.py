"""From a net's description to the layers that are in it: the rules of its state, and the Splits that Caffe adds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from demitasse.caffe.errors import DefinitionError, suggestion
from demitasse.caffe.files.extensions import place_of
from demitasse.caffe.proto import caffe_pb2

Top = tuple[int, int]  # a layer's index, and the top's


def label_of(layer: Any) -> str:
    """How errors name a layer."""
    return f"{layer.name} ({', '.join(filter(None, [layer.type, place_of(layer)]))})"


def mistake_in(layer: Any, problem: str) -> DefinitionError:
    return DefinitionError(f"layer {label_of(layer)}: {problem}")


def state_meets_rule(state: Any, rule: Any, layer_name: str = "") -> bool:
    """Whether a NetState meets all the conditions of a NetStateRule."""
    stages = set(state.stage)
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and stages.issuperset(rule.stage)
        and stages.isdisjoint(rule.not_stage)
    )


def is_included(layer: Any, state: Any) -> bool:
    if layer.include and layer.exclude:
        raise mistake_in(layer, "it has both `include` and `exclude` rules, but may have only one kind")
    if layer.include:
        return any(state_meets_rule(state, rule) for rule in layer.include)
    return not any(state_meets_rule(state, rule) for rule in layer.exclude)


def filter_net(param: Any) -> Any:
    """Return a copy of a NetParameter with only the layers that its state admits."""
    filtered = type(param)()
    filtered.CopyFrom(param)
    for index in reversed(range(len(param.layer))):
        if not is_included(param.layer[index], param.state):
            del filtered.layer[index]
    return filtered


def with_splits(layers: Sequence[Any], left_out: Sequence[Any]) -> Iterator[Any]:
    """Yield the layers, changed so that no top has two readers. A loss weight counts as one, the first."""
    sources = _sources(layers, left_out)
    readers = Counter(source for of_layer in sources for source in of_layer)
    unread: dict[Top, Iterator[str]] = {}
    for index, layer in enumerate(layers):
        for position, source in enumerate(sources[index]):
            if source in unread:
                layer.bottom[position] = next(unread[source])
        splits = []
        for position, name in enumerate(layer.top):
            weight = layer.loss_weight[position] if position < len(layer.loss_weight) else 0
            if (count := readers[index, position] + bool(weight)) > 1:
                split_name = f"{name}_{layer.name}_{position}_split"
                tops = [f"{split_name}_{k}" for k in range(count)]
                splits.append(caffe_pb2.LayerParameter(name=split_name, type="Split", bottom=[name], top=tops))
                if weight:
                    splits[-1].loss_weight.extend([weight] + [0] * (count - 1))
                    layer.loss_weight[position] = 0
                unread[index, position] = iter(tops[bool(weight) :])
        yield layer
        yield from splits


def _sources(layers: Sequence[Any], left_out: Sequence[Any]) -> list[list[Top]]:
    """For each layer, who last wrote each of its bottoms."""
    writers: dict[str, Top] = {}
    sources = []
    for index, layer in enumerate(layers):
        for name in layer.bottom:
            if name not in writers:
                hint = _where_else(name, layers[index + 1 :], left_out) or suggestion(name, writers)
                raise mistake_in(layer, f"no layer before it has its bottom {name!r} as a top{hint}")
        sources.append([writers[name] for name in layer.bottom])
        writers.update({name: (index, position) for position, name in enumerate(layer.top)})
    return sources


def _where_else(name: str, later: Sequence[Any], left_out: Sequence[Any]) -> str:
    for layers, reason in (left_out, "its rules leave it out of this phase, level or stage"), (later, "it comes later"):
        for layer in layers:
            if name in layer.top and name not in layer.bottom:
                return f"; layer {label_of(layer)} has, but {reason}"
    return ""
