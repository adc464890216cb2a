"""Which model a predictor loads, and on which device."""

import enum
import os
from collections.abc import Callable
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.io.tensor_files import PathLike
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.files.disk import path_of
from demitasse.paddle.fluid.graph.members import Refusing


class Precision(enum.IntEnum):
    Float32 = 0
    Int8 = 1
    Half = 2


_DEFAULTS: dict[str, Any] = {
    "cpu_math_library_num_threads": 1,
    "glog_info_disabled": False,
    "gpu_device_id": 0,
    "ir_optim": True,
    "lite_engine_enabled": False,
    "memory_pool_init_size_mb": 100,
    "mkldnn_enabled": False,
    "model_dir": "",
    "model_from_memory": False,
    "params_file": "",
    "prog_file": "",
    "specify_input_name": False,
    "tensorrt_engine_enabled": False,
    "use_feed_fetch_ops_enabled": True,
    "use_gpu": False,
}


def _described(doc: str, method: Callable[..., Any]) -> Callable[..., Any]:
    method.__doc__ = doc
    return method


def _getter(setting: str) -> Callable[..., Any]:
    return _described(f"What was set, by default {_DEFAULTS[setting]!r}.", lambda config: config._settings[setting])


def _switch(setting: str) -> Callable[..., None]:
    return _described(f"Set `{setting}()`.", lambda config, x=True: config._settings.update({setting: bool(x)}))


def _enabler(setting: str) -> Callable[..., None]:
    doc = f"Make `{setting}()` true. It has no other effect here."
    return _described(doc, lambda config, *options, **named_options: config._settings.update({setting: True}))


def _path(given: PathLike, argument: str) -> str:
    path_of(given, argument)
    return os.fspath(given)


class AnalysisConfig(Refusing):
    """Takes a model's folder; or its program's file and its combined weights' file; or another config to copy.

    What tuned PaddlePaddle's passes and libraries can be set and read back, and has no effect.
    """

    _settings: dict[str, Any]
    Precision = Precision
    Float32, Int8, Half = Precision

    def __init__(self, model: "PathLike | AnalysisConfig | None" = None, params_file: PathLike | None = None) -> None:
        self._settings = dict(model._settings if isinstance(model, AnalysisConfig) else _DEFAULTS)
        if model is not None and not isinstance(model, AnalysisConfig):
            self.set_model(model, params_file)

    def set_model(self, model: PathLike, params_file: PathLike | None = None) -> None:
        """A folder with `__model__` and a file for each weight, or two files."""
        if params_file is None:
            paths = {"model_dir": _path(model, "the model's folder"), "prog_file": "", "params_file": ""}
        else:
            paths = {"model_dir": "", "prog_file": _path(model, "prog_file")}
            paths["params_file"] = _path(params_file, "params_file")
        self._settings |= paths | {"model_from_memory": False}

    def set_prog_file(self, path: PathLike) -> None:
        """Name the program's file."""
        self._settings["prog_file"] = _path(path, "prog_file")

    def set_params_file(self, path: PathLike) -> None:
        """Name the combined weights' file."""
        self._settings["params_file"] = _path(path, "params_file")

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int) -> None:
        """The two files' contents."""
        if not isinstance(program, bytes) or not isinstance(params, bytes):
            raise DTypeError("set_model_buffer needs the bytes of the two files; open them with 'rb'")
        contents = {"prog_file": program[:program_size], "params_file": params[:params_size]}
        self._settings |= contents | {"model_dir": "", "model_from_memory": True}

    def enable_use_gpu(self, memory_pool_init_size_mb: int, device_id: int = 0) -> None:
        """Run on `CUDAPlace(device_id)`."""
        device = {"use_gpu": True, "gpu_device_id": whole_number(device_id, "device_id")}
        self._settings |= device | {"memory_pool_init_size_mb": memory_pool_init_size_mb}

    def disable_gpu(self) -> None:
        """Run on the CPU, which is the default."""
        self._settings["use_gpu"] = False

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        """It can be read back, and has no effect."""
        self._settings["cpu_math_library_num_threads"] = whole_number(count, "the number of threads")

    def _require_model(self) -> None:
        if not self._settings["model_dir"] and not self._settings["prog_file"]:
            raise ArgumentError("the config names no model; give AnalysisConfig a folder, or a model's two files")

    def _ignore(self, *options: Any, **named_options: Any) -> None:
        """It has no effect here."""

    delete_pass = enable_memory_optim = enable_profile = set_mkldnn_cache_capacity = set_mkldnn_op = _ignore
    set_optim_cache_dir = set_trt_dynamic_shape_info = switch_ir_debug = _ignore
    disable_glog_info = _enabler("glog_info_disabled")
    enable_lite_engine = _enabler("lite_engine_enabled")
    enable_mkldnn = _enabler("mkldnn_enabled")
    enable_tensorrt_engine = _enabler("tensorrt_engine_enabled")
    switch_ir_optim = _switch("ir_optim")
    switch_specify_input_names = _switch("specify_input_name")
    switch_use_feed_fetch_ops = _switch("use_feed_fetch_ops_enabled")


for _setting in _DEFAULTS:
    setattr(AnalysisConfig, _setting, _getter(_setting))
