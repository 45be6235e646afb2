"""Qulacs. Double precision only. Its optimiser runs in `prepare`, so it counts as setup."""

import cmath
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import qulacs
from qulacs import gate
from qulacs.circuit import QuantumCircuitOptimizer
from qulacs.state import inner_product

from adapter import Case, Precision, Setting
from workloads import Gate, Term, Workload

VERSION = version("qulacs")
PRECISIONS = ("double",)


def _cp(control: int, target: int, angle: float) -> Any:
    g = gate.DenseMatrix(target, np.diag([1, cmath.exp(1j * angle)]))
    g.add_control_qubit(control, 1)
    return g


def _rzz(a: int, b: int, angle: float) -> Any:
    # The dense kernel measured faster than PauliRotation's and DiagonalMatrix's.
    return gate.DenseMatrix([a, b], np.diag(np.exp(0.5j * angle * np.array([-1, 1, 1, -1]))))


# RotX and its kin turn the OpenQASM way; the parametric gates turn the other.
_GATES: dict[str, Callable[..., Any]] = {
    "h": gate.H,
    "rx": gate.RotX,
    "ry": gate.RotY,
    "rz": gate.RotZ,
    "u3": gate.U3,
    "cx": gate.CNOT,
    "cz": gate.CZ,
    "cp": _cp,
    "rzz": _rzz,
    "swap": gate.SWAP,
}


def _observable(n: int, terms: Sequence[Term]) -> Any:
    observable = qulacs.Observable(n)
    for t in terms:
        observable.add_operator(
            t.coeff, " ".join(f"{p} {q}" for p, q in zip(t.paulis, t.qubits, strict=True))
        )
    return observable


def settings(w: Workload) -> list[Setting]:
    if w.task in ("grad", "batch"):
        return [{"opt": "none"}]  # The optimiser leaves parametric gates alone.
    return [{"opt": o} for o in (2, "light", "none", 3, 4)]  # A number is a block size.


def prepare(w: Workload, precision: Precision, threads: int, s: Setting) -> Case:
    if w.task in ("grad", "batch"):
        return _prepare_gradient(w)
    circuit = qulacs.QuantumCircuit(w.n)
    for g in w.gates:
        circuit.add_gate(_GATES[g.name](*g.qubits, *g.params))
    if s["opt"] == "light":
        QuantumCircuitOptimizer().optimize_light(circuit)
    elif s["opt"] != "none":
        QuantumCircuitOptimizer().optimize(circuit, s["opt"])
    state = qulacs.QuantumState(w.n)

    def simulate() -> Any:
        state.set_zero_state()
        circuit.update_quantum_state(state)
        return state

    if w.task == "state":
        return Case(simulate, lambda final: final.get_vector()[w.probes])
    observable = _observable(w.n, w.observable)
    return Case(lambda: [observable.get_expectation_value(simulate())])


def _prepare_gradient(w: Workload) -> Case:
    embedding = [Gate("ry", (q,), (0.0,)) for q in range(w.n)] if w.inputs else []
    circuit = qulacs.ParametricQuantumCircuit(w.n)
    for g in embedding + w.gates:
        if g.params:
            getattr(circuit, f"add_parametric_{g.name.upper()}_gate")(*g.qubits, 0.0)
        else:
            circuit.add_gate(_GATES[g.name](*g.qubits))
    total = _observable(w.n, w.observable)
    terms = [_observable(w.n, [t]) for t in w.observable]
    state, work, costate = (qulacs.QuantumState(w.n) for _ in range(3))
    angles = w.angles

    def step() -> Any:
        for i, angle in enumerate(angles, len(embedding)):
            circuit.set_parameter(i, -angle)
        outputs, gradients = [], []
        for row in w.inputs or [()]:
            for i, x in enumerate(row):
                circuit.set_parameter(i, -x)
            state.set_zero_state()
            circuit.update_quantum_state(state)
            total.apply_to_state(work, state, costate)
            if w.inputs:
                outputs += [t.get_expectation_value(state) for t in terms]
            else:
                outputs.append(inner_product(state, costate).real)
            # One forward simulation fewer than circuit.backprop(total).
            gradients.append(circuit.backprop_inner_product(costate))
        return np.concatenate([outputs, -2 * np.sum(gradients, axis=0)[len(embedding) :]])

    return Case(step)
