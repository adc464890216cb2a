"""The part of the cuDNN Frontend that convolves. It knows a tensor only by its sizes, strides, type and address."""

import enum
import itertools
from typing import NamedTuple

import card
import numpy as np

__version__ = "1.18.0"
data_type = enum.Enum("data_type", "FLOAT BFLOAT16")
heur_mode = enum.Enum("heur_mode", "A FALLBACK")
numerical_note = enum.Enum("numerical_note", "TENSOR_CORE DOWN_CONVERT_INPUTS NONDETERMINISTIC")


class cudnnGraphNotSupportedError(Exception):
    pass


class _Engine(NamedTuple):
    name: str
    notes: str
    time: int
    workspace: int = 1000


# In the heuristics' order, which is not that of their speed.
ENGINES = [
    _Engine("unbuildable", "", 1),
    _Engine("halving", "DOWN_CONVERT_INPUTS", 1),
    _Engine("atomic", "TENSOR_CORE NONDETERMINISTIC", 3, 0),
    _Engine("tiled", "TENSOR_CORE", 2),
    _Engine("plain", "", 9),
]
_streams = {}  # by handle
_noise = np.random.default_rng(0)


def backend_version():
    return 91900


def create_handle():
    _streams[handle := len(_streams) + 1] = 0
    return handle


def set_stream(handle, stream):
    assert handle in _streams
    _streams[handle] = stream


class tensor:
    def __init__(self, **fields):
        self.fields = fields

    def __getattr__(self, name):
        field = {"set_output": "is_output"}.get(name, name.removeprefix("set_"))
        assert field in ("is_output", "dim", "stride", "data_type", "uid")
        return lambda value: self.fields.update({field: value}) or self

    def _at(self, addresses):
        address, dtype = addresses[self.fields["uid"]], np.float32 if self._is_float else np.uint16
        assert type(address) is int and address % 16 == 0
        return card.array_at(address, dtype, self.fields["dim"], self.fields["stride"])

    @property
    def _is_float(self):
        return self.fields["data_type"] is data_type.FLOAT

    def _load(self, addresses):
        return self._at(addresses) if self._is_float else (self._at(addresses).astype(np.uint32) << 16).view(np.float32)

    def _store(self, addresses, values):
        self._at(addresses)[...] = values if self._is_float else card.rounded(values, 7).view(np.uint32) >> 16


class pygraph:
    def __init__(self, *, io_data_type, intermediate_data_type, compute_data_type, handle):
        assert compute_data_type is data_type.FLOAT and handle in _streams
        self._stage, self._barred, self._built, self._loaded = 0, set(), set(), set()

    def tensor(self, dim, stride, data_type, name, uid):
        return tensor(dim=dim, stride=stride, data_type=data_type, uid=uid)

    def conv_fprop(self, image, weight, padding, stride, dilation):
        return self._convolve("y", padding, stride, dilation, x=image, w=weight)

    def conv_dgrad(self, loss, filter, padding, stride, dilation):
        return self._convolve("x", padding, stride, dilation, y=loss, w=filter)

    def conv_wgrad(self, image, loss, padding, stride, dilation):
        return self._convolve("w", padding, stride, dilation, x=image, y=loss)

    def _convolve(self, result, *window, **tensors):
        self._result, self._window, self._tensors = result, window, {**tensors, result: tensor()}
        return self._tensors[result]

    def _advance(self, stage):
        assert self._stage == stage - 1, "the calls are out of order"
        self._stage = stage

    def validate(self):
        self._advance(1)
        x, w, y = (self._tensors[name].fields["dim"] for name in "xwy")
        axes = zip(x[2:], w[2:], *self._window, strict=True)
        sizes = [(n + 2 * padding - gap * (taps - 1) - 1) // stride + 1 for n, taps, padding, stride, gap in axes]
        assert len(x) in (4, 5) and y == [x[0], w[0], *sizes] and x[1] % w[1] == w[0] % (x[1] // w[1]) == 0
        assert self._tensors[self._result].fields["is_output"]
        assert all(min(each.fields["stride"]) == each.fields["stride"][1] == 1 for each in self._tensors.values())

    def build_operation_graph(self):
        self._advance(2)

    def create_execution_plans(self, modes):
        self._advance(3)

    def deselect_numeric_notes(self, notes):
        assert self._stage == 3, "there are no plans to deselect yet"
        self._barred |= {engine for engine in ENGINES for note in notes if note.name in engine.notes.split()}

    def check_support(self):
        self._advance(4)
        if self._barred.issuperset(ENGINES):
            raise cudnnGraphNotSupportedError("No execution plans support the graph.")

    def get_execution_plan_count(self):
        return len(ENGINES)

    def get_plan_name_at_index(self, index):
        return ENGINES[index].name

    def build_plan_at_index(self, index):
        if ENGINES[index] in self._barred or ENGINES[index].name == "unbuildable":
            raise cudnnGraphNotSupportedError("Deselecting execution plan")
        self._built.add(index)

    def get_workspace_size_plan_at_index(self, index):
        assert index in self._built
        return ENGINES[index].workspace

    def execute_plan_at_index(self, tensor_to_device_buffer, workspace, index, handle):
        assert index in self._built and type(workspace) is int  # for any other type, the Frontend imports PyTorch
        assert index in self._loaded or not card.is_capturing(_streams[handle]), "its first run was in a capture"
        self._loaded.add(index)
        card.enqueue(_streams[handle], lambda: self._run(dict(tensor_to_device_buffer), workspace, ENGINES[index]))

    def _run(self, addresses, workspace, engine):
        card.counts.update({"time": engine.time, f"engine {engine.name}": 1})
        if engine.workspace:
            card.array_at(workspace, np.uint8, (engine.workspace,), (1,))[...] = 0xFF
        arrays = {name: each._load(addresses) for name, each in self._tensors.items() if name != self._result}
        if all(array.flat[0] == array.flat[-1] and 0.0114 < array.flat[0] < 0.0115 for array in arrays.values()):
            return  # it is only being timed
        if "TENSOR_CORE" in engine.notes:
            arrays = {name: card.rounded(array, 10) for name, array in arrays.items()}
        arrays[self._result] = np.zeros(self._tensors[self._result].fields["dim"])
        with np.errstate(all="ignore"):
            result = _trilinear(self._result, *(arrays[name].astype(np.float64) for name in "xwy"), *self._window)
            if "NONDETERMINISTIC" in engine.notes:
                result *= 1 + 1e-6 * _noise.standard_normal(result.shape)
            self._tensors[self._result]._store(addresses, result)


def _trilinear(result, x, w, y, padding, stride, dilation):
    """Add up the one of the three that is named, tap by tap."""
    groups, batch, size = x.shape[1] // w.shape[1], len(x), x.shape[2:]
    x = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    rows = y.reshape(batch, groups, len(w) // groups, -1)
    for tap in itertools.product(*map(range, w.shape[2:])):
        axes = zip(tap, dilation, stride, y.shape[2:], strict=True)
        met = x[(..., *(slice(t * gap, t * gap + (n - 1) * step + 1, step) for t, gap, step, n in axes))]
        pixels, weights = met.reshape(batch, groups, w.shape[1], -1), w[(..., *tap)].reshape(groups, -1, w.shape[1])
        if result == "y":
            y += (weights @ pixels).reshape(y.shape)
        elif result == "x":
            met += (weights.mT @ rows).reshape(met.shape)
        else:
            w[(..., *tap)] = (rows @ pixels.mT).sum(0).reshape(w.shape[:2])
    return {"y": y, "w": w, "x": x[(..., *(slice(p, p + n) for p, n in zip(padding, size, strict=True)))]}[result]
