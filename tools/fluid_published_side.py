"""One side of against_real_fluid.py, for detectors and text recognisers: fluid_published_side.py write|read FOLDER OUT

It is a plain Fluid program, which Python 3.7 can run. `write` builds each model, with seeded weights, runs it and saves
it. `read` runs the saved model in an Executor, and by both of the predictor's interfaces. OUT gets the shapes, LoDs and
values of all outputs, for all of a model's feeds.
"""

import json
import sys
from functools import partial

import numpy as np
import paddle.fluid as fluid
from fluid_side import EXECUTOR, PLACE, afresh
from paddle.fluid import core, layers

RANDOM = np.random.RandomState()
NOTHING = np.zeros(0, "float32")  # PaddlePaddle forgets the shape and type of an output without elements


def normal(*shape):
    return RANDOM.randn(*shape).astype("float32")


def boxes(*shape, scale=1):
    corners = RANDOM.rand(*shape, 2) * 0.5
    return (np.concatenate([corners, corners + 0.1 + RANDOM.rand(*shape, 2) * 0.4], -1) * scale).astype("float32")


def sequences(rows, *lengths):
    return fluid.create_lod_tensor(rows, list(lengths), PLACE)


def block(x, filters, stride=2, act="relu", groups=1):
    return layers.batch_norm(layers.conv2d(x, filters, 3, stride, 1, groups=groups, bias_attr=False), act, is_test=True)


def ssd(head, **output):
    image = fluid.data("image", [None, 3, 48, 64])
    maps = [block(block(block(image, 8), 8, groups=8), 8)]
    for _ in range(3):
        maps.append(block(maps[-1], 8))
    scale = layers.create_parameter([8], "float32")
    maps[0] = layers.elementwise_mul(layers.l2_normalize(maps[0], 1), scale, axis=1)
    ratios = [[2.0], [2.0, 3.0], [2.0, 0.5, 1.0], 3.0]
    predicted = layers.multi_box_head(maps, image, 48, 4, ratios, **head)
    found = layers.detection_output(*predicted, **output)
    targets = [*predicted, *(found if isinstance(found, tuple) else [found])]
    return targets, [{"image": normal(count, 3, 48, 64)} for count in (1, 3)]


def yolo(threshold=0.3, sides=((64, 64), (96, 96)), **options):
    image, size = fluid.data("image", [None, 3, None, None]), fluid.data("size", [None, 2], "int32")
    fine = block(block(block(block(image, 4), 8), 8), 8, act="leaky_relu")
    coarse = block(fine, 8, act="leaky_relu")
    fine = layers.concat([layers.resize_nearest(coarse, scale=2.0), fine], 1)
    heads = (coarse, [30, 61, 62, 45], 32), (fine, [10, 13, 16, 30, 33, 23], 16)
    pairs = [
        layers.yolo_box(layers.conv2d(x, len(anchors) // 2 * 8, 1), size, anchors, 3, threshold, cell, **options)
        for x, anchors, cell in heads
    ]
    all_boxes = layers.concat([pair[0] for pair in pairs], 1)
    scores = layers.concat([layers.transpose(pair[1], [0, 2, 1]) for pair in pairs], 2)
    found = layers.multiclass_nms(all_boxes, scores, 0.01, 1000, 20, 0.45, normalized=False, background_label=-1)
    sizes = np.array([[480, 640], [333, 200]], "int32")
    feeds = [{"image": normal(i + 1, 3, *each), "size": sizes[: i + 1]} for i, each in enumerate(sides)]
    return [all_boxes, scores, found], feeds


def crnn(cell, blank_bias=0.0):
    x = block(block(fluid.data("image", [None, 1, 16, None]), 4, act="hard_swish"), 6, stride=[2, 1])
    steps = layers.im2sequence(layers.pool2d(x, 2, pool_stride=2), [2, 1])
    if cell == "gru":
        both = [
            layers.dynamic_gru(layers.fc(steps, 24), 8, is_reverse=back, candidate_activation="relu")
            for back in (False, True)
        ]
    else:
        both = [
            layers.dynamic_lstm(layers.fc(steps, 32), 32, use_peepholes=False, is_reverse=back)[0]
            for back in (False, True)
        ]
    scores = layers.fc(both, 5) + layers.assign(np.array([0, 0, 0, 0, blank_bias], "float32"))
    feeds = [{"image": normal(count, 1, 16, width) * 3} for count, width in ((1, 64), (3, 40))]
    return [layers.ctc_greedy_decoder(scores, blank=4), layers.softmax(scores)], feeds


def text_finder():
    """The head of PaddleOCR's detector, which declares one size and is fed others."""
    x = block(block(layers.data("image", [3, 32, 32]), 4), 4)
    gate = layers.hard_sigmoid(layers.conv2d(layers.pool2d(x, pool_type="avg", global_pooling=True), 4, 1))
    x = layers.conv2d_transpose(layers.elementwise_mul(x, gate, axis=0), 4, filter_size=2, stride=2, act="relu")
    found = layers.sigmoid(layers.conv2d_transpose(x, 1, filter_size=2, stride=2))
    return [layers.crop(found, [-1, 1, 8, 12], [0, 0, 3, 2]), found], [{"image": normal(2, 3, 16, 24)}]


def attention_decoder(width, end):
    """Beam search in a While, as the attention model of PaddlePaddle's OCR project does it."""
    context = fluid.data("context", [None, 6])
    first_ids, first_scores = fluid.data("ids", [None, 1], "int64", 2), fluid.data("scores", [None, 1], lod_level=2)
    time, longest = layers.zeros([1], "int64"), layers.fill_constant([1], "int64", 7)
    states, ids, scores = (layers.array_write(x, time) for x in (context, first_ids, first_scores))
    going = layers.less_than(time, longest)
    with layers.While(going).block():
        state, last_ids, last_scores = (layers.array_read(array, time) for array in (states, ids, scores))
        state = layers.fc(
            [layers.sequence_expand(state, last_scores), layers.embedding(last_ids, [5, 6])], 6, act="tanh"
        )
        best, words = layers.topk(layers.fc(layers.lod_reset(state, last_scores) * 3, 5, act="softmax"), width)
        totals = layers.elementwise_add(layers.log(best), layers.reshape(last_scores, [-1]), axis=0)
        chosen = layers.beam_search(last_ids, last_scores, words, totals, width, end)
        layers.increment(time)
        for array, value in (states, state), (ids, chosen[0]), (scores, chosen[1]):
            layers.array_write(value, time, array)
        layers.logical_and(layers.less_than(time, longest), layers.logical_not(layers.is_empty(chosen[0])), going)

    def feed(count):
        starts = {"ids": np.zeros((count, 1), "int64"), "scores": np.ones((count, 1), "float32")}
        return {"context": normal(count, 6), **{k: sequences(x, [1] * count, [1] * count) for k, x in starts.items()}}

    return layers.beam_search_decode(ids, scores, width, end), [feed(1), feed(4)]


def priors(layer, *arguments, **options):
    grid, image = fluid.data("grid", [None, 2, 3, 5]), fluid.data("image", [None, 3, 50, 70])
    return layer(grid, image, *arguments, **options), [{"grid": normal(2, 2, 3, 5), "image": normal(2, 3, 50, 70)}]


def coder(code_type, variances, **options):
    shape = [3, 4] if code_type == "encode" else [5, 3, 4] if options.get("axis") else [3, 5, 4]
    feed = {"priors": boxes(5, scale=20), "target": boxes(3, scale=20) if code_type == "encode" else normal(*shape)}
    if variances is None:
        feed["variances"], variances = boxes(5) + 0.1, fluid.data("variances", [5, 4])
    given = fluid.data("priors", [5, 4]), variances, fluid.data("target", shape)
    return [layers.box_coder(*given, code_type + "_center_size", **options)], [feed]


def suppression(*limits, by_region=False, scale=1, **options):
    if by_region:
        given = fluid.data("boxes", [None, 3, 4], lod_level=1), fluid.data("scores", [None, 3], lod_level=1)
        arrays = boxes(40, 3, scale=scale), RANDOM.rand(40, 3).astype("float32")
        feed = {x.name: sequences(array, [25, 1, 14]) for x, array in zip(given, arrays)}  # noqa: B905
    else:
        given = fluid.data("boxes", [None, 40, 4]), fluid.data("scores", [None, 3, 40])
        scores = RANDOM.rand(3, 3, 40).round(2) * [[[1]], [[0]], [[1]]]  # with ties, and a picture with nothing
        feed = {"boxes": boxes(3, 40, scale=scale), "scores": scores.astype("float32")}
    return [layers.multiclass_nms(*given, *limits, **options)], [feed]


def windows(*arguments, sizes=None, **options):
    feed = {"x": normal(2, 3, 6, 7)}
    if sizes:
        feed["sizes"], options["input_image_size"] = np.array(sizes, "float32"), fluid.data("sizes", [None, 2])
    return [layers.im2sequence(fluid.data("x", [None, 3, 6, 7]), *arguments, **options)], [feed]


def best_paths(blank):
    scores = np.eye(3, dtype="float32")[[0, 0, 1, 1, 1, 1, 2, 0, 2, 2, 1, 0]]
    decoded = layers.ctc_greedy_decoder(fluid.data("x", [None, 3], lod_level=1), blank)
    return [decoded], [{"x": sequences(scores, lengths)} for lengths in ([12], [2, 2, 2, 6])]


def padded_paths(blank, filler):
    scores, lengths = fluid.data("x", [None, 9, 3]), fluid.data("lengths", [None, 1], "int64")
    feed = {"x": normal(4, 9, 3), "lengths": np.array([[9], [0], [4], [1]], "int64")}
    return layers.ctc_greedy_decoder(scores, blank, lengths, filler), [feed]


RISING = {"min_ratio": 20, "max_ratio": 90}
SIZED = {"min_sizes": [6.0, [12.0, 16.0], 24.0, 36.0], "max_sizes": [[], [20.0, 24.0], 36.0, 48.0]}
MODELS = {
    "SSD": partial(ssd, RISING, keep_top_k=50),
    "SSD, in Caffe's order": partial(ssd, dict(SIZED, min_max_aspect_ratios_order=True, kernel_size=3, pad=1)),
    "SSD, with steps": partial(ssd, dict(RISING, steps=[8, 16, 32, 64], clip=True, flip=False), keep_top_k=7),
    "SSD, with indices": partial(ssd, RISING, return_index=True, nms_top_k=5, nms_threshold=0.45),
    "SSD, finding nothing": partial(ssd, RISING, score_threshold=1.0),
    "SSD, no indices": partial(ssd, RISING, score_threshold=1.0, return_index=True),
    "YOLOv3": yolo,
    "YOLOv3, unclipped": partial(yolo, 0.5, clip_bbox=False, scale_x_y=1.05),
    "YOLOv3, finding nothing": partial(yolo, 1.0),
    "YOLOv3, oblong": partial(yolo, sides=[(64, 96)]),
    "CRNN, GRU": partial(crnn, "gru"),
    "CRNN, LSTM": partial(crnn, "lstm", -0.7),
    "CRNN, reading nothing": partial(crnn, "lstm", 50.0),
    "text finder": text_finder,
    "beam search of 1": partial(attention_decoder, 1, 1),
    "beam search of 2": partial(attention_decoder, 2, 3),
    "beam search of 3": partial(attention_decoder, 3, 1),
    "prior_box": partial(priors, layers.prior_box, 9.0),
    "prior_box, one step": partial(priors, layers.prior_box, [9, 20], [30.0, 40.0], [3, 0.5], steps=[7, 0]),
    "prior_box, steps": partial(
        priors, layers.prior_box, [30], None, 2, flip=True, clip=True, steps=[7, 9], offset=0.2
    ),
    "density_prior_box": partial(priors, layers.density_prior_box, [3, 1], [16, 40], [1, 2]),
    "density_prior_box, flat": partial(
        priors, layers.density_prior_box, [2], [8], [0.5], clip=True, steps=[21, 30], offset=0.9, flatten_to_2d=True
    ),
    "box_coder, encoding": partial(coder, "encode", None),
    "box_coder, encoding pixels": partial(coder, "encode", [0.1, 0.2, 0.3, 0.4], box_normalized=False),
    "box_coder, decoding": partial(coder, "decode", [0.1, 0.2, 0.3, 0.4]),
    "box_coder, decoding pixels": partial(coder, "decode", None, box_normalized=False, axis=1),
    "multiclass_nms": partial(suppression, 0.1, -1, -1),
    "multiclass_nms, limits": partial(suppression, 0.0, 12, 9, background_label=-1),
    "multiclass_nms, eta": partial(suppression, 0.2, 30, -1, 0.8, nms_eta=0.9, background_label=2),
    "multiclass_nms, pixels": partial(suppression, 0.1, -1, 50, scale=6, normalized=False),
    "multiclass_nms, regions": partial(suppression, 0.3, -1, -1, by_region=True),
    "multiclass_nms, best regions": partial(suppression, 0.3, -1, 5, by_region=True, scale=30, normalized=False),
    "im2sequence": partial(windows, [2, 3], [2, 1], [1, 0]),
    "im2sequence, uneven": partial(windows, 3, 2, [0, 1, 2, 3]),
    "im2sequence, own sizes": partial(windows, 2, 1, 1, sizes=[[12, 14], [7, 9]], out_stride=2),
    "ctc_greedy_decoder": partial(best_paths, 0),
    "ctc_greedy_decoder, blank 1": partial(best_paths, 1),
    "ctc_greedy_decoder, padded": partial(padded_paths, 2, -7),
}


def numbers(array, lod):
    offsets = [offset for level in lod for offset in level]
    return [*array.shape, "fi".index(array.dtype.kind), array.itemsize, *offsets, *array.ravel().tolist()]


def executed(program, targets, feeds):
    results = [y for feed in feeds for y in EXECUTOR.run(program, feed, list(targets), return_numpy=False)]
    return [number for y in results for number in numbers(np.array(y) if all(y.shape()) else NOTHING, y.lod())]


def predicted(folder, feeds, zero_copy):
    config = core.AnalysisConfig(f"{folder}/model", f"{folder}/params") if zero_copy else core.AnalysisConfig(folder)
    config.disable_glog_info()
    config.switch_ir_optim(False)
    config.switch_use_feed_fetch_ops(not zero_copy)
    predictor, results = core.create_paddle_predictor(config), []
    for feed in feeds:
        given = [
            (name, np.array(feed[name]), getattr(feed[name], "lod", list)()) for name in predictor.get_input_names()
        ]
        if zero_copy:
            for name, array, lod in given:
                predictor.get_input_tensor(name).copy_from_cpu(array)
                predictor.get_input_tensor(name).set_lod(lod)
            predictor.zero_copy_run()
            outputs = map(predictor.get_output_tensor, predictor.get_output_names())
            results += [(y.copy_to_cpu(), y.lod()) for y in outputs]
        else:
            outputs = predictor.run([core.PaddleTensor(array, name, lod) for name, array, lod in given])
            results += [(y.as_ndarray(), y.lod) for y in outputs]
    return [number for result in results for number in numbers(*result)]


def checks(command, folder, build):
    RANDOM.seed(1)
    targets, feeds = build()
    program = fluid.default_main_program()
    EXECUTOR.run(fluid.default_startup_program())
    weights = sorted(program.all_parameters(), key=lambda weight: weight.name)
    for weight in weights:
        if not weight.name.startswith("batch_norm"):
            inputs = np.prod(weight.shape[1:]) if len(weight.shape) == 4 else weight.shape[0]
            values = normal(*weight.shape) / np.sqrt(inputs)
            fluid.global_scope().find_var(weight.name).get_tensor().set(values.astype("float32"), PLACE)
    results = {"built": executed(program, targets, feeds)}
    ways = {"loaded": None}
    if not folder.endswith("no indices"):  # PaddlePaddle's predictor fails on an output without elements
        ways.update({"predicted": False, **({"predicted without copies": True} if weights else {})})
    if command == "write":
        for names in [(None, None), ("model", "params")][: 1 + bool(weights)]:
            fluid.io.save_inference_model(folder, list(feeds[0]), list(targets), EXECUTOR, program.clone(), *names)
        return dict.fromkeys([*results, *ways], results["built"])
    with afresh():
        loaded, _, outputs = fluid.io.load_inference_model(folder, EXECUTOR)
        for way, zero_copy in ways.items():
            results[way] = executed(loaded, outputs, feeds) if way == "loaded" else predicted(folder, feeds, zero_copy)
    return results


def main(command, folder, out):
    results = {}
    for title, build in MODELS.items():
        with afresh():
            found = checks(command, f"{folder}/{title}", build)
        results.update({f"{title}: {way}": values for way, values in found.items()})
    with open(out, "w", encoding="ascii") as file:
        json.dump(results, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
