import ctypes
import os
import threading

import card
from card import CUDARuntimeError

memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3
this_thread = threading.local()
_first_caller = {}  # CUDA starts at any call, and then fails in a forked process


def getDeviceCount():
    if _first_caller.setdefault("process", os.getpid()) != os.getpid():
        raise CUDARuntimeError("cudaErrorInitializationError: initialization error")
    if not (count := int(os.environ.get("STAND_IN_CARDS", 2))):
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return count


def setDevice(device):
    assert 0 <= device < getDeviceCount()
    this_thread.device = device
    card.counts[f"card {device}"] += 1


def getDeviceProperties(device):
    major, minor = map(int, os.environ.get("STAND_IN_CAPABILITY", "9.0").split("."))
    sizes = {"totalGlobalMem": card.TOTAL_BYTES, "multiProcessorCount": 1}
    return {"name": b"stand-in", "major": major, "minor": minor, **sizes}


def deviceGetPCIBusId(device):
    return f"0000:{device:02x}:00.0"


def memGetInfo():
    return card.TOTAL_BYTES - card.used_bytes(), card.TOTAL_BYTES


def memcpyAsync(dst, src, size, kind, stream):
    sides = card.is_on_card(src, size), card.is_on_card(dst, size)
    if sides != (kind != memcpyHostToDevice, kind != memcpyDeviceToHost) or not hasattr(this_thread, "device"):
        raise CUDARuntimeError("cudaErrorInvalidValue")
    if kind != memcpyDeviceToHost:
        card.being_read.add(src)
    if stream and kind == memcpyHostToDevice:
        return card.send(stream, dst, src, size)
    card.counts[{1: "uploaded", 2: "downloaded", 3: "copied"}[kind]] += size
    card.enqueue(stream, lambda: ctypes.memmove(dst, src, size))


def memcpy(dst, src, size, kind):
    card.Stream.null.synchronize()
    memcpyAsync(dst, src, size, kind, 0)


def memsetAsync(ptr, value, size, stream):
    card.enqueue(stream, lambda: card.array_at(ptr, "uint8", (size,), (1,)).fill(value))
