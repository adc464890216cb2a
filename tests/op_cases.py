"""The one list of cases for all ops. `ops/test_cases.py` checks each one's values, gradients, shapes and kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import box_oracles
import numpy as np
import op_oracles as oracle
import sequence_oracles

from demitasse import Ragged, ops
from demitasse.ops import elementwise
from demitasse.ops.aggregates import extreme, product
from demitasse.ops.boxes import decode_boxes
from demitasse.ops.checks import Caution, WarnWhere
from demitasse.ops.covering_pool import adaptive_avg_pool, adaptive_max_pool
from demitasse.ops.division import truncate_divide
from demitasse.ops.embedding import FirstPlaces
from demitasse.ops.fused import ChannelSum
from demitasse.ops.noticing import notice_gradient
from demitasse.ops.patches import patches
from demitasse.ops.placing import Spread
from demitasse.ops.probabilities import label_cross_entropy, remembering_softmax, target_cross_entropy
from demitasse.ops.recurrent import lstm_cell, scan
from demitasse.ops.region_pool import region_max_pool
from demitasse.ops.response_norm import response_norm_across_channels, response_norm_within_channels
from demitasse.ops.roc import area_under_roc, score_histograms
from demitasse.ops.slopes import clip_gradient, with_slope
from demitasse.ops.suppression import detect

N = None  # the batch size, which is also tried as 0 and as unknown


@dataclass(frozen=True)
class Input:
    shape: tuple
    draw: Callable

    def array(self, generator, batch, dtype):
        array = np.asarray(self.draw(generator, tuple(batch if size is N else size for size in self.shape)))
        return array.astype(dtype) if array.dtype.kind == "f" else array


def real(*shape):
    return Input(shape, lambda generator, shape: generator.standard_normal(shape))


def positive(*shape):
    return Input(shape, lambda generator, shape: generator.uniform(0.5, 2, shape))


def whole(*shape, below, least=0):
    return Input(shape, lambda generator, shape: generator.integers(least, below, shape))


def truth(*shape):
    return Input(shape, lambda generator, shape: generator.random(shape) < 0.5)


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable
    expected: Callable
    inputs: tuple
    orders: int  # of the gradients that finite differences can check
    takes_empty: bool

    def arrays(self, dtype, batch=2):
        generator = np.random.default_rng(0)
        return [x.array(generator, batch, dtype) for x in self.inputs]


CASES = []


def case(name, expected, *inputs, call=None, orders=2, takes_empty=True, **options):
    """Add a case for the op `name`, or for `call`, which uses it. Both it and `expected` get the `options`."""
    function = call or getattr(ops, name, None) or getattr(elementwise, name)
    CASES.append(Case(name, partial(function, **options), partial(expected, **options), inputs, orders, takes_empty))


def same(name, function, *inputs, **settings):
    """Add a case that reads alike for tensors and for NumPy's arrays."""
    case(name, function, *inputs, call=function, **settings)


X, POSITIVE, PAIR = real(N, 3, 4), positive(N, 3, 4), (real(N, 3, 4), real(3, 1))
FRACTIONS = Input((N, 3, 4), lambda generator, shape: generator.uniform(-0.8, 0.8, shape))
INTEGERS, TRUTHS = (whole(N, 3, 4, least=-3, below=4), whole(4, least=1, below=3)), (truth(N, 3, 4), truth(4))

case("negative", np.negative, X)
case("abs", np.abs, X)
case("sign", np.sign, X)
case("floor", np.floor, X)
case("ceil", np.ceil, X)
case("round", np.round, X)
case("sqrt", np.sqrt, POSITIVE)
case("exp", np.exp, X)
case("log", np.log, POSITIVE)
case("log1p", np.log1p, POSITIVE)
case("sin", np.sin, X)
case("cos", np.cos, X)
case("asin", np.arcsin, FRACTIONS)
case("acos", np.arccos, FRACTIONS)
case("atan", np.arctan, X)
case("erf", np.vectorize(math.erf, otypes=[float]), X)
case("erfinv", np.vectorize(lambda p: NormalDist().inv_cdf((p + 1) / 2) / math.sqrt(2), otypes=[float]), FRACTIONS)
case("tanh", np.tanh, X)
case("sigmoid", lambda x: (1 + np.tanh(x / 2)) / 2, X)
case("softplus", lambda x: np.log(1 + np.exp(x)), X)
case("relu", lambda x: x * (x > 0), X)
case("gate", lambda a, b: b * (a > 0), *PAIR)
case("add", np.add, *PAIR)
case("add", np.add, *INTEGERS)
case("subtract", np.subtract, *PAIR)
case("multiply", np.multiply, *PAIR)
case("multiply", np.multiply, real(), X)
case("divide", np.divide, X, positive(4))
case("floor_divide", np.floor_divide, X, positive(4))
case("floor_divide", np.floor_divide, *INTEGERS)
case("remainder", np.remainder, *PAIR)
case("remainder", np.remainder, *INTEGERS)
case("power", np.power, POSITIVE, real(4))
same("power", lambda x: x**2 + x**3 + x**0, X)
case("maximum", np.maximum, *PAIR)
case("minimum", np.minimum, *PAIR)
case("multiply_add", lambda a, b, c: a * b + c, *PAIR, real(4))
case("equal", np.equal, *INTEGERS)
case("not_equal", np.not_equal, *INTEGERS)
case("greater", np.greater, *PAIR)
case("greater", np.greater, *INTEGERS)
case("greater_equal", np.greater_equal, *INTEGERS)
case("less", np.less, *INTEGERS)
case("less_equal", np.less_equal, *INTEGERS)
case("isfinite", lambda x: x > 0, X, call=lambda x: ops.isfinite(ops.log(x)))
case("logical_not", np.logical_not, TRUTHS[0])
case("logical_and", np.logical_and, *TRUTHS)
case("logical_or", np.logical_or, *TRUTHS)
case("where", np.where, truth(3, 4), *PAIR)
case("clip", lambda x, low, high: np.clip(x, low, high), X, low=-0.5, high=0.7)
case("clip", lambda x, low: np.maximum(x, low), X, low=-0.5)
case("clip", lambda x, high: np.minimum(x, high), X, high=0.5)
case("leaky_relu", lambda x, slope: np.maximum(x, slope * x), X, slope=0.2)
case("elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), X, alpha=0.5)
case("silu", lambda x: x / (1 + np.exp(-x)), X)
same("cast", lambda x: (3 * x).astype("int32"), X)
same("cast", lambda x: x.astype("bool"), INTEGERS[0])

same("reshape", lambda x: x.reshape(-1, 6), X)
same("transpose", lambda x: x.transpose(2, 0, 1), X)
same("transpose", lambda x: x.T.reshape(-1), X)
case("flatten", lambda x, start: x.reshape(len(x), 12), X, start=1)
case("flatten", lambda x, start: x[..., None], X, start=3)
case("expand_dims", np.expand_dims, X, axis=-2)
case("squeeze", np.squeeze, real(N, 1, 4), axis=-2)
case("moveaxis", np.moveaxis, X, source=0, destination=-1)
case("broadcast_to", np.broadcast_to, real(3, 1), shape=(2, 3, 4))
case("full", lambda shape, value: np.full(shape, value), shape=(2, 3), value=1.5)
case("zeros", np.zeros, shape=(2, 0))
case("ones", np.ones, shape=3, dtype="int32")
case("arange", lambda count: np.arange(count), count=4)
case("concatenate", lambda *x: np.concatenate(x, 1), X, real(N, 2, 4), call=lambda *x: ops.concatenate(x, 1))
case("concatenate", lambda *x: np.concatenate(x), X, real(1, 3, 4), call=lambda *x: ops.concatenate(x))
case("stack", lambda *x: np.stack(x, -1), X, X, call=lambda *x: ops.stack(x, -1))
case("split", lambda x, sizes, axis: np.split(x, [1, 1], axis), X, sizes=[1, 0, 3], axis=2)
case("pad", lambda x, widths, value: np.pad(x, [(0, 0), *widths], constant_values=value), X,
     widths=[(1, 0), (2, 3)], value=7)  # fmt: skip
case("stop_gradient", lambda x: x, X, orders=0)

same("getitem", lambda x: x[:, -1], X)
same("getitem", lambda x: x[..., None, ::-2], X)
same("getitem", lambda x: x[1:, 2:0:-1, 5:], X)
same("getitem", lambda x, rows: x[rows], real(3, 4), whole(N, 5, least=-3, below=3))
same("getitem", lambda x, mask: x[mask], X, truth(N, 3))
case("take", np.take, X, whole(2, 5, below=3), axis=1)
case("take", np.take, real(5, 3), whole(N, 4, below=5), axis=0)
case("take_along_axis", np.take_along_axis, X, whole(N, 5, 4, below=3), axis=1)
case("embedding", lambda table, ids, sparse: table[ids], real(5, 3), whole(N, 4, below=5), sparse=False)
case("embedding", lambda table, ids, sparse: table[ids], real(5, 2, 3), whole(N, 4, below=5), sparse=True)
case("sparse_matmul", lambda columns, entries, w: (np.eye(3)[[0, 0, 2, 2, 2]].T * entries) @ w[columns],
     whole(5, below=4), real(5), real(4, 2),
     call=lambda columns, *rest: ops.sparse_matmul(Ragged(columns, [[0, 2, 2, 5]]), *rest, sparse=True))  # fmt: skip
case("first_places", lambda ids: np.array([list(ids).index(i) for i in ids]), whole(9, below=4), call=FirstPlaces())
case("scatter_add", oracle.scatter_add, X, whole(N, 3, below=4), rows=5)
case("one_hot", lambda labels, depth: np.eye(depth)[labels], whole(N, 3, below=4), depth=4)
case("argsort", partial(np.argsort, kind="stable"), INTEGERS[0], axis=1)
case("argsort", lambda x, descending: np.argsort(-x, kind="stable"), INTEGERS[0], descending=True)
case("top_k", lambda x, k, axis: (-np.sort(-x, 1)[:, :k], np.argsort(-x, 1)[:, :k]), X, k=2, axis=1)
case("nonzero", np.flatnonzero, INTEGERS[0])

for name in "sum", "mean", "max", "min":
    case(name, getattr(np, name), X, takes_empty=name == "sum")
    case(name, getattr(np, name), X, axis=1, keepdims=True)
    case(name, getattr(np, name), X, axis=(-1, 0), takes_empty=name == "sum")
case("sum", np.sum, TRUTHS[0], axis=-1)
case("argmax", np.argmax, INTEGERS[0], axis=1)
case("argmax", np.argmax, X, takes_empty=False)
case("product", lambda x, axes: x.prod(axes), X, call=product, axes=(0, 2))
case("extreme", lambda x, kind, axes: x.max(axes), X, call=extreme, kind="max", axes=(1,))
case("truncate_divide", lambda a, b: (a / b).astype(a.dtype), *INTEGERS, call=truncate_divide)
case("cumsum", np.cumsum, X, axis=1)
case("logsumexp", lambda x, axis: np.log(np.exp(x).sum(axis)), X, axis=(1, 2))
case("channel_sum", lambda a, b: (a * b).sum((0, 2))[:, None], X, X, call=ChannelSum((3, 1)).__call__, orders=0)

for shapes in [
    [(N, 3), (3, 4)], [(N, 2, 3), (3, 4)], [(N, 1, 2, 3), (2, 3, 4)], [(3,), (N, 3, 4)], [(N, 3), (3,)], [(3,), (3,)],
    [(2, N), (N, 3)],
]:  # fmt: skip
    case("matmul", np.matmul, *(real(*shape) for shape in shapes))
case("linear", lambda x, w, b: x @ w.T + b, X, real(5, 4), real(5))

for x, w, stride, padding, dilation, groups, extra in [
    ((), (), (), (), (), 2, ()),
    ((7,), (3,), (2,), ((2, 1),), (2,), 1, (1,)),
    ((5, 4), (3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 1, (0, 0)),
    ((5, 6), (1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1), 1, (0, 1)),
    ((6, 5), (3, 2), (2, 1), ((0, 2), (1, 0)), (1, 2), 2, (1, 0)),
    ((5, 5), (3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), 4, (1, 1)),
    ((3, 4, 3), (2, 2, 1), (1, 3, 2), ((1, 0), (0, 1), (1, 1)), (2, 1, 1), 2, (0, 2, 0)),
]:
    inputs = real(N, 4, *x), real(4, 4 // groups, *w), real(4)
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    case("conv", oracle.conv, *inputs, **window)
    case("conv_transpose", oracle.conv_transpose, *inputs, **window, output_padding=extra)

for x, size, stride, padding, dilation in [
    ((8,), (3,), (2,), ((0, 2),), (2,)),
    ((5, 4), (2, 2), (2, 2), ((0, 0), (0, 0)), (1, 1)),
    ((6, 5), (3, 2), (2, 2), ((1, 1), (1, 1)), (1, 1)),
    ((4, 3, 5), (2, 2, 3), (3, 1, 2), ((0, 1), (1, 0), (1, 0)), (1, 1, 1)),
]:
    for ceil_mode in False, True:
        maps, window = real(N, 3, *x), {"size": size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        case("max_pool", oracle.max_pool, maps, **window, dilation=(1,) * len(x))
        case("max_pool_with_positions", oracle.max_pool_with_positions, maps, **window, dilation=dilation)
        case("avg_pool", oracle.avg_pool, maps, **window, count_padding=False)
        case("avg_pool", oracle.avg_pool, maps, **window, count_padding=True)
    case("patches", oracle.patches, maps, call=patches, **window, dilation=dilation)

case("response_norm", partial(oracle.response_norm, reach=(0, 1, 0, 0)), real(N, 5, 2, 3),
     call=partial(response_norm_across_channels, size=3), scale=0.3, shift=2, power=0.75)  # fmt: skip
case("response_norm", partial(oracle.response_norm, reach=(0, 0, 1, 1)), real(N, 2, 4, 3),
     call=partial(response_norm_within_channels, size=3), scale=0.3, shift=1, power=0.6)  # fmt: skip

case("clip_gradient", lambda x: x, X, call=lambda x: clip_gradient(x, 1e6))
case("with_slope", np.sin, X, call=lambda x: with_slope(ops.stop_gradient(ops.sin(x)), x, ops.cos(x)))
case("lstm_cell", oracle.lstm_cell, real(N, 3), real(N, 12), call=lstm_cell, order="gifo")
case("lstm_cell", lambda c, g, keep, order: oracle.lstm_cell(c, g, order=order, keep=keep), real(N, 3), real(N, 12),
     truth(N, 1), call=lambda c, g, keep, order: lstm_cell(c, g, order=order, keep=keep), order="ifog")  # fmt: skip
for steps in 1, 4:
    case("scan", lambda first, x: (first * x.prod(0), first * x.cumprod(0)), real(N, 3), real(steps, N, 3),
         call=lambda first, x: scan(lambda state, row: (state * row,) * 2, first, [x]))  # fmt: skip

case("moments", oracle.moments, X, takes_empty=False)
case("batch_norm", oracle.batch_norm, X, real(3), positive(3), real(3), real(3))
case("batch_norm", oracle.batch_norm, real(N, 3), real(3), positive(3))
case("batch_norm", lambda x, *affine: oracle.batch_norm(x, *oracle.moments(x), *affine), real(N, 3, 2, 2), real(3),
     real(3), call=lambda x, *affine: ops.batch_norm(x, *ops.moments(x), *affine), takes_empty=False)  # fmt: skip

for axis in 0, 1, -1:
    case("softmax", oracle.softmax, X, axis=axis)
case("softmax", oracle.softmax, real(5), axis=0)
case("log_softmax", lambda x, axis: np.log(oracle.softmax(x, axis)), X, axis=1)
case("softmax_cross_entropy", oracle.softmax_cross_entropy, real(N, 5), whole(N, below=5))
case("softmax_cross_entropy", oracle.softmax_cross_entropy, X, whole(N, 4, below=3), ignore_label=1)
case("softmax_cross_entropy", oracle.softmax_cross_entropy, X, whole(N, 4, least=-1, below=3), ignore_label=-1)

case("uniform", lambda: oracle.uniform((2, 3, 4), 5), call=lambda: ops.uniform((2, 3, 4), ops.RandomStream(5)))
case("normal", lambda: oracle.normal((2, 3), 5), call=lambda: ops.normal((2, 3), ops.RandomStream(5)))
case("dropout", lambda x: x * (oracle.uniform(x.shape, 5) >= 0.25) / 0.75, X,
     call=lambda x: ops.dropout(x, 0.25, ops.RandomStream(5)))  # fmt: skip


def log_probabilities(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def of_bins(x, reduce):
    """Sizes of 5 and 4, in 3 and 2 bins."""
    return np.stack(
        [reduce(x[..., a:b, :].reshape(*x.shape[:2], b - a, 2, 2), (2, 4)) for a, b in ((0, 2), (1, 4), (3, 5))], 2
    )


def pairs_in_order(scores, labels):
    differences = scores[labels == 1, None] - scores[labels == 0]
    return (np.sign(differences) + 1).mean() / 2


for normalised in remembering_softmax, ops.softmax:
    case("label_cross_entropy", lambda x, labels: -(log_probabilities(x) * np.eye(4)[labels]).sum(-1) * (labels != 1),
         real(N, 3, 4), whole(N, 3, below=4),
         call=lambda x, labels, normalised=normalised: label_cross_entropy(normalised(x), labels, 1))  # fmt: skip
    case("target_cross_entropy", lambda x, t: -(log_probabilities(x) * t).sum(-1), real(N, 4), positive(N, 4),
         call=lambda x, t, normalised=normalised: target_cross_entropy(normalised(x), t))  # fmt: skip
case("remembering_softmax", lambda x: np.exp(log_probabilities(x)), X, call=remembering_softmax)
case("adaptive_avg_pool", lambda x: of_bins(x, np.mean), real(N, 2, 5, 4), call=lambda x: adaptive_avg_pool(x, (3, 2)))
case(
    "adaptive_max_pool", lambda x: of_bins(x, np.max), real(N, 2, 5, 4), call=lambda x: adaptive_max_pool(x, (3, 2))[0]
)
case("notice_gradient", np.sin, X, call=lambda x: notice_gradient(ops.sin(x), lambda: None))
case("area_under_roc", pairs_in_order, whole(20, below=5), whole(20, below=2),
     call=lambda s, labels: area_under_roc(*score_histograms(s / 4, labels, 4)).astype("float32"))  # fmt: skip
case("check_finite", lambda x: x, X, call=lambda x: ops.check_finite(x) or x)
case("warn_where", lambda x: x, X, call=lambda x: WarnWhere(Caution("")).apply(x * 0, x) or x)
case("check_range", lambda x: x, whole(N, below=3), call=lambda x: ops.check_range(x, 3) or x)
case("python_call", lambda x: [np.sinh(x)], X, orders=1,
     call=lambda x: ops.python_call(np.sinh, [x], [x.spec], lambda g, x: g * np.cosh(x)))  # fmt: skip

BOUNDS = (0, 3, 3, 4, 8)  # of four sequences, one of them empty


def along(name, expected, *inputs, call=None, orders=2, **options):
    """Add a case whose first input is the rows of a ragged batch."""

    def on_rows(rows, *rest, **options):
        result = (call or getattr(ops, name))(Ragged(rows, [BOUNDS]), *rest, **options)
        return [y.rows if isinstance(y, Ragged) else y for y in (result if isinstance(result, tuple) else [result])]

    case(name, partial(expected, bounds=BOUNDS), *inputs, call=on_rows, orders=orders, **options)


def whole_lstm(x, weight, peepholes=None, *initial, **options):
    return ops.lstm(x, weight, peepholes=peepholes, initial=initial or None, **options)


def whole_gru(x, gates, weight, initial=None, **options):
    return ops.gru(x, gates, weight, initial=initial, **options)


for kind in "max", "mean", "sum", "sqrt", "first", "last":
    along("sequence_pool", sequence_oracles.pool, real(8, 3), kind=kind)
along("sequence_pool", sequence_oracles.pool, real(8), kind="max")
along("sequence_softmax", sequence_oracles.softmax, real(8, 2))
case("sequence_expand", lambda x: np.repeat(x, np.diff(BOUNDS), 0), real(4, 3),
     call=lambda x: ops.sequence_expand(x, Ragged(np.zeros(8), [BOUNDS])).rows)  # fmt: skip
along("sequence_context", sequence_oracles.context, real(8, 2), start=-2, length=4)
for start, length, rows in (-2, 5, 4), (1, 2, 2), (-3, 2, 3):
    along("sequence_context", sequence_oracles.context, real(8, 2), real(rows, 2), start=start, length=length,
          call=lambda x, padding, start, length: ops.sequence_context(x, start, length, padding))  # fmt: skip

LSTM = real(8, 12), real(3, 12), real(9), real(4, 3), real(4, 3)
along("lstm", sequence_oracles.lstm, *LSTM[:2], orders=1)
along("lstm", sequence_oracles.lstm, *LSTM, call=whole_lstm, orders=1, order="gifo", reverse=True,
      gate_activation="tanh", candidate_activation="relu", cell_activation="identity")  # fmt: skip
along("lstm", sequence_oracles.lstm, *LSTM, call=partial(whole_lstm, cell_activation=ops.tanh), reverse=True)
GRU = real(8, 9), real(3, 6), real(3, 3), real(4, 3)
along("gru", sequence_oracles.gru, *GRU[:3], orders=1)
along("gru", sequence_oracles.gru, *GRU, call=whole_gru, orders=1, order="ru", update_keeps=True, reverse=True,
      candidate_activation="relu")  # fmt: skip
along("gru", sequence_oracles.gru, *GRU, call=partial(whole_gru, gate_activation=ops.sigmoid))
for activation, orders in ("tanh", 1), (ops.tanh, 2):
    case("gru_cell", lambda x, h, *weights: sequence_oracles.gru(x, *weights, h, bounds=range(len(x) + 1)), real(N, 9),
         real(N, 3), *GRU[1:3], call=partial(ops.gru_cell, candidate_activation=activation), orders=orders)  # fmt: skip

CRF = real(3), real(3), real(3, 3)
along("crf_loss", sequence_oracles.crf_loss, real(8, 3), whole(8, below=3), *CRF, orders=1)
along("viterbi", sequence_oracles.viterbi, real(8, 3), *CRF, orders=0)


def box(*shape):
    return Input((*shape, 4), lambda generator, shape: generator.uniform(0, 2, shape) + np.array([0, 0, 2, 2]))


def detection_rows(boxes, scores, **options):
    *numbers, chosen = detect(boxes, scores, **options)
    return ops.concatenate([ops.stack([column.astype(chosen.dtype) for column in numbers], 1), chosen], 1)


for coding, extra in ("centre", 0), ("centre", 1), ("corners", 0), ("scaled_corners", 0):
    case("decode_boxes", np.vectorize(lambda d, p, how=(coding, extra): np.array(box_oracles.decoded(d, p, *how)),
         signature="(4),(4)->(4)"), real(2, 3, 4), box(3),
         call=partial(decode_boxes, coding=coding, inclusive=bool(extra)))  # fmt: skip
case("detect", box_oracles.detections, box(2, 1, 12), real(2, 3, 12), call=detection_rows, max_overlap=0.4)
case("detect", box_oracles.detections, box(2, 3, 20), real(2, 3, 20), call=detection_rows, max_overlap=0.8,
     min_score=-0.5, candidates=12, keep=7, decay=0.9, background=1, inclusive=True)  # fmt: skip
REGIONS = np.array([[1, 1, 3, 9, 11], [0, -5, -3, 4, 5], [1, 10, 8, 30, 30], [0, 6, 6, 2, 2]], np.float32)
case("region_max_pool", partial(box_oracles.region_max_pool, regions=REGIONS), real(2, 3, 6, 7),
     call=partial(region_max_pool, regions=REGIONS), size=(2, 3), scale=0.5)  # fmt: skip
case("spread", box_oracles.spread, real(N, 3, 4), whole(N, 3, 4, below=6), length=6,
     call=lambda x, indices, length: Spread(length)(x, indices))  # fmt: skip
