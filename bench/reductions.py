"""Circuits far wider than memory, which no peer runs. A warm time is of a value and its gradient."""

import os
import runpy
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ketjit as kj
import workloads
from race import isolated
from results import Result, at_least, at_most

VERTICES = 1000


def _times(name: str, limit: float, prepare: Callable[[], Callable[[], Any]]) -> list[Result]:
    jobs = []

    def first() -> None:
        jobs.append(prepare())
        jobs[0]()

    cold = timeit.timeit(first, number=1)
    warm = min(timeit.repeat(jobs[0], number=1, repeat=5))
    return [Result(f"{name}, from a cold start", cold, "s"), at_most(name, warm, "s", limit)]


def _classifier() -> Callable[[], Any]:
    program = runpy.run_path(str(Path(__file__).parents[1] / "examples/wide_classifier.py"))["classifier"]()
    rng = np.random.default_rng(0)
    x, cotangent = {"pixels": rng.random((32, 64)), "weights": rng.random((4, 16))}, rng.random((32, 4))
    return lambda: program.vjp(x, cotangent, wrt=["weights"])


def _qaoa() -> Callable[[], Any]:
    edges = [term.qubits for term in workloads.make(f"qaoa-{VERTICES}").observable]
    circuit = kj.Circuit(VERTICES)
    for vertex in range(VERTICES):
        circuit.h(vertex)
    for gamma, beta in circuit.parameters("angles", (2, 2)):
        for a, b in edges:
            circuit.rzz(gamma, a, b)
        for vertex in range(VERTICES):
            circuit.rx(beta, vertex)
    program = kj.compile(circuit, [[(-0.5, f"Z{a} Z{b}") for a, b in edges]])
    return lambda: program.vjp([-0.49, 1.11, -0.9, 0.59], [1])


def _cold(name: str, limit: float, prepare: Callable[[], Callable[[], Any]]) -> list[Result]:
    with tempfile.TemporaryDirectory() as cache:
        return list(
            isolated(lambda: os.environ.update(KETJIT_CACHE_DIR=cache) or _times(name, limit, prepare))
        )


def _ring(qubits: int, gamma: float, beta: float) -> float:
    """The time to compile and run a ring whose angles are numbers."""
    edges = [(q, (q + 1) % qubits) for q in range(qubits)]
    circuit, cut = kj.Circuit(qubits), " + ".join(f"Z{a} Z{b}" for a, b in edges)
    for q in range(qubits):
        circuit.h(q)
    for a, b in edges:
        circuit.rzz(gamma, a, b)
    for q in range(qubits):
        circuit.rx(beta, q)
    return timeit.timeit(lambda: kj.compile(circuit, [cut]).expectation(), number=1)


def _new_angles() -> list[Result]:
    """Each size is a new structure. The first ring only loads the backend."""
    _ring(VERTICES // 2, 0.3, 0.4)
    pairs = [(_ring(VERTICES + i, 0.3, 0.4), _ring(VERTICES + i, 0.5, 0.7)) for i in range(9)]
    first, again = (float(time) for time in np.median(pairs, axis=0))
    name = f"QAOA ring of {VERTICES} qubits"
    return [
        Result(f"{name}, the first of its structure", first, "s"),
        Result(f"{name}, with new angles", again, "s"),
        at_least(f"{name}, new angles against the first", first / again, "x", 2.5),
    ]


def wide() -> list[Result]:
    return [
        *_cold("68-qubit classifier, 32 rows", 0.5, _classifier),
        *_cold(f"QAOA on {VERTICES} vertices", 5, _qaoa),
        *isolated(_new_angles),
    ]
