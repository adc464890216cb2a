"""PaddlePaddle's Fluid API, as of release 1.8."""

from demitasse.paddle.fluid import (
    backward,
    clip,
    compiler,
    contrib,
    core,
    dygraph,
    executor,
    framework,
    initializer,
    input,
    io,
    layer_helper,
    layers,
    metrics,
    nets,
    optimizer,
    param_attr,
    profiler,
    regularizer,
    unique_name,
    wrapped_decorator,
)
from demitasse.paddle.fluid.backward import gradients
from demitasse.paddle.fluid.catalog.sources import checked_data as data
from demitasse.paddle.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from demitasse.paddle.fluid.core import CPUPlace, CUDAPlace, LoDTensor, Scope
from demitasse.paddle.fluid.dygraph import Layer, disable_dygraph, enable_dygraph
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
from demitasse.paddle.fluid.param_attr import ParamAttr
from demitasse.paddle.fluid.releases import memory_optimize, require_version
from demitasse.paddle.fluid.running.lod_tensor import create_lod_tensor, create_random_int_lodtensor
from demitasse.paddle.unsupported import refusing

__all__ = [
    "BuildStrategy",
    "CPUPlace",
    "CUDAPlace",
    "CompiledProgram",
    "ExecutionStrategy",
    "Executor",
    "Layer",
    "LoDTensor",
    "ParallelExecutor",
    "ParamAttr",
    "Program",
    "Scope",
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
    "default_main_program",
    "default_startup_program",
    "disable_dygraph",
    "dygraph",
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
    "memory_optimize",
    "metrics",
    "name_scope",
    "nets",
    "one_hot",
    "optimizer",
    "param_attr",
    "profiler",
    "program_guard",
    "regularizer",
    "require_version",
    "scope_guard",
    "unique_name",
    "wrapped_decorator",
]
__getattr__ = refusing(__name__, __all__)
