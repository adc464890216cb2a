"""LoD tensors and the operations on them. A value called "NAME lod" holds NAME's sequence lengths."""

import numpy as np
import paddle.fluid as fluid
import paddle.fluid.layers as L
from kit import X, batch, case, check, const, feed, fetch, forward, ints, place, randn, rejects, seq

LENGTHS = [2, 4, 1]


def words(limit, lengths=LENGTHS):
    return feed(ints(limit, sum(lengths), 1), [lengths])


def describe(tensor):
    return {
        "data": np.array(tensor),
        "lengths": tensor.recursive_sequence_lengths(),
        "offsets": tensor.lod(),
        "shape": tensor.shape(),
    }


@case
def create_lod_tensor_from_array():
    return dict(
        describe(fluid.create_lod_tensor(randn(6, 2), [[2, 1], [1, 3, 2]], place())),
        wrong_total=rejects(fluid.create_lod_tensor, randn(6, 2), [[2, 3]], place()),
    )


@case
def create_lod_tensor_from_lists():
    return describe(fluid.create_lod_tensor([[np.int64(4), np.int64(5)], [np.int64(6)]], [[2, 1]], place()))


@case
def lod_tensor_setters():
    tensor = fluid.LoDTensor()
    tensor.set(randn(5, 2), place())
    tensor.set_lod([[0, 2, 5]])
    from_offsets = tensor.recursive_sequence_lengths()
    tensor.set_recursive_sequence_lengths([[4, 1]])
    return dict(describe(tensor), from_offsets=from_offsets, valid=tensor.has_valid_recursive_sequence_lengths())


@case
def create_random_int_lodtensor():
    tensor = fluid.create_random_int_lodtensor([[100, 200]], [1], place(), low=2, high=5)
    data = np.array(tensor)
    return {"values": np.unique(data), "shape": data.shape, "lengths": tensor.recursive_sequence_lengths()}


@case
def lod_passes_through_dense_layers():
    hidden = L.fc(L.embedding(words(6), [6, 3]), 4, act="tanh")
    mixed = L.concat([L.sums([hidden, hidden * 2]), seq(LENGTHS, 1)], axis=1)
    return check(hidden=hidden, mixed=mixed, loss=L.cross_entropy(L.softmax(mixed), words(5)))


@case
def fluid_embedding_of_sequences():
    flat = fluid.embedding(feed(ints(6, 7), [LENGTHS]), [6, 3])
    column = fluid.embedding(words(6), [6, 3])
    return check(flat=flat, column=column, projected=L.fc(column, 2))


@case
def lod_reset():
    return check(
        from_offsets=L.lod_reset(seq(LENGTHS, 2), target_lod=[0, 3, 7]),
        from_other=L.lod_reset(X(7, 2), const(randn(7, 1), lod=[[5, 2]])),
    )


@case
def sequence_pool_sums():
    return check(**{kind: L.sequence_pool(seq(LENGTHS, 3), kind) for kind in ("sum", "average", "sqrt")})


@case
def sequence_pool_selections():
    return check(
        max=L.sequence_pool(seq(LENGTHS, 3), "max"),
        first=L.sequence_first_step(seq(LENGTHS, 3)),
        last=L.sequence_last_step(seq(LENGTHS, 3)),
    )


@case
def sequence_pool_empty_sequence():
    return check(out=L.sequence_pool(seq([2, 0, 3], 2), "sum", pad_value=0.5))


@case
def sequence_pool_two_levels():
    sentences = L.sequence_pool(feed(randn(7, 2), [[2, 1], LENGTHS]), "average")
    return check(sentences=sentences, documents=L.sequence_pool(sentences, "max"))


@case
def sequence_softmax():
    return check(out=L.sequence_softmax(seq(LENGTHS, 1)))


@case
def sequence_conv():
    return check(
        odd=L.sequence_conv(seq(LENGTHS, 2), 3), even=L.sequence_conv(seq(LENGTHS, 2), 3, filter_size=4, act="tanh")
    )


@case
def sequence_conv_pool():
    return check(out=fluid.nets.sequence_conv_pool(seq(LENGTHS, 3), 4, 3, act="tanh", pool_type="sqrt"))


@case
def sequence_expand():
    like = const(randn(7, 1), lod=[LENGTHS])
    return check(
        rows=L.sequence_expand(X(3, 2), like), sequences=L.sequence_expand(seq([1, 2, 1], 2), like, ref_level=0)
    )


@case
def sequence_expand_as():
    return check(out=L.sequence_expand_as(X(3, 2), const(randn(7, 1), lod=[LENGTHS])))


@case
def sequence_concat_reverse_reshape():
    return check(
        concat=L.sequence_concat([seq(LENGTHS, 2), seq([1, 1, 2], 2)]),
        reverse=L.sequence_reverse(seq(LENGTHS, 2)),
        reshape=L.sequence_reshape(seq(LENGTHS, 4), 2),
    )


@case
def sequence_slice():
    return check(
        out=L.sequence_slice(seq(LENGTHS, 2), const([[1], [1], [0]], "int64"), const([[1], [2], [1]], "int64"))
    )


@case
def sequence_pad():
    padded, lengths = L.sequence_pad(seq(LENGTHS, 2), const([-1]))
    return check(padded=padded, lengths=lengths, fixed=L.sequence_pad(seq(LENGTHS, 2), const([0]), maxlen=5)[0])


@case
def sequence_unpad():
    return check(out=L.sequence_unpad(X(3, 5, 2), const(LENGTHS, "int64")))


@case
def sequence_mask():
    lengths = const([2, 0, 3], "int64")
    return forward(
        longest=L.sequence_mask(lengths),
        fixed=L.sequence_mask(lengths, 5, "float32"),
        runtime=L.sequence_mask(lengths, L.shape(X(3, 4))[1], "float32"),
    )


@case
def dynamic_lstm():
    """The cell output is only read: PaddlePaddle 1.8.5 drops any gradient sent into it."""
    hidden, cell = L.dynamic_lstm(seq(LENGTHS, 12), 12)
    return dict(check(hidden=hidden), **fetch(cell=cell))


@case
def dynamic_lstm_reverse_no_peepholes():
    return check(hidden=L.dynamic_lstm(seq(LENGTHS, 12), 12, use_peepholes=False, is_reverse=True)[0])


@case
def dynamic_lstm_initial_state():
    return check(
        hidden=L.dynamic_lstm(seq(LENGTHS, 8), 8, h_0=batch(randn(3, 2), True), c_0=batch(randn(3, 2), True))[0]
    )


@case
def dynamic_lstm_activations():
    return check(hidden=L.dynamic_lstm(seq(LENGTHS, 12), 12, candidate_activation="relu", cell_activation="sigmoid")[0])


@case
def dynamic_gru():
    return check(hidden=L.dynamic_gru(seq(LENGTHS, 9), 3))


@case
def dynamic_gru_reverse_initial_state():
    return check(hidden=L.dynamic_gru(seq(LENGTHS, 9), 3, is_reverse=True, h_0=batch(randn(3, 3), True)))


@case
def dynamic_gru_origin_mode():
    return check(hidden=L.dynamic_gru(seq(LENGTHS, 9), 3, origin_mode=True))


@case
def linear_chain_crf():
    return check(cost=L.linear_chain_crf(seq(LENGTHS, 4), words(4), fluid.ParamAttr(name="transition")))


@case
def linear_chain_crf_padded():
    length = const([[2], [4], [1]], "int64")
    return check(
        cost=L.linear_chain_crf(X(3, 4, 3), feed(ints(3, 3, 4, 1)), fluid.ParamAttr(name="transition"), length)
    )


@case
def crf_decoding():
    lengths = [5, 1, 6]
    emission, label, attr = seq(lengths, 3), words(3, lengths), fluid.ParamAttr(name="transition")
    cost = L.linear_chain_crf(emission, label, attr)
    return forward(cost=cost, path=L.crf_decoding(emission, attr), hits=L.crf_decoding(emission, attr, label))


@case
def chunk_eval():
    def tags(values):
        return const(np.reshape(values, (-1, 1)), "int64", [[5, 4]])

    results = L.chunk_eval(tags([0, 1, 4, 2, 3, 0, 4, 2, 2]), tags([0, 1, 4, 2, 4, 0, 4, 2, 3]), "IOB", 2)
    return forward(**dict(zip(["precision", "recall", "f1", "inferred", "labelled", "correct"], results, strict=False)))


@case
def edit_distance():
    guess, truth = words(3, [4, 2, 5]), words(3, [3, 4, 5])
    distance, count = L.edit_distance(guess, truth, normalized=False)
    return forward(distance=distance, count=count, normalized=L.edit_distance(guess, truth)[0])
