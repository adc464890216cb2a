"""Where Fluid's names import from, and what the others raise."""

import operator
import re
import subprocess
import sys

import numpy as np
import pytest

from demitasse import paddle
from demitasse.paddle import fluid
from demitasse.paddle.unsupported import NotSupportedError

# The modules of `paddle` that hold each name in 1.8. Most of those below `layers` are one here, so two names tell.
HOMES = """
.batch: batch
.fluid: BatchNorm BuildStrategy CPUPlace CUDAPlace CompiledProgram Conv2D Conv2DTranspose Conv3D DataFeeder Dropout
    Embedding ExecutionStrategy Executor GRUUnit Layer LayerNorm Linear LoDTensor ParallelExecutor ParamAttr Pool2D
    Program Scope Tensor cpu_places create_lod_tensor create_random_int_lodtensor cuda_places data default_main_program
    default_startup_program disable_dygraph embedding enable_dygraph global_scope gradients in_dygraph_mode
    is_compiled_with_cuda load load_dygraph load_program_state memory_optimize name_scope one_hot program_guard
    require_version save save_dygraph scope_guard set_program_state
.fluid.backward: append_backward gradients
.fluid.clip: ClipByGlobalNorm ClipByNorm ClipByValue GradientClipByGlobalNorm GradientClipByNorm GradientClipByValue
    set_gradient_clip
.fluid.compiler: BuildStrategy CompiledProgram ExecutionStrategy
.fluid.contrib: memory_usage
.fluid.contrib.layers: BasicGRUUnit BasicLSTMUnit basic_gru basic_lstm
.fluid.contrib.layers.rnn_impl: basic_lstm
.fluid.contrib.memory_usage_calc: memory_usage
.fluid.core: BackwardStrategy CPUPlace CUDAPlace EOFException EnforceNotMet LoDTensor Scope is_compiled_with_cuda
    get_cuda_device_count
.fluid.data: data
.fluid.data_feeder: DataFeeder
.fluid.dygraph: BackwardStrategy BatchNorm Conv2D Conv2DTranspose Conv3D CosineDecay Dropout Embedding ExponentialDecay
    GRUUnit InverseTimeDecay Layer LayerList LayerNorm Linear LinearLrWarmup NaturalExpDecay NoamDecay PiecewiseDecay
    PolynomialDecay Pool2D ReduceLROnPlateau Sequential disable_dygraph enable_dygraph grad guard load_dygraph no_grad
    save_dygraph to_variable FC load_persistables save_persistables
.fluid.dygraph.backward_strategy: BackwardStrategy
.fluid.dygraph.base: disable_dygraph enable_dygraph grad guard no_grad to_variable
.fluid.dygraph.checkpoint: load_dygraph save_dygraph
.fluid.dygraph.container: LayerList Sequential
.fluid.dygraph.layers: Layer
.fluid.dygraph.learning_rate_scheduler: CosineDecay ExponentialDecay InverseTimeDecay LearningRateDecay LinearLrWarmup
    NaturalExpDecay NoamDecay PiecewiseDecay PolynomialDecay ReduceLROnPlateau
.fluid.dygraph.nn: BatchNorm Conv2D Conv2DTranspose Conv3D Dropout Embedding GRUUnit LayerNorm Linear Pool2D
.fluid.dygraph_grad_clip: GradClipByGlobalNorm
.fluid.executor: Executor global_scope scope_guard
.fluid.framework: Parameter Program cpu_places cuda_places default_main_program default_startup_program in_dygraph_mode
    is_compiled_with_cuda name_scope program_guard require_version
.fluid.initializer: Constant ConstantInitializer MSRA MSRAInitializer Normal NormalInitializer NumpyArrayInitializer
    TruncatedNormal TruncatedNormalInitializer Uniform UniformInitializer Xavier XavierInitializer init_on_cpu
.fluid.input: embedding one_hot
.fluid.io: ComposeNotAligned DataLoader PyReader batch buffered cache chain compose firstn get_program_parameter
    is_parameter is_persistable load load_inference_model load_params load_persistables load_program_state load_vars
    map_readers multiprocess_reader save save_inference_model save_params save_persistables save_vars set_program_state
    shuffle xmap_readers Parameter
.fluid.layer_helper: LayerHelper
.fluid.layers: LayerHelper uniform_random_batch_size_like
.fluid.layers.control_flow: switch_case while_loop
.fluid.layers.detection: detection_output multi_box_head multiclass_nms prior_box yolo_box
.fluid.layers.io: data py_reader read_file
.fluid.layers.learning_rate_scheduler: _decay_step_counter cosine_decay exponential_decay inverse_time_decay
    linear_lr_warmup natural_exp_decay noam_decay piecewise_decay polynomial_decay
.fluid.layers.loss: softmax_with_cross_entropy square_error_cost
.fluid.layers.metric_op: accuracy auc
.fluid.layers.nn: unstack where
.fluid.layers.ops: square tanh
.fluid.layers.rnn: lstm_unit rnn
.fluid.layers.sequence_lod: sequence_softmax sequence_unpad
.fluid.layers.tensor: zeros zeros_like
.fluid.layers.utils: convert_to_list flatten is_sequence map_structure pack_sequence_as
.fluid.lod_tensor: create_lod_tensor create_random_int_lodtensor
.fluid.metrics: Accuracy Auc ChunkEvaluator
.fluid.nets: glu img_conv_group scaled_dot_product_attention sequence_conv_pool simple_img_conv_pool
.fluid.optimizer: Adadelta AdadeltaOptimizer Adagrad AdagradOptimizer Adam AdamOptimizer Adamax AdamaxOptimizer Momentum
    MomentumOptimizer RMSProp RMSPropOptimizer SGD SGDOptimizer
.fluid.parallel_executor: ParallelExecutor
.fluid.param_attr: ParamAttr
.fluid.profiler: cuda_profiler profiler start_profiler stop_profiler
.fluid.reader: DataLoader PyReader
.fluid.regularizer: L1Decay L1DecayRegularizer L2Decay L2DecayRegularizer
.fluid.transpiler: memory_optimize
.fluid.transpiler.memory_optimization_transpiler: memory_optimize
.fluid.unique_name: generate guard
.fluid.wrapped_decorator: signature_safe_contextmanager
.reader: ComposeNotAligned buffered cache chain compose firstn map_readers multiprocess_reader shuffle xmap_readers
.reader.decorator: ComposeNotAligned buffered cache chain compose firstn map_readers multiprocess_reader shuffle
    xmap_readers
.utils: Ploter
.utils.plot: Ploter
"""


def test_each_name_imports_from_its_module(tmp_path):
    rows = re.findall(r"^(\S+): (.*(?:\n .*)*)", HOMES, re.MULTILINE)
    lines = [f"from paddle{module} import {', '.join(names.split())}" for module, names in rows]
    lines += [
        "import paddle.batch, paddle.fluid.data, paddle.fluid.layers.rnn",
        "assert all(map(callable, [paddle.batch, paddle.fluid.data, paddle.fluid.layers.rnn]))",
        "import paddle.fluid.incubate.fleet.parameter_server",
    ]
    (tmp_path / "names.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "demitasse", "run", tmp_path / "names.py"]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert "fleet.parameter_server is not supported; the nearest that is: " in errors.splitlines()[-1]


@pytest.mark.parametrize(
    ("make", "name", "message"),
    [
        (fluid.Executor, "train_from_dataset", "Executor.train_from_dataset is not supported; the nearest that is: "),
        (fluid.Program, "global_seed", "Program.global_seed is not supported; the nearest that is: Program."),
        (lambda: fluid.data("x", [1]), "item", r"the nearest that is: Variable.\w+ \(in spelling alone"),
        (lambda: fluid.data("x", [1]), "shapes", "the nearest that is: Variable.shape$"),
        (lambda: fluid.Program().global_block(), "has_vars", "the nearest that is: Block.has_var$"),
        (fluid.Scope, "find_vars", "the nearest that is: Scope.find_var$"),
    ],
)
def test_a_missing_member_names_the_nearest(make, name, message):
    with pytest.raises(NotSupportedError, match=message):
        getattr(make(), name)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("nn", "it is of Paddle 2's API"),
        ("to_tensor", "it is of Paddle 2's API"),
        ("enable_static", "it is of Paddle 2's API"),
        ("fluid.dygraph.TracedLayer", '.*"Deploying"'),
        ("fluid.dygraph.jit", '.*"Deploying"'),
        ("fluid.dygraph.declarative", '.*"Deploying"'),
        ("fluid.optimizer.sgd", "the nearest that is: paddle.fluid.optimizer.SGD$"),
        ("fluid.dygraph.NCE", r"the nearest that is: \S+ \(in spelling alone"),
    ],
)
def test_a_missing_name_gets_advice_that_fits(path, advice):
    with pytest.raises(NotSupportedError, match=f"^paddle.{path} is not supported; {advice}"):
        operator.attrgetter(path)(paddle)


def test_a_script_from_before_1_7(tmp_path):
    @fluid.wrapped_decorator.signature_safe_contextmanager
    def on_cpu():
        with fluid.initializer.init_on_cpu():
            yield

    with on_cpu():
        noise = fluid.layers.uniform_random_batch_size_like(fluid.data("x", [None, 1]), [-1, 3], min=1, max=2)
        fluid.layers.fc(noise, 2)
    program, executor = fluid.default_main_program(), fluid.Executor()
    fluid.memory_optimize(program)
    assert [x.name for x in fluid.io.get_program_parameter(program)] == ["fc_0.w_0", "fc_0.b_0"]
    executor.run(fluid.default_startup_program())
    with pytest.raises(fluid.core.EnforceNotMet, match="the feed lacks it"):
        executor.run()
    with fluid.profiler.cuda_profiler(tmp_path / "profile", "csv"):
        [values] = executor.run(feed={"x": np.ones((4, 1), "float32")}, fetch_list=[noise])
    assert values.astype(int).tolist() == [[1] * 3] * 4
    assert "mul" in (tmp_path / "profile").read_text()


def test_the_ploter(tmp_path):
    pytest.importorskip("matplotlib")
    chart = paddle.utils.plot.Ploter("cost")
    chart.append("cost", 0, np.ones(1, "float32"))
    chart.plot(tmp_path / "cost.png")
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")
