"""Times the cuda backend against an idle GPU's own bounds, and against cuStateVec if that is installed."""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import card
import ketjit as kj
import workloads
from adapter import Precision
from results import Result

FAMILIES = ("qft", "qaoa", "hea", "rcs", "qv")
REPEATS, TARGET = 5, 0.7


def median_seconds(step: Callable[[], object]) -> float:
    """The first run only warms up."""
    marks = []
    for _ in range(1 + REPEATS):
        step()
        marks.append(time.perf_counter())
    return float(statistics.median(np.diff(marks)))


def custatevec(work: workloads.Workload, state: card.Array) -> Callable[[], None] | None:
    """Runs the circuit a gate at a time, since the library has no fusion of its own."""
    paths = [path for folder in sys.path for path in Path(folder).glob("cuquantum/lib/libcustatevec.so.1")]
    if not paths:
        return None
    library, handle, address = ctypes.CDLL(str(paths[0])), ctypes.c_void_p(), ctypes.c_void_p(state.address)
    kind, by_rows = 4 if state.dtype == np.complex64 else 5, 1  # CUDA_C_32F or CUDA_C_64F

    def call(name: str, *arguments: Any) -> None:
        if code := getattr(library, f"custatevec{name}")(*arguments):
            raise RuntimeError(f"custatevec{name} gave the status {code}")

    gates = []
    for name, qubits, angles in work.gates:
        alone = kj.Circuit(len(qubits)).gate(name, angles, range(len(qubits)))
        matrix = np.ascontiguousarray(kj.compile(alone).unitary(), state.dtype)
        gates.append((matrix.ctypes, kind, by_rows, 0, np.array(qubits, np.int32).ctypes, len(qubits)))
    call("Create", ctypes.byref(handle))

    def run() -> None:
        call("InitializeStateVector", handle, address, kind, work.n, 0)
        for gate in gates:
            call(
                "ApplyMatrix", handle, address, kind, work.n, *gate, None, None, 0, 0, None, ctypes.c_size_t()
            )
        card.check(card.driver().cuStreamSynchronize(None))

    return run


def race(name: str, precision: Precision, report: Callable[[Result], None]) -> None:
    """A bound is the time to copy the bytes that the plan's passes move, or to do their arithmetic."""
    work = workloads.make(name)
    circuit = kj.Circuit(work.n)
    for gate in work.gates:
        circuit.gate(gate.name, gate.params, gate.qubits)
    program: Any = kj.compile(circuit, backend="cuda", precision=precision, specialize="now")
    state, spare = (card.Array((1 << work.n,), program.dtype) for _ in range(2))
    expected = kj.compile(circuit).amplitudes(indices=work.probes)
    tolerance = (1e-3 if precision == "single" else 1e-9) * 2 ** (-work.n / 2)

    def is_right(array: card.Array) -> bool:
        found = np.concatenate([array.read(index, 1) for index in work.probes])
        return bool(np.allclose(found, expected, tolerance, tolerance))

    seconds, stats = median_seconds(lambda: program.state(out=state)), program.stats()
    bandwidth = (
        2 * state.nbytes / median_seconds(lambda: card.copy(spare.address, state.address, state.nbytes))
    )
    rate = card.fma_per_second(4 * state.dtype.itemsize)
    least, bound = max(
        (stats["traffic_bytes"] / bandwidth, f"a copy at {bandwidth / 1e9:.3g} GB/s"),
        (stats["arithmetic"] / rate, f"{rate / 1e12:.3g}e12 multiply-adds a second"),
    )
    share, case = least / seconds if is_right(state) else None, f"{name}, {stats['passes']} passes"
    met = share is not None and share >= TARGET
    report(Result(case, share, "of its bound", str(TARGET), met, precision, bound, seconds, least))
    if rival := custatevec(work, spare):
        theirs = median_seconds(rival)
        if not is_right(spare):
            raise RuntimeError("cuStateVec's amplitudes are not those of the backend cpu")
        report(Result(name, theirs / seconds, "x", "", True, precision, "cuStateVec", seconds, theirs))
