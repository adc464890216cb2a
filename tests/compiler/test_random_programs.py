"""Random programs with state give the same results compiled as eagerly on the references."""

import numpy as np
import pytest
from agreement import assert_close, random_array

import demitasse as dm
from demitasse import ops


def normalized(x):
    return ops.batch_norm(x, *ops.moments(x), epsilon=0.1)


# Each takes two tensors of (batch, channels, side, side), one number a channel, a weight and a stream.
MOVES = [
    lambda a, b, c, w, s: a + b,
    lambda a, b, c, w, s: a * ops.tanh(b),
    lambda a, b, c, w, s: a - 0.5 * b,
    lambda a, b, c, w, s: a * c + c,
    lambda a, b, c, w, s: ops.sigmoid(a),
    lambda a, b, c, w, s: ops.where(ops.sin(c) * 0 > 1, a, b),
    lambda a, b, c, w, s: ops.dropout(a, 0.25, s),
    lambda a, b, c, w, s: normalized(a),
    lambda a, b, c, w, s: ops.conv(a, w, padding=1),
    lambda a, b, c, w, s: ops.conv(a, w, padding=1),
    lambda a, b, c, w, s: ops.conv(a, w[:, :, :1, 1:2]),
    lambda a, b, c, w, s: ops.conv_transpose(a, w, padding=1),
    lambda a, b, c, w, s: ops.avg_pool(a, 3, stride=1, padding=1),
    lambda a, b, c, w, s: a.transpose(0, 1, 3, 2),
    lambda a, b, c, w, s: a[:, ::-1],
    lambda a, b, c, w, s: a.reshape(-1, a.shape[3]).reshape(a.shape),
    lambda a, b, c, w, s: a - b.mean((2, 3), keepdims=True),
    lambda a, b, c, w, s: a + (a * b).sum((0, 2, 3), keepdims=True) / a.size,
    lambda a, b, c, w, s: a * b.mean(),
    lambda a, b, c, w, s: ops.softmax(a, 1),
    lambda a, b, c, w, s: ops.concatenate([a[:, :1], b[:, 1:]], 1),
    lambda a, b, c, w, s: ops.stop_gradient(a) + b,
    lambda a, b, c, w, s: a,
]


def make_program(seed, dtype):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(1, 4)), int(rng.choice([2, 17, 32, 64])), *[int(rng.choice([1, 2, 5, 12]))] * 2)
    moves = [(MOVES[rng.integers(len(MOVES))], *rng.integers(1, [3, 6])) for _ in range(rng.integers(1, 25))]
    arrays = [random_array(rng, *shape), random_array(rng, *shape), random_array(rng, shape[1], 1, 1)]
    arrays.append(random_array(rng, shape[1], shape[1], 3, 3) / (3 * shape[1] ** 0.5))
    variables = [dm.Variable(array.astype(dtype)) for array in arrays]
    stream, picks = ops.RandomStream(seed), rng.integers(1000, size=5)

    def forward(x):
        values = [variables[0].value, variables[1].value, x]
        for move, *back in moves:
            values.append(move(*(values[-min(n, len(values))] for n in back), *variables[2:], stream))
        return values

    def program(x):
        with dm.record():
            values = forward(x)
            loss = ops.sin(values[-1]).mean()
        gradients = dm.vjp([loss], [1], [*variables, x])
        for variable, gradient in zip(variables[2:], gradients[2:4], strict=True):
            if gradient is not None and picks[4] % 3:
                variable.assign(variable - 0.1 * gradient)
        kept = [values[pick % len(values)] for pick in picks[:4]]
        variables[0].assign(kept[0])
        variables[1].assign(kept[1] * 0.5 + variables[1])
        return [loss, *kept[2:], *(gradient * x.size for gradient in gradients if gradient is not None)]

    return program, forward, variables, [random_array(rng, *shape).astype(dtype) for _ in range(2)]


@pytest.mark.parametrize("seed", range(150))
def test_a_step_with_assignments(seed):
    program, _, variables, inputs = make_program(seed, "float32")
    exact_program, _, exact_variables, exact_inputs = make_program(seed, "float64")
    compiled = dm.compile(program)
    for x, exact_x in zip(inputs, exact_inputs, strict=True):
        with dm.backends.use("reference"):
            want = exact_program(dm.tensor(exact_x))
        for got, expected in zip([*compiled(x), *variables], [*want, *exact_variables], strict=True):
            np.testing.assert_allclose(got.numpy(), expected.numpy(), atol=3e-4 * max(1, abs(expected.numpy()).max()))
        assert compiled.plan


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("backend", [dm.backends.available()[0], "reference"])
def test_two_orders_of_gradient_through_a_compiled_call(seed, backend):
    def gradients(wrap):
        _, forward, variables, (x, _) = make_program(seed, "float64")
        x, function = dm.tensor(x), wrap(lambda x: forward(x)[-1])
        with dm.record(), dm.backends.use(backend):
            first = dm.vjp([ops.sin(function(x)).sum()], [1], [x, *variables])
            total = sum((g * g).sum() for g in first if g is not None) + x.sum()
            return [*first, *dm.vjp([total], [1], [x, *variables])]

    for got, want in zip(gradients(dm.compile), gradients(lambda function: function), strict=True):
        assert (got is None) == (want is None)
        if want is not None:
            assert_close(got, want, 1e-9)
