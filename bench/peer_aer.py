"""Qiskit Aer's statevector method. It has no adjoint, so gradients are by shift.

Aer 0.17.2 uses its AVX2 kernels only if all of it was compiled with -mavx2, which its own
build does not do. Say which build a number comes from; best.json is tuned for the AVX2 one.
"""

import qiskit_aer
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from adapter import Case, Precision, Setting, shift_gradient, shifted
from workloads import Workload

VERSION = qiskit_aer.__version__
PRECISIONS = ("single", "double")


def settings(w: Workload) -> list[Setting]:
    if w.task == "batch":
        return []
    if w.task == "grad":
        return [{"fuse": 3}] if w.n > 16 else [{"fuse": 0}, {"fuse": 2}]
    return [{"fuse": f} for f in (2, 3, 4, 5, 0)]  # fusion_max_qubit; 0 is fusion off


def prepare(w: Workload, precision: Precision, threads: int, s: Setting) -> Case:
    symbols = ParameterVector("a", len(w.angles))
    angles = iter(symbols if w.task == "grad" else w.angles)
    circuit = QuantumCircuit(w.n)
    for g in w.gates:  # All native to Aer, so nothing is transpiled.
        add = getattr(circuit, "u" if g.name == "u3" else g.name)
        add(*(next(angles) for _ in g.params), *g.qubits)
    sim = qiskit_aer.AerSimulator(
        method="statevector",
        precision=precision,
        max_parallel_threads=threads,
        max_parallel_experiments=threads if w.task == "grad" else 1,
        fusion_enable=s["fuse"] > 0,
        fusion_max_qubit=s["fuse"] or 5,
        fusion_threshold=1,
    )

    if w.task == "state":
        circuit.save_amplitudes(w.probes, label="out")
        return Case(lambda: sim.run(circuit, shots=1).result().data()["out"])

    terms = [(t.paulis, t.qubits, t.coeff) for t in w.observable]
    observable = SparsePauliOp.from_sparse_list(terms, w.n)
    circuit.save_expectation_value(observable, range(w.n), label="out")
    if w.task == "expval":
        return Case(lambda: [sim.run(circuit, shots=1).result().data()["out"]])

    points = shifted(w.angles)
    binds = [dict(zip(symbols, points.T.tolist(), strict=True))]

    def values() -> list[float]:
        result = sim.run(circuit, shots=1, parameter_binds=binds).result()
        return [result.data(i)["out"] for i in range(len(points))]

    return Case(lambda: shift_gradient(values()))
