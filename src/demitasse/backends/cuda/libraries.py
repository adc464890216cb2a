"""Loads NVRTC, cuDNN and cuBLAS from the packages of the extra, and makes their handles."""

import ctypes
import functools
import importlib
import sys
from ctypes import POINTER, c_char_p, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

import cupy
from cuda.pathfinder import load_nvidia_dynamic_lib
from cupy.cuda import nvrtc

from demitasse.backends.devices import missing
from demitasse.core.errors import DemitasseError

LANES = 3  # streams on which a recording computes: its own, and two on the side
SUM_LANE = LANES  # one more, for sums over ranks
_CUBLAS_WORKSPACE = 32 << 20  # bytes, as its manual advises for Hopper
_MATRIX = c_void_p, c_int, c_int, c_longlong  # the address, type, leading dimension and step of a batch
CUBLAS_FUNCTIONS = {
    "cublasCreate_v2": (POINTER(c_void_p),),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmStridedBatchedEx": (c_void_p, *[c_int] * 5, c_void_p, *_MATRIX * 2, c_void_p, *_MATRIX, *[c_int] * 3),
    "cublasGetStatusString": (c_int,),
}


def _load_cudnn() -> Any:
    for name in "cudart", "cudnn":  # the Frontend looks only where the system's loader does
        load_nvidia_dynamic_lib(name)
    if "torch" in sys.modules:
        return importlib.import_module("cudnn")
    sys.modules["torch"] = None  # type: ignore[assignment]  # or the Frontend imports it, which takes seconds
    try:
        return importlib.import_module("cudnn")
    finally:
        del sys.modules["torch"]


def _load_cublas() -> ctypes.CDLL:
    library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    for name, types in CUBLAS_FUNCTIONS.items():
        getattr(library, name).argtypes = types
    library.cublasGetStatusString.restype = c_char_p
    return library


@functools.cache
def loaded() -> tuple[tuple[int, int], Any, ctypes.CDLL]:
    """NVRTC's version, the cuDNN Frontend and cuBLAS."""
    try:
        return nvrtc.getVersion(), _load_cudnn(), _load_cublas()
    except (ImportError, OSError, RuntimeError) as error:
        raise missing(error) from None


class Libraries:
    def __init__(self) -> None:
        self.nvrtc_version, self.cudnn, self._cublas = loaded()
        self.cudnn_handles: list[int] = [self.cudnn.create_handle() for _ in range(LANES)]
        self._cublas_handle = c_void_p()
        self._call("cublasCreate_v2", ctypes.byref(self._cublas_handle))
        self._cublas_workspace = cupy.cuda.alloc(_CUBLAS_WORKSPACE)

    def cublas(self, name: str, stream: int, *arguments: Any) -> None:
        """With a work space of ours, cuBLAS allocates none while it is recorded. A new stream makes it forget that."""
        self._call("cublasSetStream_v2", self._cublas_handle, stream)
        self._call("cublasSetWorkspace_v2", self._cublas_handle, self._cublas_workspace.ptr, _CUBLAS_WORKSPACE)
        self._call(name, self._cublas_handle, *arguments)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._cublas, name)(*arguments):
            raise DemitasseError(f"{name} failed with {self._cublas.cublasGetStatusString(status).decode()}")
