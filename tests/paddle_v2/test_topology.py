"""The topology file, and `parse_network`."""

import io
import json
import pickle
from pathlib import Path

import pytest
from paddle_v2.nets import Param, act, close, created, dense, draw, integer, layer, paddle, types

from demitasse import DataError
from demitasse.paddle.v2.evaluation import COMPUTATIONS

VERSION_1 = Path(__file__).parent / "topology_version_1.json"
SAMPLES = [(draw(2, 4, 4, seed=n), [1, 2, 0][:n], [0, n], n) for n in (2, 1)]


def every_kind():
    """Outputs that use every kind of node, and the field of each."""
    image, words = dense("image", 32, height=4, width=4), integer("words", 3, 1)
    tags, label = layer.data("tags", types.sparse_binary_vector(3)), integer("label", 3)
    x = layer.img_cmrnorm(layer.img_conv(layer.img_conv(image, 3, 2), 2, 2, trans=True), 3)
    x = layer.batch_norm(layer.img_pool(x, 2), param_attr=Param("scale"), use_global_stats=False)
    x = layer.fc([layer.dropout(x, 0.25), tags], 12)
    parts = [layer.trans_full_matrix_projection(x, 4), layer.dotmul_projection(x), layer.identity_projection(x, 2)]
    context = layer.fc(layer.concat(parts), 3, act.Softmax())
    steps = layer.mixed(input=layer.context_projection(layer.embedding(words, 4), 3))
    encoded = layer.grumemory(layer.fc(layer.lstmemory(steps), 9))

    def step(keys, word):
        state = layer.memory("state", 3)
        gates = layer.fc([paddle.networks.simple_attention(keys, keys, state), word], 9)
        return layer.fc(layer.gru_step(gates, state, name="state"), 3, act.Softmax())

    decoded = layer.recurrent_group(step, [layer.StaticInput(encoded), steps])
    generated = layer.beam_search(step, [layer.StaticInput(encoded), layer.GeneratedInput(3, "t", 2)], 0, 1, 2, 3)
    last = layer.last_seq(decoded)
    costs = [
        layer.cross_entropy_cost(context, label),
        layer.square_error_cost(context, last),
        layer.crf(decoded, words),
    ]
    value = layer.slope_intercept(layer.concat([layer.cos_sim(context, last), *costs]), slope=2)
    return [value, layer.max_id(context), layer.crf_decoding(decoded, 3), generated]


def results(inference):
    ((value, *others),) = inference.iter_infer(SAMPLES)
    return [*value["value"].ravel(), *(n for fields in others for n in fields["id"]), *others[-1]["prob"].ravel()]


def test_a_saved_topology_and_the_fixture_compute_the_same(tmp_path):
    outputs = every_kind()
    parameters, path = created(outputs), tmp_path / "topology"
    with path.open("w") as file:  # in text mode, as Python 2 programs open it
        paddle.topology.Topology(outputs).serialize_for_inference(file)
    assert {node["kind"] for node in json.loads(path.read_bytes())["nodes"]} >= COMPUTATIONS.keys()
    want = results(paddle.inference.Inference(parameters, outputs))
    for saved in path, VERSION_1:
        with saved.open() as file:
            close(results(paddle.inference.Inference(parameters, fileobj=file)), want)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda text: pickle.dumps({"protobin": b"", "data_type": []}, 2),
            "by PaddlePaddle itself.*Build the net in code",
        ),
        (lambda text: text[:-20], "is damaged"),
        (lambda text: b"", "is damaged"),
        (lambda text: b"[1]", "is damaged"),
        (lambda text: text.replace(b'"fc"', b'"fd"'), "unknown kind 'fd'"),
        (lambda text: text.replace(b'"version": 1', b'"version": 2'), "version 2 .* needs a later demitasse"),
    ],
)
def test_other_files_are_refused(change, message):
    file = io.BytesIO(change(VERSION_1.read_bytes()))
    with pytest.raises(DataError, match=message):
        paddle.inference.Inference(paddle.parameters.Parameters(), fileobj=file)


def test_a_topology_tells_its_inputs():
    b, _, a = dense("b", 2), dense("unused", 1), integer("a", 4, 1)
    out = layer.fc([layer.last_seq(layer.embedding(a, 2)), b], 2, name="out")
    topology = paddle.topology.Topology(out)
    assert topology.data_type() == [("b", types.dense_vector(2)), ("a", types.integer_value_sequence(4))]
    assert (topology.get_layer("out"), topology.get_layer("unused")) == (out, None)


def test_parse_network():
    network = layer.parse_network(layer.fc(dense("x", 3), 2, name="out"))
    assert [(x.name, x.type, x.size) for x in network.layers] == [("x", "data", 3), ("out", "fc", 2)]
    assert [(x.name, x.dims) for x in network.parameters] == [("_out.w0", [3, 2]), ("_out.wbias", [1, 2])]
    assert '  inputs {\n    input_layer_name: "x"\n    input_parameter_name: "_out.w0"\n  }\n' in str(network)
    assert str(network).endswith('input_layer_names: "x"\noutput_layer_names: "out"\n')
