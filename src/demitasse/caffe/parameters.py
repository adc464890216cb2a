"""A net's parameters: who shares them, and their multipliers."""

from dataclasses import dataclass
from typing import Any

from demitasse.caffe.blob import Weight
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.node import Node
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.wiring import mistake_in


@dataclass(eq=False)
class Learnable:
    """What the solver updates once, however many layers use it. A multiplier is None until a layer gives it."""

    blob: Weight
    node: Node
    is_statistic: bool
    lr_mult: float | None = None
    decay_mult: float | None = None

    @property
    def rate_factor(self) -> float:
        return 1.0 if self.lr_mult is None else self.lr_mult

    @property
    def decay_factor(self) -> float:
        return 1.0 if self.decay_mult is None else self.decay_mult


@dataclass(eq=False)
class Use:
    """One blob of one layer. `owner` is the position of the first use of a shared one, or -1 for that itself."""

    node: Node
    index: int
    name: str
    owner: int
    learnable: Learnable

    @property
    def blob(self) -> Weight:
        return self.node.layer.blobs[self.index]


class Parameters:
    def __init__(self) -> None:
        self.uses: list[Use] = []
        self.learnables: list[Learnable] = []
        self.by_name: dict[str, int] = {}

    def add(self, node: Node) -> None:
        layer, specs = node.layer, node.message.param
        if len(specs) > len(layer.blobs):
            problem = f"it has {len(specs)} `param` blocks, but only {len(layer.blobs)} parameters"
            raise mistake_in(node.message, problem)
        for index, blob in enumerate(layer.blobs):
            spec = specs[index] if index < len(specs) else caffe_pb2.ParamSpec()
            owner = self.by_name.get(spec.name, -1)
            if owner < 0:
                learnable = Learnable(blob, node, isinstance(layer, FunctionLayer) and index in layer._statistics)
                self.learnables.append(learnable)
                if spec.name:
                    self.by_name[spec.name] = len(self.uses)
            else:
                learnable = self.uses[owner].learnable
                _share(node, blob, spec, learnable)
            _take_multipliers(node, spec, learnable)
            self.uses.append(Use(node, index, spec.name, owner, learnable))

    def add_statistics(self, node: Node, first: int) -> None:
        """Note a layer's late blobs, from `first` on. They are saved and loaded, but a solver never knows of them."""
        for index, blob in enumerate(node.layer.blobs[first:], first):
            self.uses.append(Use(node, index, "", -1, Learnable(blob, node, is_statistic=True, lr_mult=0.0)))

    def share(self) -> None:
        """Make every use of a shared parameter its owner's data and diff."""
        for use in self.uses:
            use.blob._share_data(use.learnable.blob)
            use.blob._diff = use.learnable.blob._diff


def _share(node: Node, blob: Weight, spec: Any, learnable: Learnable) -> None:
    owner = learnable.blob
    if blob.shape != owner.shape and (spec.share_mode != spec.PERMISSIVE or blob.count != owner.count):
        problem = f"it needs the parameter {spec.name!r} in the shape {blob.shape}"
        raise mistake_in(node.message, f"{problem}, but layer {learnable.node.label} made it {owner.shape}")
    blob._data, blob._diff = owner._data, owner._diff


def _take_multipliers(node: Node, spec: Any, learnable: Learnable) -> None:
    if learnable.is_statistic:
        if spec.HasField("lr_mult") and spec.lr_mult:
            problem = f"it has `lr_mult: {spec.lr_mult:g}` for a statistic, which is not learnt, and so needs 0"
            raise mistake_in(node.message, problem)
        learnable.lr_mult = 0.0
    for name in filter(spec.HasField, ["lr_mult", "decay_mult"]):
        given, earlier = getattr(spec, name), getattr(learnable, name)
        if earlier not in (None, given):
            problem = f"it gives the shared parameter {spec.name!r} the {name} {given:g}, but another layer {earlier:g}"
            raise mistake_in(node.message, problem)
        setattr(learnable, name, given)
