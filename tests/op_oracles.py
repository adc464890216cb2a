"""What the ops should give, in plain loops that share no code with them."""

import itertools

import numpy as np


def _meetings(outputs, taps, inputs, stride, padding, dilation):
    """Yield each (output place, tap, input place) of a sliding window that does not fall on padding."""
    for output, tap in itertools.product(np.ndindex(*outputs), np.ndindex(*taps)):
        axes = zip(output, tap, stride, padding, dilation, strict=True)
        place = tuple(o * step - before + t * gap for o, t, step, (before, _), gap in axes)
        if all(0 <= p < size for p, size in zip(place, inputs, strict=True)):
            yield output, tap, place


def _window_counts(inputs, taps, stride, padding, dilation, ceil_mode=False):
    counts = []
    for size, k, step, (before, after), gap in zip(inputs, taps, stride, padding, dilation, strict=True):
        last_fit = size + after - gap * (k - 1) - 1
        last = min(last_fit + step - 1, size - 1) if ceil_mode else last_fit
        counts.append(len(range(-before, max(last, last_fit) + 1, step)))
    return counts


def conv(x, w, bias, *, stride, padding, dilation, groups):
    outputs = _window_counts(x.shape[2:], w.shape[2:], stride, padding, dilation)
    y = np.zeros((len(x), len(w), *outputs))
    for output, tap, place in _meetings(outputs, w.shape[2:], x.shape[2:], stride, padding, dilation):
        for k, c in np.ndindex(*w.shape[:2]):
            channel = k // (len(w) // groups) * w.shape[1] + c
            y[(..., k, *output)] += w[(k, c, *tap)] * x[(..., channel, *place)]
    return y + bias.reshape(-1, *[1] * len(outputs))


def conv_transpose(x, w, bias, *, stride, padding, dilation, groups, output_padding):
    axes = zip(x.shape[2:], w.shape[2:], stride, padding, dilation, output_padding, strict=True)
    sizes = [(n - 1) * step + gap * (k - 1) + 1 - sum(pair) + extra for n, k, step, pair, gap, extra in axes]
    y = np.zeros((len(x), w.shape[1] * groups, *sizes))
    for source, tap, place in _meetings(x.shape[2:], w.shape[2:], sizes, stride, padding, dilation):
        for c, k in np.ndindex(*w.shape[:2]):
            channel = c // (len(w) // groups) * w.shape[1] + k
            y[(..., channel, *place)] += w[(c, k, *tap)] * x[(..., c, *source)]
    return y + bias.reshape(-1, *[1] * len(sizes))


def max_pool_with_positions(x, size, *, stride, padding, dilation, ceil_mode):
    outputs = _window_counts(x.shape[2:], size, stride, padding, dilation, ceil_mode)
    y, positions = np.full((*x.shape[:2], *outputs), -np.inf), np.full((*x.shape[:2], *outputs), -1)
    for output, _, place in _meetings(outputs, size, x.shape[2:], stride, padding, dilation):
        better = x[(..., *place)] > y[(..., *output)]
        y[(..., *output)][better] = x[(..., *place)][better]
        positions[(..., *output)][better] = np.ravel_multi_index(place, x.shape[2:])
    return y, positions


def max_pool(x, size, **options):
    return max_pool_with_positions(x, size, **options)[0]


def avg_pool(x, size, *, stride, padding, ceil_mode, count_padding):
    ones = [1] * len(size)
    outputs = _window_counts(x.shape[2:], size, stride, padding, ones, ceil_mode)
    if count_padding:
        x, padding = np.pad(x, [(0, 0), (0, 0), *padding]), [(0, 0)] * len(size)
    y, counts = np.zeros((*x.shape[:2], *outputs)), np.zeros(outputs)
    for output, _, place in _meetings(outputs, size, x.shape[2:], stride, padding, ones):
        y[(..., *output)] += x[(..., *place)]
        counts[output] += 1
    return y / counts


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def softmax_cross_entropy(logits, labels, ignore_label=None):
    p, losses = softmax(logits, 1), np.zeros(labels.shape)
    for (sample, *place), label in np.ndenumerate(labels):
        if label != ignore_label:
            losses[(sample, *place)] = -np.log(p[(sample, label, *place)])
    return losses


def moments(x):
    axes = (0, *range(2, x.ndim))
    return x.mean(axes), x.var(axes)


def batch_norm(x, mean, variance, scale=1, shift=0):
    return np.moveaxis((np.moveaxis(x, 1, -1) - mean) / np.sqrt(variance + 1e-5) * scale + shift, -1, 1)


def scatter_add(values, indices, rows):
    return np.stack([values[indices == row].sum(0) for row in range(rows)])


def uniform(shape, seed, draw=0):
    """In Python's integers. Checkpoints hold only a seed and a counter, so this hash is part of their format."""
    key = (seed + (draw + 1) * 0x9E3779B97F4A7C15) % 2**64
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    key ^= key >> 31
    y = np.zeros(shape)
    for index, (n, *place, c) in enumerate(np.ndindex(shape[0], *shape[2:], shape[1])):
        bits = (index + key) % 2**32
        bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
        bits = ((bits ^ bits >> 15) + (key >> 32)) * 0x846CA68B % 2**32
        y[(n, c, *place)] = (bits >> 8) / 2**24
    return y


def normal(shape, seed):
    return np.sqrt(-2 * np.log(1 - uniform(shape, seed))) * np.cos(2 * np.pi * uniform(shape, seed, draw=1))


def patches(x, size, *, stride, padding, dilation, ceil_mode):
    outputs = _window_counts(x.shape[2:], size, stride, padding, dilation, ceil_mode)
    y = np.zeros((*x.shape[:2], np.prod(size), *outputs))
    for output, tap, place in _meetings(outputs, size, x.shape[2:], stride, padding, dilation):
        y[(..., np.ravel_multi_index(tap, size), *output)] = x[(..., *place)]
    return y


def response_norm(x, reach, *, scale, shift, power):
    """`reach` says how far the neighbourhood goes along each axis."""
    y = np.zeros(x.shape)
    for place in np.ndindex(*x.shape):
        near = x[tuple(slice(max(p - r, 0), p + r + 1) for p, r in zip(place, reach, strict=True))]
        y[place] = x[place] / (shift + scale * (near * near).sum()) ** power
    return y


def lstm_cell(cell, gates, *, order, keep=1):
    i, f, o, g = (np.split(gates, 4, -1)[order.index(name)] for name in "ifog")
    cell = keep * cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    return cell, np.tanh(cell) / (1 + np.exp(-o))
