import ctypes

from kernels import Kernel

from cupy.cuda import runtime

_kernels = []


def moduleLoadData(image):
    assert hasattr(runtime.this_thread, "device"), "this thread has no context"
    _kernels.append(Kernel(image.decode()))
    return len(_kernels)


def moduleGetFunction(module, funcname):
    assert _kernels[module - 1].name == funcname
    return module


def launchKernel(
    f,
    grid_dim_x,
    grid_dim_y,
    grid_dim_z,
    block_dim_x,
    block_dim_y,
    block_dim_z,
    shared_mem_bytes,
    stream,
    kernel_params,
    extra,
):
    assert hasattr(runtime.this_thread, "device"), "this thread has no context"
    assert (grid_dim_y, grid_dim_z, block_dim_y, block_dim_z, shared_mem_bytes, extra) == (1, 1, 1, 1, 0, 0)
    _kernels[f - 1].launch(grid_dim_x, block_dim_x, stream, ctypes.c_void_p.from_address(kernel_params).value)
