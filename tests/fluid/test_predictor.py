"""The predictor, as deployment scripts use it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DTypeError, MissingFileError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers
from demitasse.paddle.fluid.core import AnalysisConfig, PaddleBuf, PaddleDType, PaddleTensor, create_paddle_predictor

A, B = np.float32([[1, 2], [3, 4], [5, 6]]), np.float32([[1, 0], [0, 1], [1, 1]])


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """They compute 3a - b, and the place of each row's greatest number in a."""
    monkeypatch.chdir(tmp_path)
    with fluid.scope_guard(fluid.Scope()):
        a, b = fluid.data("a", [None, 2], lod_level=1), fluid.data("b", [None, 2])
        weight = layers.create_parameter([1], "float32", "weight", default_initializer=fluid.initializer.Constant(3))
        targets, exe = [a * weight - b, layers.argmax(a, 1)], fluid.Executor()
        exe.run(fluid.default_startup_program())
        fluid.io.save_inference_model("apart", ["a", "b"], targets, exe)
        fluid.io.save_inference_model("joined", ["a", "b"], targets, exe, None, "model", "params")


def from_memory(folder):
    config, contents = AnalysisConfig(), [(folder / "joined" / name).read_bytes() for name in ("model", "params")]
    config.set_model_buffer(contents[0], len(contents[0]), contents[1], len(contents[1]))
    return config


@pytest.mark.parametrize(
    "make", [lambda _: AnalysisConfig("apart"), lambda _: AnalysisConfig("joined/model", "joined/params"), from_memory]
)
def test_running_tensors(make, tmp_path):
    predictor = create_paddle_predictor(AnalysisConfig(make(tmp_path)))
    assert fluid.global_scope().find_var("weight") is None
    assert predictor.get_input_tensor_shape() == {"a": [-1, 2], "b": [-1, 2]}
    out, places = predictor.run([PaddleTensor(A, lod=[[0, 1, 3]]), PaddleTensor(B.astype("float64"))])
    np.testing.assert_array_equal(out.as_ndarray(), 3 * A - B)
    assert [out.name, places.name] == predictor.get_output_names()
    assert (out.shape, out.lod, out.data.float_data()) == ([3, 2], [[0, 1, 3]], (3 * A - B).ravel().tolist())
    assert (places.dtype, places.data.int64_data()) == (PaddleDType.INT64, [1, 1, 1])


@pytest.mark.parametrize("by_name", [False, True])
def test_names_count_only_on_request(by_name):
    config = AnalysisConfig("apart")
    config.switch_specify_input_names(by_name)
    piecemeal = PaddleTensor()
    piecemeal.name, piecemeal.shape, piecemeal.data = "a", [3, 2], PaddleBuf(A.ravel().tolist())
    out, _ = create_paddle_predictor(config).run([PaddleTensor(B, "b"), piecemeal])
    np.testing.assert_array_equal(out.as_ndarray(), 3 * A - B if by_name else 3 * B - A)


def test_zero_copy_tensors_outlast_runs_and_take_any_size():
    config = AnalysisConfig("apart")
    config.disable_gpu()
    config.set_cpu_math_library_num_threads(6)
    config.enable_mkldnn()
    config.enable_tensorrt_engine(workspace_size=1 << 10, precision_mode=AnalysisConfig.Precision.Half)
    config.delete_pass("conv_transpose_eltwiseadd_bn_fuse_pass")
    config.switch_use_feed_fetch_ops(False)
    assert (config.mkldnn_enabled(), config.use_feed_fetch_ops_enabled(), config.model_dir()) == (True, False, "apart")
    predictor = create_paddle_predictor(config)
    a, b = map(predictor.get_input_tensor, predictor.get_input_names())
    out = predictor.get_output_tensor(predictor.get_output_names()[0])
    for x, y, lod in (A, B, []), (A.T, B.T, [[0, 2]]):
        a.copy_from_cpu(buffer := x.copy())
        buffer[:] = 0
        a.set_lod(lod)
        b.copy_from_cpu(y)
        assert predictor.zero_copy_run()
        np.testing.assert_array_equal(out.copy_to_cpu(), 3 * x - y)
        assert (out.shape(), out.lod(), out.type()) == (list(x.shape), lod, PaddleDType.FLOAT32)


def test_clones_run_in_threads():
    predictor = create_paddle_predictor(AnalysisConfig("apart"))

    def work(clone, factor):
        return [clone.run([PaddleTensor(A * factor), PaddleTensor(B)])[0].as_ndarray() for _ in range(10)]

    with ThreadPoolExecutor(3) as pool:
        for factor, results in enumerate(pool.map(work, [predictor.clone() for _ in range(3)], range(3))):
            np.testing.assert_array_equal(results, [3 * factor * A - B] * 10)


def misshapen():
    x = PaddleTensor(A)
    x.shape = [4, 2]
    return x


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda _: create_paddle_predictor(AnalysisConfig()), ArgumentError, "names no model"),
        (lambda _: create_paddle_predictor("apart"), DTypeError, "needs an AnalysisConfig"),
        (lambda _: create_paddle_predictor(AnalysisConfig("joined")), MissingFileError, "prog_file, params_file"),
        (lambda _: create_paddle_predictor(AnalysisConfig("joined/model", "w")), MissingFileError, "no file w"),
        (lambda p: p.get_input_tensor("image"), ArgumentError, "no input 'image', but a"),
        (lambda p: p.zero_copy_run(), ArgumentError, "a has no values yet; call copy_from_cpu"),
        (lambda p: p.get_output_tensor(p.get_output_names()[0]).copy_to_cpu(), ArgumentError, "call zero_copy_run"),
        (lambda p: p.run([A, B]), DTypeError, "list of PaddleTensors"),
        (lambda p: p.run([PaddleTensor(A)]), ArgumentError, "got 1 inputs"),
        (lambda p: p.run([misshapen(), PaddleTensor(B)]), ShapeError, "24 bytes"),
        (lambda _: PaddleTensor(np.array(["a"])), DTypeError, "needs numbers"),
    ],
)
def test_mistakes(act, error, message):
    predictor = create_paddle_predictor(AnalysisConfig("apart"))
    with pytest.raises(error, match=message):
        act(predictor)
