"""Gives the library of threads.cc for cuBLAS, whose products are computed here."""

import ctypes
from types import SimpleNamespace

import card
import kernels
import numpy as np

_FRACTION_BITS = {68: None, 77: 10, 75: 7}  # by cublasComputeType_t


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_longlong), ctypes.c_float, ctypes.c_float)
def _gemm(numbers, alpha, beta):
    stream, workspace, transa, transb, m, n, k, *matrices, batch, compute_type = numbers[:18]
    shapes = (k, m) if transa else (m, k), (n, k) if transb else (k, n), (m, n)
    stored = [(*matrices[3 * place : 3 * place + 3], *shape) for place, shape in enumerate(shapes)]
    is_valid = compute_type in _FRACTION_BITS and all(leading >= rows for _, leading, _, rows, _ in stored)
    if not is_valid or beta or (card.is_capturing(stream) and not workspace):
        return 1

    def work():
        a, b, c = (
            card.array_at(address, np.float32, (batch, rows, columns), (step, 1, leading))
            for address, leading, step, rows, columns in stored
        )
        if bits := _FRACTION_BITS[compute_type]:
            a, b = card.rounded(a, bits), card.rounded(b, bits)
        with np.errstate(all="ignore"):
            c[...] = alpha * ((a.mT if transa else a).astype(np.float64) @ (b.mT if transb else b))

    try:
        card.enqueue(stream, work)
    except card.CUDARuntimeError:
        return 1
    return 0


def load_nvidia_dynamic_lib(libname):
    assert libname in ("cudart", "cudnn", "cublas")
    kernels.runner().set_gemm(_gemm)
    return SimpleNamespace(abs_path=kernels.runner_path())
