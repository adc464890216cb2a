"""PaddlePaddle's Fluid API, as of release 1.8."""

import sys

from demitasse.paddle.fluid import (
    backward,
    clip,
    compiler,
    contrib,
    core,
    data_feeder,
    dataloader,
    dygraph,
    dygraph_grad_clip,
    executor,
    framework,
    initializer,
    input,
    io,
    layer_helper,
    layers,
    lod_tensor,
    metrics,
    nets,
    optimizer,
    param_attr,
    profiler,
    reader,
    regularizer,
    transpiler,
    unique_name,
    wrapped_decorator,
)
from demitasse.paddle.fluid.backward import gradients
from demitasse.paddle.fluid.catalog.sources import checked_data as data
from demitasse.paddle.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from demitasse.paddle.fluid.core import CPUPlace, CUDAPlace, LoDTensor, Scope
from demitasse.paddle.fluid.data_feeder import DataFeeder
from demitasse.paddle.fluid.dygraph import Layer, disable_dygraph, enable_dygraph, load_dygraph, save_dygraph
from demitasse.paddle.fluid.dygraph.nn import (
    BatchNorm,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Dropout,
    Embedding,
    GRUUnit,
    LayerNorm,
    Linear,
    Pool2D,
)
from demitasse.paddle.fluid.executor import Executor, ParallelExecutor, global_scope, scope_guard
from demitasse.paddle.fluid.framework import (
    Program,
    Variable,
    cpu_places,
    cuda_places,
    default_main_program,
    default_startup_program,
    in_dygraph_mode,
    is_compiled_with_cuda,
    name_scope,
    program_guard,
)
from demitasse.paddle.fluid.input import embedding, one_hot
from demitasse.paddle.fluid.io import load, load_program_state, save, set_program_state
from demitasse.paddle.fluid.lod_tensor import create_lod_tensor, create_random_int_lodtensor
from demitasse.paddle.fluid.param_attr import ParamAttr
from demitasse.paddle.fluid.releases import memory_optimize, require_version
from demitasse.paddle.fluid.transpiler import DistributeTranspiler, DistributeTranspilerConfig
from demitasse.paddle.unsupported import refusing

__all__ = [
    "BatchNorm",
    "BuildStrategy",
    "CPUPlace",
    "CUDAPlace",
    "CompiledProgram",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "DataFeeder",
    "DistributeTranspiler",
    "DistributeTranspilerConfig",
    "Dropout",
    "Embedding",
    "ExecutionStrategy",
    "Executor",
    "GRUUnit",
    "Layer",
    "LayerNorm",
    "Linear",
    "LoDTensor",
    "ParallelExecutor",
    "ParamAttr",
    "Pool2D",
    "Program",
    "Scope",
    "Tensor",
    "Variable",
    "backward",
    "clip",
    "compiler",
    "contrib",
    "core",
    "cpu_places",
    "create_lod_tensor",
    "create_random_int_lodtensor",
    "cuda_places",
    "data",
    "data_feeder",
    "dataloader",
    "default_main_program",
    "default_startup_program",
    "disable_dygraph",
    "dygraph",
    "dygraph_grad_clip",
    "embedding",
    "enable_dygraph",
    "executor",
    "framework",
    "global_scope",
    "gradients",
    "in_dygraph_mode",
    "initializer",
    "input",
    "io",
    "is_compiled_with_cuda",
    "layer_helper",
    "layers",
    "load",
    "load_dygraph",
    "load_program_state",
    "lod_tensor",
    "memory_optimize",
    "metrics",
    "name_scope",
    "nets",
    "one_hot",
    "optimizer",
    "parallel_executor",
    "param_attr",
    "profiler",
    "program_guard",
    "reader",
    "regularizer",
    "require_version",
    "save",
    "save_dygraph",
    "scope_guard",
    "set_program_state",
    "transpiler",
    "unique_name",
    "wrapped_decorator",
]
__getattr__ = refusing(__name__, __all__)

Tensor = LoDTensor
parallel_executor = executor
# `data` was a module too. An import that has to look for it would put the module in the function's place.
sys.modules["paddle.fluid.data"] = sys.modules[__name__]
