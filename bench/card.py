"""Times the cuda backend's passes against the bandwidth of a copy on the same GPU, which should be idle.

Exits 1 if a result is wrong, or if a circuit's passes move bytes at less than 70% of that bandwidth.
"""

import argparse
import ctypes
import functools
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import ketjit as kj
import workloads
from adapter import Precision
from results import Result

FAMILIES = ("qft", "qaoa", "hea", "rcs", "qv")
REPEATS, TARGET = 5, 0.7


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


def median_seconds(step: Callable[[], object]) -> float:
    """The first run only warms up."""
    marks = []
    for _ in range(1 + REPEATS):
        step()
        marks.append(time.perf_counter())
    return float(statistics.median(np.diff(marks)))


def race(name: str, precision: Precision) -> Result:
    """The rival is a copy that reads and writes as many bytes as the plan's passes do."""
    work = workloads.make(name)
    circuit = kj.Circuit(work.n)
    for gate in work.gates:
        getattr(circuit, gate.name)(*gate.params, *gate.qubits)
    program: Any = kj.compile(circuit, backend="cuda", precision=precision, specialize="now")
    state, spare = (Array((1 << work.n,), program.dtype) for _ in range(2))
    seconds = median_seconds(lambda: program.state(out=state))
    bandwidth = 2 * state.nbytes / median_seconds(lambda: copy(spare.address, state.address, state.nbytes))

    found = np.concatenate([state.read(index, 1) for index in work.probes])
    expected = kj.compile(circuit).amplitudes(indices=work.probes)
    tolerance = (1e-3 if precision == "single" else 1e-9) * 2 ** (-work.n / 2)
    stats = program.stats()
    least = stats["traffic_bytes"] / bandwidth
    share = least / seconds if np.allclose(found, expected, tolerance, tolerance) else None
    case, rival = f"{name}, {stats['passes']} passes", f"a copy at {bandwidth / 1e9:.0f} GB/s"
    met = share is not None and share >= TARGET
    return Result(case, share, "of a copy", str(TARGET), met, precision, rival, seconds, least)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu", description=__doc__)
    parser.add_argument("--qubits", type=int, default=28, help="an even number; the GPU holds two states")
    qubits = parser.parse_args().qubits
    print(kj.backends()["cuda"]["description"])
    precisions: tuple[Precision, ...] = ("single", "double")
    met = True
    for family in FAMILIES:
        for precision in precisions:
            result = race(f"{family}-{qubits}", precision)
            print(result, flush=True)
            met &= result.met
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
