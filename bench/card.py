"""A CUDA device, through its driver alone: memory, copies, and its rate of arithmetic."""

import ctypes
import functools
import math
import os
import time
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

THREADS, CHAINS, TURNS, LEAST_SECONDS = 256, 8, 512, 0.05


@functools.cache
def driver() -> ctypes.CDLL:
    """With the primary context current in this thread."""
    library = ctypes.CDLL("libcuda.so.1")
    device, context = ctypes.c_int(), ctypes.c_void_p()
    check(library.cuInit(0))
    check(library.cuDeviceGet(ctypes.byref(device), int(os.environ.get("KETJIT_DEVICE") or 0)))
    check(library.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    check(library.cuCtxPushCurrent_v2(context))
    return library


def check(code: int) -> None:
    if code:
        text = ctypes.c_char_p()
        ctypes.CDLL("libcuda.so.1").cuGetErrorString(code, ctypes.byref(text))
        raise RuntimeError(f"CUDA error {code}: {(text.value or b'').decode()}")


def copy(to: int, source: int, size: int) -> None:
    check(driver().cuMemcpyAsync(ctypes.c_uint64(to), ctypes.c_uint64(source), ctypes.c_size_t(size), None))
    check(driver().cuStreamSynchronize(None))


class Array:
    """Memory on the GPU, described as PyTorch and CuPy describe theirs."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype, self.address = shape, np.dtype(dtype), 0
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        address = ctypes.c_uint64()
        check(driver().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(self.nbytes)))
        self.address = address.value
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": self.dtype.str,
            "data": (self.address, False),
        }

    def __del__(self) -> None:
        if self.address:
            driver().cuMemFree_v2(ctypes.c_uint64(self.address))

    def read(self, start: int = 0, count: int | None = None) -> NDArray[Any]:
        result = np.empty(self.shape if count is None else count, self.dtype)
        copy(result.ctypes.data, self.address + start * self.dtype.itemsize, result.nbytes)
        return result


def burner(bits: int) -> bytes:
    """PTX that does CHAINS * TURNS multiply-adds in each thread, and stores their sum to keep them."""
    real, chains = f"f{bits}", range(1, CHAINS + 1)
    zero, one = ("0f00000000", "0f3F800000") if bits == 32 else (f"0d{0:016X}", "0d3FF0000000000000")
    lines = [
        ".version 6.3 .target sm_60 .address_size 64",
        f".visible .entry burn(.param .u64 sums) .maxntid {THREADS} {{",
        f".reg .pred %p<1>; .reg .b32 %r<3>; .reg .b64 %rd<3>; .reg .{real} %f<{CHAINS + 1}>;",
        "mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.x;",
        f"mad.lo.u32 %r2, %r2, {THREADS}, %r1; setp.eq.u32 %p0, %r1, 0;",
        f"selp.{real} %f0, {one}, {zero}, %p0;",
        *(f"add.rn.{real} %f{i}, %f{i - 1}, {one};" for i in chains),
        *(f"fma.rn.{real} %f{i}, %f{i}, %f0, %f0;" for _ in range(TURNS) for i in chains),
        *(f"add.rn.{real} %f0, %f0, %f{i};" for i in chains),
        f"ld.param.u64 %rd1, [sums]; mul.wide.u32 %rd2, %r2, {bits // 8}; add.u64 %rd1, %rd1, %rd2;",
        f"st.global.{real} [%rd1], %f0; ret; }}",
    ]
    return "\n".join(lines).encode()


def fma_per_second(bits: int) -> float:
    """The launch doubles until it is long enough to time."""
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    check(driver().cuModuleLoadDataEx(ctypes.byref(module), burner(bits), 0, None, None))
    check(driver().cuModuleGetFunction(ctypes.byref(kernel), module, b"burn"))
    blocks, seconds = 1, 0.0
    while seconds < LEAST_SECONDS and blocks < 1 << 19:
        blocks *= 2
        sums = Array((blocks * THREADS,), f"f{bits // 8}")
        address = ctypes.c_uint64(sums.address)
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
        for _ in range(2):  # The first may load the kernel.
            start = time.perf_counter()
            check(driver().cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, None, arguments, None))
            check(driver().cuStreamSynchronize(None))
            seconds = time.perf_counter() - start
    check(driver().cuModuleUnload(module))
    return blocks * THREADS * CHAINS * TURNS / seconds
