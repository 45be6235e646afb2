"""prism-q, on its state vector. Double precision only; it has no settings, and takes no batch."""

from importlib.metadata import version
from typing import Any

import numpy as np
import prism_q

from adapter import Case, Precision, Setting
from workloads import Workload, to_qasm2

VERSION = version("prism-q")
PRECISIONS = ("double",)


def settings(w: Workload) -> list[Setting]:
    return [{}] if w.task in ("state", "expval", "grad") else []


def prepare(w: Workload, precision: Precision, threads: int, s: Setting) -> Case:
    circuit, engine = prism_q.parse_qasm(to_qasm2(w)), prism_q.BackendKind.statevector()
    weights = [term.coeff for term in w.observable]
    strings = [list(zip(term.qubits, term.paulis, strict=True)) for term in w.observable]
    rotations = [index for index, gate in enumerate(w.gates) if gate.params]

    def run() -> Any:
        simulation = prism_q.simulate(circuit).seed(0).backend(engine)
        if w.task == "state":
            return simulation.state_vector()
        if w.task == "expval":
            return [np.dot(weights, simulation.expectation_values(strings))]
        value, gradient = simulation.expectation_gradient(
            list(zip(weights, strings, strict=True)), list(zip(rotations, range(len(rotations)), strict=True))
        )
        return [value, *gradient]

    return Case(run, lambda state: state[w.probes]) if w.task == "state" else Case(run)
