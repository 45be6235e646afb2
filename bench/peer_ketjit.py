"""ketjit, fully specialised: compilation counts as setup."""

from typing import Any

import numpy as np

import ketjit as kj
from adapter import Case, Precision, Setting
from workloads import Workload

VERSION = kj.__version__
PRECISIONS = ("single", "double")


def settings(w: Workload) -> list[Setting]:
    return [{"specialize": "auto"}]


def prepare(w: Workload, precision: Precision, threads: int, s: Setting) -> Case:
    circuit = kj.Circuit(w.n)
    trains = w.task in ("grad", "batch")
    if w.inputs:
        row = circuit.parameters("x", w.n)
        for q in range(w.n):
            circuit.ry(row[q], q)
    values = circuit.parameters("w", len(w.angles)) if trains else w.angles
    angles = (values[i] for i in range(len(w.angles)))
    for g in w.gates:
        getattr(circuit, g.name)(*(next(angles) for _ in g.params), *g.qubits)

    terms = [
        f"{t.coeff:+} " + " ".join(f"{p}{q}" for p, q in zip(t.paulis, t.qubits, strict=True))
        for t in w.observable
    ]
    observables = terms if w.inputs or not terms else [" ".join(terms)]
    program: Any = kj.compile(circuit, observables=observables, precision=precision, threads=threads, **s)

    if w.task == "state":
        return Case(program.state, lambda state: state[w.probes])
    if w.task == "expval":
        return Case(program.expectation)
    x = {"w": np.array(w.angles)} | ({"x": np.array(w.inputs)} if w.inputs else {})
    ones = np.ones((len(w.inputs), len(terms)) if w.inputs else 1)
    return Case(
        lambda: program.vjp(x, ones, wrt=["w"]),
        lambda result: np.concatenate([np.ravel(result[0]), result[1]["w"]]),
    )
