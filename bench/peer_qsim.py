"""Google qsim. Single precision only; qsimcirq has no adjoint, so gradients are by shift."""

from math import pi

import numpy as np
import qsimcirq
import sympy

import cirq
from adapter import Case, Precision, Setting, shift_gradient, shifted
from workloads import Workload

VERSION = qsimcirq.__version__
PRECISIONS = ("single",)

_GATES = {
    "h": lambda: cirq.H,
    "rx": cirq.rx,
    "ry": cirq.ry,
    "rz": cirq.rz,
    "u3": lambda theta, phi, lam: cirq.PhasedXZGate(
        x_exponent=theta / pi, z_exponent=(phi + lam) / pi, axis_phase_exponent=0.5 - lam / pi
    ),
    "cx": lambda: cirq.CNOT,
    "cz": lambda: cirq.CZ,
    "cp": lambda t: cirq.CZPowGate(exponent=t / pi),
    "rzz": lambda t: cirq.ZZPowGate(exponent=t / pi),
    "swap": lambda: cirq.SWAP,
}


def settings(w: Workload) -> list[Setting]:
    if w.task == "batch":
        return []
    if w.task == "grad":
        return [{"fuse": 3 if w.n > 16 else 2, "api": "cirq"}]
    # "core" calls the compiled module on a circuit translated beforehand; "cirq" is
    # QSimSimulator, which walks the circuit in Python on every call.
    api = "core" if w.task == "state" else "cirq"
    sweep: list[Setting] = [{"fuse": f, "api": api} for f in (3, 4, 2, 5)]
    return sweep + ([{"fuse": 3, "api": "cirq"}] if api == "core" and w.n <= 20 else [])


def prepare(w: Workload, precision: Precision, threads: int, s: Setting) -> Case:
    qubits = cirq.LineQubit.range(w.n)
    order = qubits[::-1]  # Cirq's first qubit is the most significant.
    symbols = sympy.symbols(f"a:{len(w.angles)}")
    angles = iter(symbols if w.task == "grad" else w.angles)
    circuit = cirq.Circuit(
        _GATES[g.name](*(next(angles) for _ in g.params)).on(*(qubits[q] for q in g.qubits)) for g in w.gates
    )
    options = qsimcirq.QSimOptions(
        max_fused_gate_size=s["fuse"], cpu_threads=threads, denormals_are_zeros=True
    )
    sim = qsimcirq.QSimSimulator(options, circuit_memoization_size=int(w.task != "grad"))

    if w.task == "state" and s["api"] == "core":
        native, _ = qsimcirq.QSimCircuit(circuit).translate_cirq_to_qsim(order)
        request = {**options.as_dict(), "c": native, "s": 0}
        return Case(
            lambda: qsimcirq.qsim.qsim_simulate_fullstate(request, 0),
            lambda state: state.view(np.complex64)[w.probes],
        )
    if w.task == "state":
        return Case(
            lambda: sim.simulate_into_1d_array(circuit, qubit_order=order)[1],
            lambda state: state[w.probes],
        )

    # A list, not one sum: qsim copies the state for each term of a sum on over 6 qubits.
    terms = [
        cirq.DensePauliString(t.paulis, coefficient=t.coeff).on(*(qubits[q] for q in t.qubits))
        for t in w.observable
    ]

    def values(sweep: cirq.Sweepable) -> list[float]:
        rows = sim.simulate_expectation_values_sweep(circuit, terms, sweep, qubit_order=order)
        return [sum(row).real for row in rows]

    if w.task == "expval":
        return Case(lambda: values(None))
    points = [{a.name: x for a, x in zip(symbols, row, strict=True)} for row in shifted(w.angles).tolist()]
    return Case(lambda: shift_gradient(values(points)))
