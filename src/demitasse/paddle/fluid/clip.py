"""Limits on gradients, for an optimizer's `grad_clip`."""

from collections.abc import Callable, Iterable
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.warning import warn
from demitasse.core.watched import Watched
from demitasse.ops.rules import real_number
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode, mode
from demitasse.paddle.fluid.graph.operators import Role, as_list, name_of
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Parameter
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.fluid.optimizing.operating import Pairs, operate, updating
from demitasse.paddle.unsupported import refusing

__all__ = [
    "ClipByGlobalNorm",
    "ClipByNorm",
    "ClipByValue",
    "GradientClipBase",
    "GradientClipByGlobalNorm",
    "GradientClipByNorm",
    "GradientClipByValue",
    "set_gradient_clip",
]
__getattr__ = refusing(__name__, __all__)

Choice = Callable[[Var], bool] | None


class GradientClipBase(Watched):
    """Call it on pairs of a parameter and its gradient. With `need_clip`, it only clips the parameters that pass."""

    def __init__(self, need_clip: Choice = None) -> None:
        if not (need_clip is None or callable(need_clip)):
            raise DTypeError(f"{type(self).__name__} got need_clip={need_clip!r}, but needs a function of a parameter")
        self._need_clip_func = need_clip

    def __call__(self, params_grads: Iterable[tuple[Var, Var]]) -> list[tuple[Var, Var]]:
        pairs = [(p, g) for p, g in params_grads if g is not None]
        return _with_clipped(pairs, self, [place for place, (p, _) in enumerate(pairs) if self._wants(p)])

    def _wants(self, parameter: Var) -> bool:
        return self._need_clip_func is None or bool(self._need_clip_func(parameter))

    def _clipped(self, gradients: list[Var]) -> list[Var]:
        raise NotImplementedError(f"{type(self).__name__} needs a method __call__(params_grads)")


def _with_clipped(pairs: Pairs, clip: GradientClipBase, places: list[int]) -> list[tuple[Var, Var]]:
    with updating(pairs):
        clipped = dict(zip(places, clip._clipped([pairs[n][1] for n in places]) if places else (), strict=True))
    return [(p, clipped.get(place, g)) for place, (p, g) in enumerate(pairs)]


class GradientClipByValue(GradientClipBase):
    """Limits each element. `min` is by default `-max`."""

    def __init__(self, max: float, min: float | None = None, need_clip: Choice = None) -> None:
        super().__init__(need_clip)
        self.max, self.min = float(max), -float(max) if min is None else float(min)
        if not self.min < self.max:
            raise ArgumentError(f"{type(self).__name__} got min={self.min} and max={self.max}, but needs min < max")

    def _clipped(self, gradients: list[Var]) -> list[Var]:
        return [operate("clip_gradient_by_value", {"X": g}, min=self.min, max=self.max)[0] for g in gradients]

    def __str__(self) -> str:
        return f"Gradient Clip By Value, min = {self.min:f}, max={self.max:f}"


class GradientClipByNorm(GradientClipBase):
    """Scales each gradient so that its L2 norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float, need_clip: Choice = None) -> None:
        super().__init__(need_clip)
        with locating(type(self).__name__):
            self.clip_norm = real_number(clip_norm, "clip_norm", 0)

    def _clipped(self, gradients: list[Var]) -> list[Var]:
        return [operate("clip_gradients_by_norm", {"X": g}, max_norm=self.clip_norm)[0] for g in gradients]

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"


class GradientClipByGlobalNorm(GradientClipBase):
    """Scales all gradients alike, so that their joint L2 norm is at most `clip_norm`.

    Under `set_gradient_clip`, those with one `group_name` count together.

        g * clip_norm / max(norm, clip_norm)
    """

    def __init__(self, clip_norm: float, group_name: str = "default_group", need_clip: Choice = None) -> None:
        super().__init__(need_clip)
        with locating(type(self).__name__):
            self.clip_norm, self.group_name = real_number(clip_norm, "clip_norm", 0), group_name

    def _clipped(self, gradients: list[Var]) -> list[Var]:
        return operate("clip_gradients_by_norm", {"X": gradients}, max_norm=self.clip_norm)

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"


def require_clip(clip: Any, what: str) -> None:
    if not isinstance(clip, GradientClipBase):
        raise DTypeError(f"{what} got {clip!r}, but needs a limit such as fluid.clip.GradientClipByGlobalNorm(5.0)")


def set_gradient_clip(clip: GradientClipBase, param_list: Any = None, program: Program | None = None) -> None:
    """Have later calls of `minimize` clip these parameters, by default all that the program has by now."""
    require_clip(clip, "set_gradient_clip")
    if in_dygraph_mode():
        raise ArgumentError("set_gradient_clip is for programs; in dygraph mode, give the optimizer a grad_clip")
    block = (program or mode.main).global_block()
    chosen = block.all_parameters() if param_list is None else [block.var(name_of(p)) for p in as_list(param_list)]
    updated = {name for op in block.ops if op._role is Role.OPTIMIZE for name in op.output("ParamOut")}
    trained = [p.name for p in chosen if isinstance(p, Parameter) and p.trainable]
    if updated.issuperset(trained):
        message = "set_gradient_clip finds no parameter to clip: call it after the layers, and before minimize"
        warn(message)
    for parameter in chosen:
        if not isinstance(parameter, Parameter):
            raise DTypeError(f"set_gradient_clip got {parameter.name}, which is no parameter")
        parameter.gradient_clip_attr = clip


def clipped_as_set(pairs: Pairs) -> list[tuple[Var, Var]]:
    """Apply what `set_gradient_clip` has asked for."""
    groups: dict[Any, tuple[GradientClipBase, list[int]]] = {}
    for place, (parameter, _) in enumerate(pairs):
        if (clip := getattr(parameter, "gradient_clip_attr", None)) is not None and clip._wants(parameter):
            first, places = groups.setdefault(getattr(clip, "group_name", clip), (clip, []))
            if isinstance(first, GradientClipByGlobalNorm) and first.clip_norm != clip.clip_norm:
                limits = f"{first.clip_norm} and {clip.clip_norm}"
                raise ArgumentError(f"the clipping group {clip.group_name!r} has the limits {limits}, but needs one")
            places.append(place)
    for clip, places in groups.values():
        pairs = _with_clipped(pairs, clip, places)
    return list(pairs)


ClipByGlobalNorm = GradientClipByGlobalNorm
ClipByNorm = GradientClipByNorm
ClipByValue = GradientClipByValue
