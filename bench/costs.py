"""ketjit's own costs, which need no peer: long circuits, many shots, and the Python layer."""

import os
import tempfile
import time
import timeit
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

import ketjit as kj
import workloads
from race import isolated, timed
from results import Result, at_most
from workloads import Gate, Workload

SIZES = (10**4, 10**5, 10**6)
# From the least size to the greatest, a quadratic step would cost 100 times as much for each gate. A linear
# one costs somewhat more too, as its data leaves the caches.
GROWTH_LIMIT = 4


def long_circuit(gates: int, qubits: int = 10) -> str:
    """Random gates of every kind that the workloads use, as OpenQASM."""
    rng = Random(gates)
    kinds = [("h", 1, 0), ("rx", 1, 1), ("ry", 1, 1), ("rz", 1, 1), ("u3", 1, 3)]
    kinds += [("cx", 2, 0), ("cx", 2, 0), ("cz", 2, 0), ("cp", 2, 1), ("rzz", 2, 1)]
    drawn = [
        Gate(name, tuple(rng.sample(range(qubits), width)), tuple(rng.uniform(-3, 3) for _ in range(angles)))
        for name, width, angles in rng.choices(kinds, k=gates)
    ]
    return workloads.to_qasm2(Workload("state", qubits, drawn))


def cold_run(text: str) -> dict[str, float]:
    """Seconds for each step, in a fresh process with an empty disk cache."""

    def job() -> dict[str, float]:
        start = time.perf_counter()
        parse, _, circuit = timed(lambda: kj.Circuit.from_qasm(text))
        program = kj.compile(circuit)
        state = program.state()
        total = time.perf_counter() - start
        if not abs(np.vdot(state, state) - 1) < 1e-8:
            raise ArithmeticError("the state is not normalised")
        stats = program.stats()
        return {
            "parse": parse,
            "passes": stats["optimize_seconds"],
            "plan": stats["plan_seconds"],
            "total": total,
        }

    with tempfile.TemporaryDirectory() as cache:
        return dict(isolated(lambda: os.environ.update(KETJIT_CACHE_DIR=cache) or job()))


def scaling() -> list[Result]:
    """The best of three cold runs at each size."""
    best = {}
    for size in SIZES:
        text = long_circuit(size)
        runs = [cold_run(text) for _ in range(3)]
        best[size] = {step: min(run[step] for run in runs) for step in runs[0]}
    least, most = SIZES[0], SIZES[-1]
    results = []
    for step in ("parse", "passes", "plan"):
        results += [Result(f"{step}, {size} gates", 1e3 * best[size][step], "ms") for size in SIZES]
        growth = (best[most][step] / most) / (best[least][step] / least)
        results.append(at_most(f"{step}, growth of the cost a gate", growth, "fold", GROWTH_LIMIT))
    return [*results, at_most(f"{most} gates from a cold start", best[most]["total"], "s", 5)]


def _best(job: Callable[[], Any], number: int = 1) -> float:
    return min(timeit.repeat(job, number=number, repeat=5)) / number


def _shots(precision: Any) -> list[Result]:
    circuit = kj.Circuit.from_qasm(workloads.to_qasm2(workloads.make("hea-24")))
    program = kj.compile(circuit, precision=precision, specialize="now")
    base = _best(program.state)
    sample = _best(lambda: program.sample(shots=10**6, seed=1)) - base
    counts = _best(lambda: program.counts(shots=10**6, seed=1)) - base
    return [
        at_most("a million shots of hea-24 add", sample, "s", 0.3, precision),
        Result("the same as a dict of counts", counts, "s", precision=precision),
    ]


def shots() -> list[Result]:
    """The time that sampling adds to computing the state."""
    return list(isolated(lambda: _shots("single") + _shots("double")))


def _overhead() -> list[Result]:
    circuit = kj.Circuit(1)
    circuit.rx(circuit.parameter("t"), 0).ry(circuit.parameters("w", 2)[1], 0)
    program = kj.compile(circuit, ["Z0"], specialize="now")
    flat, named = np.ones(3), {"t": 1.0, "w": np.ones(2)}

    def outside_the_run(job: Callable[[], Any], calls: int = 20000) -> float:
        before = program.stats()["run_seconds"]
        wall = timeit.timeit(job, number=calls)
        return 1e6 * (wall - (program.stats()["run_seconds"] - before)) / calls

    jobs: dict[str, Callable[[], Any]] = {
        "expectation(array)": lambda: program.expectation(flat),
        "expectation(dict)": lambda: program.expectation(named),
        "expectation(list)": lambda: program.expectation([1.0, 1.0, 1.0]),
        "state(array)": lambda: program.state(flat),
        "probabilities(array)": lambda: program.probabilities(flat),
    }
    results = [
        at_most(f"overhead of {name}", min(outside_the_run(job) for _ in range(5)), "us", 3)
        for name, job in jobs.items()
    ]
    pair = kj.Circuit(2)
    return [*results, Result("appending a gate", 1e6 * _best(lambda: pair.rzz(0.3, 0, 1), 50000), "us")]


def overhead() -> list[Result]:
    """A call's time from Python, less the time that the library counts as running."""
    return list(isolated(_overhead))
