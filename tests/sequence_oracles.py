"""What the ops on sequences should give, one sequence and one step at a time. `bounds` is one level of offsets."""

import itertools

import numpy as np

ACTIVATIONS = {
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
    "relu": lambda x: x * (x > 0),
    "identity": lambda x: x,
}


def _sequences(x, bounds):
    return [x[start:end] for start, end in itertools.pairwise(bounds)]


def pool(x, *, bounds, kind):
    function = {
        "max": lambda rows: rows.max(0),
        "mean": lambda rows: rows.mean(0),
        "sum": lambda rows: rows.sum(0),
        "sqrt": lambda rows: rows.sum(0) / len(rows) ** 0.5,
        "first": lambda rows: rows[0],
        "last": lambda rows: rows[-1],
    }[kind]
    return np.array([function(rows) if len(rows) else np.zeros(x.shape[1:]) for rows in _sequences(x, bounds)])


def softmax(x, *, bounds):
    return np.concatenate([np.exp(rows) / np.exp(rows).sum(0) for rows in _sequences(x, bounds)])


def context(x, padding=None, *, bounds, start, length):
    before, after = max(0, -start), max(0, start + length - 1)
    padding = np.zeros((before + after, x.shape[1])) if padding is None else padding
    windows = []
    for rows in _sequences(x, bounds):
        padded = np.concatenate([padding[:before], rows, padding[before:]])
        windows += [padded[before + t + start :][:length].ravel() for t in range(len(rows))]
    return np.array(windows)


def _walks(bounds, reverse):
    return enumerate(range(start, end)[:: -1 if reverse else 1] for start, end in itertools.pairwise(bounds))


def lstm(x, weight, peepholes=None, *initial, bounds, order="ifgo", reverse=False, **activations):
    defaults = {"gate_activation": "sigmoid", "candidate_activation": "tanh", "cell_activation": "tanh"}
    gate, candidate, squash = (ACTIVATIONS[name] for name in (defaults | activations).values())
    n = len(weight)
    pi, pf, po = np.zeros((3, n)) if peepholes is None else np.split(peepholes, 3)
    hidden, cell = np.zeros((2, len(x), n))
    for number, rows in _walks(bounds, reverse):
        h, c = [state[number] for state in initial] or np.zeros((2, n))
        for t in rows:
            i, f, g, o = (np.split(x[t] + h @ weight, 4)[order.index(name)] for name in "ifgo")
            cell[t] = c = gate(f + pf * c) * c + gate(i + pi * c) * candidate(g)
            hidden[t] = h = gate(o + po * c) * squash(c)
    return hidden, cell


def gru(x, gates, weight, initial=None, *, bounds, order="ur", reverse=False, update_keeps=False, **activations):
    defaults = {"gate_activation": "sigmoid", "candidate_activation": "tanh"}
    gate, candidate = (ACTIVATIONS[name] for name in (defaults | activations).values())
    n = len(weight)
    hidden = np.zeros((len(x), n))
    for number, rows in _walks(bounds, reverse):
        h = np.zeros(n) if initial is None else initial[number]
        for t in rows:
            u, r = (np.split(gate(x[t, : 2 * n] + h @ gates), 2)[order.index(name)] for name in "ur")
            c = candidate(x[t, 2 * n :] + (r * h) @ weight)
            hidden[t] = h = c + u * (h - c) if update_keeps else h + u * (c - h)
    return hidden


def _path_scores(rows, start, end, transitions):
    """The score of every path."""
    return {
        path: start[path[0]]
        + sum(row[tag] for row, tag in zip(rows, path, strict=True))
        + sum(transitions[pair] for pair in itertools.pairwise(path))
        + end[path[-1]]
        for path in itertools.product(range(len(start)), repeat=len(rows))
    }


def crf_loss(scores, labels, *weights, bounds):
    losses = []
    for rows, path in zip(_sequences(scores, bounds), _sequences(labels, bounds), strict=True):
        paths = _path_scores(rows, *weights) if len(rows) else {(): 0.0}
        losses.append(np.logaddexp.reduce(list(paths.values())) - paths[tuple(path)])
    return np.array(losses)


def viterbi(scores, *weights, bounds):
    every = [_path_scores(rows, *weights) for rows in _sequences(scores, bounds) if len(rows)]
    return np.array([tag for paths in every for tag in max(paths, key=paths.get)])
