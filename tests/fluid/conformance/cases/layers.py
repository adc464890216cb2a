"""fluid.layers and fluid.nets on dense tensors: outputs and gradients."""

import numpy as np
import paddle.fluid as fluid
import paddle.fluid.layers as L
from kit import (
    X,
    about,
    case,
    check,
    const,
    executor,
    feed,
    fetch,
    forward,
    ints,
    probs,
    randn,
    rejects,
    start,
    steps,
    uniform,
    weights,
)


def positive(*shape):
    return feed(uniform(0.5, 2, *shape))


def wide(*shape):
    return feed(4 * randn(*shape))


def labels(limit, *shape):
    return feed(ints(limit, *shape))


# Dense layers and products


@case
def fc():
    return check(out=L.fc(X(3, 4), 5))


@case
def fc_flattens_trailing_dims_by_default():
    return check(out=L.fc(X(2, 3, 4), 5))


@case
def fc_num_flatten_dims():
    return check(rank3=L.fc(X(2, 3, 4), 5, num_flatten_dims=2), rank4=L.fc(X(2, 3, 2, 2), 3, num_flatten_dims=2))


@case
def fc_several_inputs_one_bias():
    return check(out=L.fc([X(3, 4), X(3, 2)], 5, act="tanh"))


@case
def fc_activation_and_no_bias():
    return check(soft=L.fc(X(3, 4), 5, act="softmax", bias_attr=False), leaky=L.fc(X(3, 4), 5, act="leaky_relu"))


@case
def mul():
    return check(plain=L.mul(X(3, 4), X(4, 2)), folded=L.mul(X(2, 3, 4), X(2, 2, 5), 2, 2))


@case
def matmul_transposes_and_alpha():
    return check(
        plain=L.matmul(X(3, 4), X(4, 2)),
        tx=L.matmul(X(4, 3), X(4, 2), transpose_x=True),
        ty=L.matmul(X(3, 4), X(2, 4), transpose_y=True, alpha=0.5),
    )


@case
def matmul_batched():
    return check(
        both=L.matmul(X(2, 3, 4), X(2, 4, 2)),
        shared=L.matmul(X(2, 3, 4), X(4, 2)),
        heads=L.matmul(X(2, 2, 3, 2), X(2, 2, 3, 2), transpose_y=True),
    )


@case
def matmul_vectors():
    return check(dot=L.matmul(X(4), X(4)), matrix_vector=L.matmul(X(3, 4), X(4)))


@case
def embedding_drops_trailing_one():
    return check(flat=L.embedding(labels(5, 6, 1), [5, 3]), batched=L.embedding(labels(5, 2, 3, 1), [5, 3]))


@case
def fluid_embedding_appends_a_dim():
    return check(column=fluid.embedding(labels(5, 4, 1), [5, 3]), batched=fluid.embedding(labels(5, 2, 3), [5, 3]))


@case
def embedding_padding_idx():
    ids = const([[0], [4], [2], [0], [2]], "int64")
    return check(first=L.embedding(ids, [5, 3], padding_idx=0), last=fluid.embedding(ids, [5, 3], padding_idx=-1))


@case
def embedding_rejects_id_out_of_range():
    ids = fluid.data("ids", [None, 1], "int64")
    out = L.embedding(ids, [5, 3])
    start()

    def look_up(i):
        return executor().run(feed={"ids": np.array([[i]], "int64")}, fetch_list=[out])[0]

    return {"last": look_up(4), "beyond": rejects(look_up, 5), "negative": rejects(look_up, -2)}


@case
def create_parameter():
    return check(out=X(3, 4) * L.create_parameter([4], "float32") + L.create_parameter([4], "float32", is_bias=True))


@case
def lstm_unit():
    hidden, cell = L.lstm_unit(X(2, 3), X(2, 4), X(2, 4))
    return check(hidden=hidden, cell=cell)


@case
def lstm_unit_forget_bias_shared_weights():
    hidden, cell = X(2, 3), X(2, 3)
    for _ in range(2):
        hidden, cell = L.lstm_unit(
            X(2, 2),
            hidden,
            cell,
            forget_bias=1.0,
            param_attr=fluid.ParamAttr(name="w"),
            bias_attr=fluid.ParamAttr(name="b"),
        )
    return check(hidden=hidden, cell=cell)


@case
def gru_unit():
    return check(
        default=L.gru_unit(X(2, 9), X(2, 3), 9)[0], origin=L.gru_unit(X(2, 9), X(2, 3), 9, origin_mode=True)[0]
    )


# Convolution, pooling, normalisation


@case
def conv2d():
    return check(out=L.conv2d(X(2, 2, 5, 5), 3, 3))


@case
def conv2d_stride_padding():
    return check(out=L.conv2d(X(2, 2, 6, 7), 3, 3, stride=2, padding=1, act="relu", bias_attr=False))


@case
def conv2d_rectangular_dilated():
    return check(out=L.conv2d(X(1, 2, 7, 6), 2, (3, 2), stride=(1, 2), padding=(2, 0), dilation=(2, 1)))


@case
def conv2d_groups_and_depthwise():
    return check(
        grouped=L.conv2d(X(1, 4, 4, 4), 6, 3, groups=2),
        depthwise=L.conv2d(X(1, 3, 4, 4), 3, 3, padding=1, groups=3, use_cudnn=False),
    )


@case
def conv2d_same_valid_and_uneven_padding():
    return check(
        same=L.conv2d(X(1, 2, 6, 5), 2, 3, stride=2, padding="SAME"),
        valid=L.conv2d(X(1, 1, 4, 4), 2, 2, padding="VALID"),
        uneven=L.conv2d(X(1, 1, 4, 4), 2, 3, padding=[0, 1, 2, 0]),
    )


@case
def conv2d_nhwc():
    return check(out=L.conv2d(X(2, 4, 5, 2), 3, 3, padding=1, data_format="NHWC"))


@case
def conv2d_transpose():
    return check(out=L.conv2d_transpose(X(2, 3, 3, 3), 2, filter_size=4, stride=2, padding=1))


@case
def conv2d_transpose_output_size():
    return check(
        larger=L.conv2d_transpose(X(1, 2, 3, 3), 2, output_size=[6, 6], filter_size=5, stride=2, padding=2),
        filter_inferred=L.conv2d_transpose(X(1, 2, 3, 3), 1, output_size=[7, 7], stride=2),
    )


@case
def pool2d_max():
    return check(
        halved=L.pool2d(X(1, 2, 5, 5), 2, "max", 2),
        padded=L.pool2d(X(1, 2, 5, 5), 3, "max", 2, 1),
        default_stride=L.pool2d(X(1, 1, 4, 4), 2),
    )


@case
def pool2d_avg_exclusive():
    return check(
        exclusive=L.pool2d(X(1, 2, 5, 5), 3, "avg", 2, 1),
        inclusive=L.pool2d(X(1, 2, 5, 5), 3, "avg", 2, 1, exclusive=False),
    )


@case
def pool2d_ceil_mode():
    return check(
        max=L.pool2d(X(1, 2, 6, 6), 3, "max", 2, ceil_mode=True),
        avg=L.pool2d(X(1, 2, 5, 5), 2, "avg", 2, ceil_mode=True),
    )


@case
def pool2d_global():
    return check(
        avg=L.pool2d(X(2, 2, 3, 4), 7, "avg", global_pooling=True), max=L.pool2d(X(2, 2, 3, 4), global_pooling=True)
    )


@case
def adaptive_pool2d():
    return check(avg=L.adaptive_pool2d(X(1, 2, 5, 7), [2, 3], "avg"), max=L.adaptive_pool2d(X(1, 2, 4, 6), 2))


@case
def batch_norm_training():
    return check(image=L.batch_norm(X(3, 2, 3, 3), act="relu"), rows=L.batch_norm(X(6, 4), epsilon=0.001))


@case
def batch_norm_moving_statistics():
    out = L.batch_norm(X(3, 2, 2, 1), momentum=0.7, moving_mean_name="mean", moving_variance_name="variance")
    start()
    return dict(steps(3, out=out), **weights())


@case
def batch_norm_is_test():
    return dict(forward(out=L.batch_norm(X(3, 2, 2, 2), is_test=True)), **weights())


@case
def batch_norm_use_global_stats():
    return dict(check(out=L.batch_norm(X(3, 2, 2, 2), use_global_stats=True)), **weights())


@case
def batch_norm_nhwc():
    return check(out=L.batch_norm(X(2, 3, 2, 4), data_layout="NHWC"))


@case
def layer_norm():
    return check(
        default=L.layer_norm(X(2, 3, 4)),
        last=L.layer_norm(X(2, 3, 4), begin_norm_axis=2),
        bare=L.layer_norm(X(3, 4), scale=False, shift=False),
    )


@case
def instance_norm():
    return check(out=L.instance_norm(X(2, 2, 3, 3)))


@case
def group_norm():
    """Values only: PaddlePaddle 1.8.5's input gradient disagrees with finite differences."""
    return forward(out=L.group_norm(X(2, 4, 2, 3), 2))


@case
def lrn():
    return check(out=L.lrn(X(1, 6, 2, 2), n=3, k=2.0, alpha=0.3))


@case
def l2_normalize():
    return check(rows=L.l2_normalize(X(3, 4), axis=1), columns=L.l2_normalize(X(3, 4), axis=0, epsilon=0.1))


@case
def affine_channel():
    return check(out=L.affine_channel(X(2, 3, 2, 2), X(3), X(3)))


@case
def resize_bilinear():
    return check(
        corners=L.resize_bilinear(X(1, 1, 3, 4), [5, 6]),
        half_pixel=L.resize_bilinear(X(1, 1, 3, 4), [5, 6], align_corners=False, align_mode=0),
        origin=L.image_resize(X(1, 1, 3, 4), [5, 6], align_corners=False),
    )


@case
def resize_nearest():
    return check(
        corners=L.resize_nearest(X(1, 1, 3, 4), scale=2),
        floor=L.resize_nearest(X(1, 1, 3, 4), [5, 7], align_corners=False),
    )


@case
def dropout_is_test():
    return forward(
        downgrade=L.dropout(X(3, 4), 0.3, is_test=True),
        upscale=L.dropout(X(3, 4), 0.3, is_test=True, dropout_implementation="upscale_in_train"),
    )


def dropout_statistics(**options):
    got = check(out=L.dropout(feed(np.ones((400, 500), "float32")), 0.3, **options))
    kept = got["out"] != 0
    return {
        "kept fraction": about(kept.mean(), 0.7, 0.006),
        "kept value": np.array([got["out"][kept].min(), got["out"][kept].max()]),
        "kept gradient": np.array([got["x0@GRAD"][kept].min(), got["x0@GRAD"][kept].max()]),
        "dropped gradient is zero": not got["x0@GRAD"][~kept].any(),
    }


@case
def dropout_downgrade_in_infer():
    return dropout_statistics()


@case
def dropout_upscale_in_train():
    return dropout_statistics(dropout_implementation="upscale_in_train")


@case
def dropout_masks_are_independent():
    ones = const(np.ones((400, 500)))
    got = steps(2, a=L.dropout(ones, 0.5), b=L.dropout(ones, 0.5))
    return {
        "two layers": about((got["a"][0] * got["b"][0]).mean(), 0.25, 0.006),
        "two runs": about((got["a"][0] * got["a"][1]).mean(), 0.25, 0.006),
        "largest": got["a"].max(),
    }


# Activations and pointwise maths


@case
def relu_and_relu6():
    return check(relu=L.relu(X(3, 4)), relu6=L.relu6(wide(5, 6)), at_zero=L.relu(feed(np.zeros(2, "float32"))))


@case
def leaky_relu():
    return check(default=L.leaky_relu(X(3, 4)), steep=L.leaky_relu(X(3, 4), alpha=0.2))


@case
def prelu():
    return check(all=L.prelu(X(2, 3, 2, 2), "all"), channel=L.prelu(X(2, 3, 2, 2), "channel"))


@case
def sigmoid_tanh():
    return check(sigmoid=L.sigmoid(wide(3, 4)), tanh=L.tanh(X(3, 4)), logsigmoid=L.logsigmoid(wide(3, 4)))


@case
def smooth_rectifiers():
    return check(
        elu=L.elu(X(3, 4), 0.5),
        gelu=L.gelu(X(3, 4)),
        softplus=L.softplus(wide(3, 4)),
        softsign=L.softsign(X(3, 4)),
        swish=L.swish(X(3, 4)),
    )


@case
def clamped_activations():
    return check(
        hard_sigmoid=L.hard_sigmoid(wide(3, 4)),
        hard_swish=L.hard_swish(wide(3, 4)),
        brelu=L.brelu(wide(3, 4), -1.0, 2.0),
    )


@case
def exp_log_pow():
    return check(exp=L.exp(X(3, 4)), log=L.log(positive(3, 4)), pow=L.pow(positive(3, 4), 2.5))


@case
def square_and_roots():
    return check(
        square=L.square(X(3, 4)),
        sqrt=L.sqrt(positive(3, 4)),
        rsqrt=L.rsqrt(positive(3, 4)),
        reciprocal=L.reciprocal(positive(3, 4)),
        abs=L.abs(X(3, 4)),
    )


@case
def trigonometry():
    return check(
        sin=L.sin(X(3, 4)), cos=L.cos(X(3, 4)), acos=L.acos(feed(uniform(-0.9, 0.9, 3, 4))), atan=L.atan(X(3, 4))
    )


@case
def rounding():
    x = const([-2.6, -1.2, -0.4, 0, 0.4, 1.6, 2.0, 2.7])
    return forward(round=L.round(x), floor=L.floor(x), ceil=L.ceil(x), sign=L.sign(x))


@case
def softmax():
    return check(
        last=L.softmax(X(2, 3, 4)), middle=L.softmax(X(2, 3, 4), axis=1), cudnn=L.softmax(X(3, 4), use_cudnn=True)
    )


@case
def softmax_large_logits():
    return forward(out=L.softmax(const([[1000, 1001, 999], [-1e9, 0.5, 0], [-500, -501, -502]])))


@case
def scale():
    return check(
        after=L.scale(X(3, 4), 2.0, 0.5),
        before=L.scale(X(3, 4), 2.0, 0.5, bias_after_scale=False),
        act=L.scale(X(3, 4), -1.5, act="relu"),
    )


@case
def clip():
    return check(out=L.clip(X(4, 5), -0.5, 0.8))


@case
def clip_by_norm():
    return forward(clipped=L.clip_by_norm(X(3, 4), 1.0), untouched=L.clip_by_norm(X(3, 4), 100.0))


@case
def cumsum():
    return check(last=L.cumsum(X(3, 4)), reverse=L.cumsum(X(3, 4), axis=0, exclusive=True, reverse=True))


# Elementwise operations and broadcasting


@case
def elementwise_same_shape():
    return check(
        add=L.elementwise_add(X(2, 3), X(2, 3), act="relu"),
        sub=L.elementwise_sub(X(2, 3), X(2, 3)),
        mul=L.elementwise_mul(X(2, 3), X(2, 3)),
        div=L.elementwise_div(X(2, 3), positive(2, 3)),
    )


@case
def elementwise_default_axis_aligns_right():
    return check(
        add=L.elementwise_add(X(2, 3, 4), X(4)),
        mul=L.elementwise_mul(X(2, 3, 4), X(3, 4)),
        scalar=L.elementwise_sub(X(2, 3), X(1)),
    )


@case
def elementwise_axis_0():
    return check(
        attention=L.elementwise_mul(X(2, 3, 4), X(2, 3), axis=0), rows=L.elementwise_div(X(3, 3), positive(3), axis=0)
    )


@case
def elementwise_axis_1():
    return check(
        channel=L.elementwise_add(X(2, 3, 3, 3), X(3), axis=1), inner=L.elementwise_sub(X(2, 3, 2, 2), X(3, 2), axis=1)
    )


@case
def elementwise_size_one_dims():
    return check(
        trailing=L.elementwise_mul(X(2, 3, 2, 2), X(2, 1), axis=0), middle=L.elementwise_add(X(2, 3, 4), X(2, 1, 4))
    )


@case
def elementwise_broadcasts_x_too():
    return check(
        outer=L.elementwise_mul(X(3, 1), X(1, 4)),
        smaller_x=L.elementwise_sub(X(4), X(3, 4)),
        column_and_vector=X(3, 1) + X(3),
    )


@case
def elementwise_max_min_pow():
    return check(
        max=L.elementwise_max(X(3, 4), X(3, 4)),
        min=L.elementwise_min(X(3, 4), X(1)),
        pow=L.elementwise_pow(positive(3, 4), positive(3, 4)),
    )


@case
def elementwise_integers():
    a, b = const([7, 12, 5, 0], "int64"), const([2, 5, 5, 3], "int64")
    return forward(
        mod=L.elementwise_mod(a, b),
        floordiv=L.elementwise_floordiv(a, b),
        mixed=a * b - a + 1,
        operators=a // b + a % b,
    )


@case
def operators_between_variables():
    return check(out=(X(3, 4) + X(4)) * X(3, 4) / feed(uniform(2, 3, 3, 1)) - X(1))


@case
def operators_with_python_numbers():
    return check(linear=2 - 3 * X(2, 3) / 4 + 0.5, negated=-X(2, 3), inverse=2 / positive(2, 3), squared=X(2, 3) ** 2)


@case
def comparisons():
    a, b = const([1, 2, 3]), const([2, 2, 2])
    return forward(
        lt=L.less_than(a, b),
        le=L.less_equal(a, b),
        gt=L.greater_than(a, b),
        ge=L.greater_equal(a, b),
        eq=L.equal(a, b),
        ne=L.not_equal(a, b),
        op_gt=a > 1.5,
        op_le=a <= b,
        op_eq=a == b,
    )


@case
def logical():
    a, b = const([[1, 1], [0, 1]], "bool"), const([[1, 0], [0, 0]], "bool")
    return forward(
        both=L.logical_and(a, b),
        either=L.logical_or(a, b),
        one=L.logical_xor(a, b),
        negated=L.logical_not(a),
        all=L.reduce_all(a, dim=1),
        any=L.reduce_any(b),
    )


@case
def mask_from_comparison():
    x = X(3, 4)
    mask = L.cast(x > 0.2, "float32")
    mask.stop_gradient = True
    return check(out=mask * x + (1.0 - mask) * X(3, 4))


@case
def sums():
    x = X(2, 3)
    return check(sums=L.sums([x, X(2, 3), x]), sum=L.sum([X(2, 3), X(2, 3)]))


# Reductions and ordering


@case
def mean_has_shape_one():
    return check(out=L.mean(X(2, 3, 4)))


@case
def reduce_sum():
    return check(
        all=L.reduce_sum(X(2, 3)),
        kept=L.reduce_sum(X(2, 3, 2), 1, keep_dim=True),
        two=L.reduce_sum(X(2, 3, 2), [0, -1]),
        vector=L.reduce_sum(feed(uniform(0, 0.25, 4)), 0),
    )


@case
def reduce_everything_keeping_dims():
    """Values only: PaddlePaddle 1.8.5's gradient for this form of reduce_sum is wrong."""
    return forward(sum=L.reduce_sum(X(2, 3), keep_dim=True), max=L.reduce_max(X(2, 3, 2), keep_dim=True))


@case
def reduce_mean():
    return check(
        all=L.reduce_mean(X(2, 3)), last=L.reduce_mean(X(2, 3), -1), spatial=L.reduce_mean(X(2, 2, 2, 3), [2, 3])
    )


@case
def reduce_max_min_prod():
    return check(
        max=L.reduce_max(X(3, 4), 1), min=L.reduce_min(X(3, 4)), prod=L.reduce_prod(feed(uniform(0.5, 1, 3, 4)), 0)
    )


@case
def argmax_argmin():
    x = X(2, 3, 4)
    return forward(default_axis=L.argmax(x), last=L.argmax(x, -1), min=L.argmin(x, 1))


@case
def argsort():
    up, up_index = L.argsort(X(2, 5))
    down, down_index = L.argsort(X(4, 2), axis=0, descending=True)
    return forward(up=up, up_index=up_index, down=down, down_index=down_index)


@case
def topk():
    values, indices = L.topk(X(2, 2, 6), 3)
    return forward(values=values, indices=indices)


@case
def accuracy():
    scores, label = feed(probs(16, 4)), labels(4, 16, 1)
    return forward(top1=L.accuracy(scores, label), top3=L.accuracy(scores, label, k=3))


@case
def auc_accumulates():
    auc = L.auc(fluid.data("p", [None, 2]), fluid.data("y", [None, 1], "int64"))[0]
    start()
    return {
        name: executor().run(feed={"p": probs(24, 2), "y": ints(2, 24, 1)}, fetch_list=[auc])[0]
        for name in ("one batch", "both")
    }


# Shapes and indexing


@case
def reshape():
    return check(
        inferred=L.reshape(X(2, 3, 2), [-1, 4]),
        zero_copies=L.reshape(X(2, 3, 2), [0, -1]),
        inplace=L.reshape(X(2, 6) * 2, [3, 4], inplace=True),
    )


@case
def reshape_with_runtime_dims():
    x = X(2, 3, 2)
    return check(in_list=L.reshape(x, [L.shape(x)[1], -1]), as_tensor=L.reshape(X(2, 6), const([4, 3], "int32")))


@case
def flatten():
    return check(default=L.flatten(X(2, 3, 2)), two=L.flatten(X(2, 3, 2), 2), zero=L.flatten(X(2, 3), 0))


@case
def squeeze_unsqueeze():
    return check(
        one=L.squeeze(X(2, 1, 3, 1), [1]),
        every=L.squeeze(X(1, 2, 1, 3), []),
        grown=L.unsqueeze(X(2, 3), [0, 2]),
        last=L.unsqueeze(X(2, 3), [-1]),
    )


@case
def transpose():
    return check(out=L.transpose(X(2, 3, 2, 2), [0, 2, 3, 1]))


@case
def concat():
    return check(default=L.concat([X(1, 3), X(2, 3)]), last=L.concat([X(2, 1), X(2, 3), X(2, 2)], -1))


@case
def split():
    a, b = L.split(X(2, 6), 2)
    c, d, e = L.split(X(6, 2), [1, -1, 2], dim=0)
    return check(a=a, b=b, c=c, d=d, e=e)


@case
def split_with_unused_part():
    unused, used = L.split(X(3, 4), [1, 3], dim=1)
    unused.stop_gradient = True
    return check(out=used)


@case
def stack_unstack():
    first, second = L.unstack(X(3, 2), axis=1)
    return check(stacked=L.stack([X(2, 3), X(2, 3)], axis=1), first=first, second=second)


@case
def expand_tiles():
    return check(tiled=L.expand(X(2, 1, 2), [1, 3, 2]), like=L.expand_as(X(1, 3), const(np.zeros((2, 6)))))


@case
def slice_ops():
    return check(
        clamped=L.slice(X(3, 5), [0, 1], [1, -3], [1000, -1]), strided=L.strided_slice(X(3, 6), [1], [1], [6], [2])
    )


@case
def getitem():
    return check(row=X(3, 4)[1], column=X(2, 3, 2)[:, -1], window=X(3, 4)[1:, :2], element=X(4)[2])


@case
def gather():
    return check(
        rows=L.gather(X(4, 3), const([3, 0, 1], "int32")),
        column_index=L.gather(X(4, 3), const([[1], [2]], "int64")),
        repeated=L.gather(X(4, 3), const([3, 0, 3], "int32"), overwrite=False),
        nd=L.gather_nd(X(2, 3, 2), const([[1, 2], [0, 0], [1, 2]], "int64")),
    )


@case
def scatter():
    return forward(
        overwrite=L.scatter(X(4, 2), const([2, 0], "int64"), X(2, 2)),
        accumulate=L.scatter(X(4, 2), const([1, 1, 3], "int64"), X(3, 2), overwrite=False),
    )


@case
def pad():
    return check(
        any_rank=L.pad(X(2, 3), [1, 0, 0, 2], 0.5),
        constant=L.pad2d(X(1, 1, 2, 3), [1, 0, 2, 1]),
        reflect=L.pad2d(X(1, 1, 3, 3), [1, 2, 1, 0], "reflect"),
        edge=L.pad2d(X(1, 1, 2, 2), [1, 1, 0, 2], "edge"),
    )


@case
def reverse_and_crop():
    return check(reversed=L.reverse(X(2, 3), 1), cropped=L.crop_tensor(X(3, 4), [2, 2], [1, 1]))


@case
def one_hot():
    ids = labels(4, 3, 1)
    return forward(replaces_last_dim=L.one_hot(ids, 4), appends_a_dim=fluid.one_hot(ids, 4))


@case
def cast():
    x = const([-1.7, -0.2, 0, 2.9])
    return forward(
        int32=L.cast(x, "int32"),
        bool=L.cast(x, "bool"),
        float64=x.astype("float64"),
        float32=L.cast(labels(9, 3), np.float32),
    )


@case
def float64():
    return check(out=L.tanh(L.matmul(feed(randn(2, 3).astype("float64")), feed(randn(3, 2).astype("float64")))))


@case
def shape_and_where():
    x = X(2, 3)
    return forward(shape=L.shape(x), dim=L.shape(x)[1], indices=L.where(x > 0))


# Constants and random numbers


@case
def constants():
    x = X(2, 3)
    return forward(
        filled=L.fill_constant([2, 2], "int64", 7),
        zeros=L.zeros([3], "float32"),
        ones=L.ones([1, 2], "int32"),
        zeros_like=L.zeros_like(x),
        ones_like=L.ones_like(x),
        eye=L.eye(2, 3),
        runtime_shape=L.fill_constant([L.shape(x)[1], 2], "float32", 0.5),
    )


@case
def fill_constant_batch_size_like():
    x = X(3, 5)
    return forward(
        default=L.fill_constant_batch_size_like(x, [-1, 2], "float32", 1.5),
        moved=L.fill_constant_batch_size_like(x, [2, -1], "int64", 3, input_dim_idx=1, output_dim_idx=1),
    )


@case
def ranges():
    return forward(
        ints=L.range(1, 10, 3, "int32"), floats=L.range(0, 1, 0.25, "float32"), linspace=L.linspace(0, 1, 5, "float32")
    )


@case
def assign():
    target = L.create_tensor("float32")
    L.assign(X(2, 2), target)
    return forward(into=target, floats=L.assign(randn(2, 3)), ints=L.assign(np.array([3, 1], "int32")))


@case
def random_tensors():
    got = fetch(
        uniform=L.uniform_random([1000, 500], min=1.0, max=3.0),
        normal=L.gaussian_random([1000, 500], mean=1.0, std=2.0),
    )
    u, n = got["uniform"], got["normal"]
    return {
        "kinds": [(a.dtype.name, a.shape) for a in (u, n)],
        "min": about(u.min(), 1, 1e-3),
        "max": about(u.max(), 3, 1e-3),
        "uniform mean": about(u.mean(), 2, 0.005),
        "normal mean": about(n.mean(), 1, 0.016),
        "normal std": about(n.std(), 2, 0.012),
    }


# Losses


@case
def square_error_cost():
    return check(each=L.square_error_cost(X(4, 1), X(4, 1)), mean=L.mse_loss(X(4, 2), X(4, 2)))


@case
def cross_entropy():
    return check(
        rows=L.cross_entropy(feed(probs(4, 5)), labels(5, 4, 1)),
        steps=L.cross_entropy(feed(probs(2, 3, 4)), labels(4, 2, 3, 1)),
    )


@case
def cross_entropy_label_without_trailing_one():
    return check(out=L.cross_entropy(feed(probs(2, 3, 4)), labels(4, 2, 3)))


@case
def cross_entropy_soft_label():
    return check(out=L.cross_entropy(feed(probs(4, 5)), const(probs(4, 5)), soft_label=True))


@case
def cross_entropy_ignore_index():
    return check(out=L.cross_entropy(feed(probs(4, 3)), const([[0], [2], [1], [2]], "int64"), ignore_index=2))


@case
def cross_entropy_does_not_normalise():
    """Given features instead of probabilities, the loss is still -log(x[label]), so it can be negative."""
    return check(out=L.cross_entropy(feed(uniform(1.5, 4, 4, 3)), labels(3, 4, 1)))


@case
def softmax_with_cross_entropy():
    return check(
        rows=L.softmax_with_cross_entropy(wide(4, 5), labels(5, 4, 1)),
        steps=L.softmax_with_cross_entropy(X(2, 3, 4), labels(4, 2, 3, 1)),
    )


@case
def softmax_with_cross_entropy_soft_label():
    return check(out=L.softmax_with_cross_entropy(X(4, 5), const(probs(4, 5)), soft_label=True))


@case
def softmax_with_cross_entropy_axis():
    return check(out=L.softmax_with_cross_entropy(X(2, 4, 3), labels(4, 2, 1, 3), axis=1))


@case
def softmax_with_cross_entropy_return_softmax():
    """The softmax is only read: PaddlePaddle 1.8.5 drops any gradient sent into it."""
    loss, softmax = L.softmax_with_cross_entropy(X(4, 5), labels(5, 4, 1), return_softmax=True)
    return dict(check(loss=loss), **fetch(softmax=softmax))


@case
def softmax_with_cross_entropy_ignore_index():
    """Values only: PaddlePaddle 1.8.5 gives the ignored rows a gradient that they should not have."""
    return forward(
        given=L.softmax_with_cross_entropy(X(3, 4), const([[0], [2], [1]], "int64"), ignore_index=2),
        default=L.softmax_with_cross_entropy(X(3, 4), const([[3], [-100], [1]], "int64")),
    )


@case
def softmax_with_cross_entropy_spelled_out():
    """The true gradients through the softmax and a soft label, from separate operations."""
    softmax = L.softmax(X(4, 5))
    return check(softmax=softmax, loss=-L.reduce_sum(feed(probs(4, 5)) * L.log(softmax), 1, keep_dim=True))


@case
def sigmoid_cross_entropy_with_logits():
    return check(
        plain=L.sigmoid_cross_entropy_with_logits(wide(3, 4), const(uniform(0, 1, 3, 4))),
        ignoring=L.sigmoid_cross_entropy_with_logits(
            X(2, 3), const([[1, -1, 0], [0, 1, -1]]), ignore_index=-1, normalize=True
        ),
    )


@case
def label_smooth():
    return forward(out=L.label_smooth(L.one_hot(labels(4, 3, 1), 4), epsilon=0.2))


@case
def robust_regression_losses():
    return check(
        smooth_l1=L.smooth_l1(X(3, 4), X(3, 4)),
        sigma=L.smooth_l1(X(3, 4), X(3, 4), sigma=2.0),
        huber=L.huber_loss(X(6, 1), const(randn(6, 1)), 0.8),
    )


@case
def log_loss_and_kldiv():
    return check(
        log_loss=L.log_loss(feed(uniform(0.1, 0.9, 4, 1)), const([[0], [1], [1], [0]])),
        kldiv=L.kldiv_loss(X(3, 4), const(probs(3, 4)), "batchmean"),
    )


@case
def cos_sim():
    return check(paired=L.cos_sim(X(3, 4), X(3, 4)), against_one=L.cos_sim(X(3, 4), X(1, 4)))


@case
def margin_rank_loss():
    return check(out=L.margin_rank_loss(const([[1], [-1], [1], [-1], [1], [-1]]), X(6, 1), X(6, 1), margin=0.5))


@case
def npair_loss():
    return check(out=L.npair_loss(X(4, 3), X(4, 3), const([0, 1, 0, 2]), l2_reg=0.1))


# fluid.nets


@case
def simple_img_conv_pool():
    return check(out=fluid.nets.simple_img_conv_pool(X(2, 1, 8, 8), 3, 3, pool_size=2, pool_stride=2, act="relu"))


@case
def img_conv_group():
    return check(out=fluid.nets.img_conv_group(X(2, 2, 4, 4), [3, 2], pool_size=2, pool_stride=2, conv_act="relu"))


@case
def glu():
    return check(out=fluid.nets.glu(X(3, 6)))


@case
def scaled_dot_product_attention():
    return check(out=fluid.nets.scaled_dot_product_attention(X(2, 3, 4), X(2, 5, 4), X(2, 5, 4)))
