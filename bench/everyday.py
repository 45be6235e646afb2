"""Programs whose structure a simulator can keep whole: tables, dense gates, controls and feed-forward.

A step is a circuit that users run once, so each has new numbers, and its conversion is timed.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import workloads
from race import isolated
from results import Result, at_most
from steps import SHOTS, Case, Steps, bit_means, compare

CIRCUITS = 12
Random = np.random.Generator


def _unit_vector(random: Random, length: int) -> Any:
    vector = random.normal(size=length) + 1j * random.normal(size=length)
    return vector / np.linalg.norm(vector)


def initialize(circuit: Any, random: Random) -> None:
    circuit.initialize(_unit_vector(random, 2**circuit.num_qubits))
    circuit.h(0)
    circuit.measure(circuit.qubits, circuit.clbits)


def diagonal(circuit: Any, random: Random) -> None:
    from qiskit.circuit.library import DiagonalGate

    circuit.h(circuit.qubits)
    circuit.append(DiagonalGate(np.exp(1j * random.random(2**circuit.num_qubits))), circuit.qubits)
    circuit.h(circuit.qubits)
    circuit.measure(circuit.qubits, circuit.clbits)


def teleport(circuit: Any, random: Random) -> None:
    last = circuit.num_qubits - 1
    circuit.ry(1 + random.random(), 0)
    for source in range(0, last, 2):
        half, target = source + 1, source + 2
        circuit.h(half)
        circuit.cx(half, target)
        circuit.cx(source, half)
        circuit.h(source)
        circuit.measure([source, half], [source, half])
        with circuit.if_test((half, 1)):
            circuit.x(target)
        with circuit.if_test((source, 1)):
            circuit.z(target)
        circuit.ry(0.1, target)
    circuit.measure(last, last)


def fourier(circuit: Any, random: Random) -> None:
    """The semiclassical transform, in which each measurement decides the later qubits' phases."""
    width = circuit.num_qubits
    for qubit in range(width):
        circuit.ry(random.uniform(0, 3), qubit)
    for qubit in range(width):
        circuit.h(qubit)
        circuit.measure(qubit, qubit)
        with circuit.if_test((qubit, 1)):
            for distance in range(1, width - qubit):
                circuit.p(np.pi / 2**distance, qubit + distance)


def in_qiskit(fill: Callable[[Any, Random], None], width: int, who: str) -> Steps:
    from qiskit_aer import AerSimulator

    from ketjit.qiskit import Backend
    from qiskit import QuantumCircuit

    method = "matrix_product_state" if who == "aer, mps" else "automatic"
    backend = Backend() if who == "ketjit" else AerSimulator(method=method)
    circuits = [QuantumCircuit(width, width) for _ in range(CIRCUITS)]
    for seed, circuit in enumerate(circuits):
        fill(circuit, np.random.default_rng(seed))

    return (
        lambda circuit: backend.run(circuit, shots=SHOTS).result(),
        circuits,
        lambda r: bit_means(r.get_counts()),
    )


def dense_in_cirq(width: int, who: str) -> Steps:
    """40 random gates of this width, on 22 entangled qubits, in single precision."""
    import qsimcirq

    import cirq
    from ketjit.cirq import Simulator

    line = cirq.LineQubit.range(22)
    gates = [cirq.MatrixGate(cirq.testing.random_unitary(2**width, random_state=k)) for k in range(40)]
    circuits = [
        cirq.Circuit(
            cirq.H.on_each(line),
            map(cirq.CZ, line, line[1:]),
            (gate.on(*random.choice(line, width, replace=False)) for gate in gates),
            cirq.measure(line, key="all"),
        )
        for random in map(np.random.default_rng, range(CIRCUITS))
    ]
    simulator = (
        Simulator(dtype=np.complex64)
        if who == "ketjit"
        else qsimcirq.QSimSimulator({"t": 2, "f": int(who[-1])})
    )
    return partial(simulator.run, repetitions=SHOTS), circuits, lambda r: r.measurements["all"].mean(0)


def oracle(who: str) -> Steps:
    """1000 flips with 8 controls each, on a given state of 20 qubits."""
    import qulacs

    import ketjit as kj

    random = np.random.default_rng(0)
    ours, theirs = kj.Circuit(20), qulacs.QuantumCircuit(20)
    for _ in range(1000):
        target, *controls = random.choice(20, 9, replace=False).tolist()
        ours.x(target).controlled_by(controls)
        flip = qulacs.gate.to_matrix_gate(qulacs.gate.X(target))
        for control in controls:
            flip.add_control_qubit(control, 1)
        theirs.add_gate(flip)
    vector = _unit_vector(random, 2**20)
    if who == "ketjit":
        program = kj.compile(ours)
        return lambda start: program.state(initial_state=start), [vector], np.asarray
    first, state = qulacs.QuantumState(20), qulacs.QuantumState(20)
    first.load(vector)

    def run(start: Any) -> None:
        state.load(start)
        theirs.update_quantum_state(state)

    return run, [first], lambda _: state.get_vector()


def from_text(workload: str, who: str) -> Steps:
    """From OpenQASM to counts, in single precision."""
    from qevedo import simulator

    import ketjit as kj

    def run(text: str) -> Any:
        if who == "qevedo":
            return simulator.run(text, SHOTS, backend="statevector").counts
        return kj.compile(kj.Circuit.from_qasm(text), precision="single").counts(shots=SHOTS)

    made = [workloads.make(workload, seed) for seed in range(CIRCUITS)]
    return run, [f"{workloads.to_qasm2(w)}creg c[{w.n}];\nmeasure q -> c;\n" for w in made], bit_means


QSIM = ("qsim, f=3", "qsim, f=4")
CASES = {
    "Qiskit, initialize, 13 qubits": Case(partial(in_qiskit, initialize, 13), 1.5, ("aer",)),
    "Qiskit, diagonal, 15 qubits": Case(partial(in_qiskit, diagonal, 15), 2, ("aer",)),
    "Qiskit, teleportation, 41 qubits": Case(partial(in_qiskit, teleport, 41), 50, ("aer, mps",)),
    "Qiskit, measured QFT, 20 qubits": Case(partial(in_qiskit, fourier, 20), 15, ("aer, mps",)),
    "Cirq, dense gates on 4": Case(partial(dense_in_cirq, 4), 1.5, QSIM, "single"),
    "Cirq, dense gates on 5": Case(partial(dense_in_cirq, 5), 1.5, QSIM, "single"),
    "8 controls, 20 qubits": Case(oracle, 2, ("qulacs",), tolerance=1e-12),
    "text to counts, qv-24": Case(partial(from_text, "qv-24"), 2.5, ("qevedo",), "single"),
    "text to counts, rcs-24": Case(partial(from_text, "rcs-24"), 3, ("qevedo",), "single"),
}


def _wide_with_a_measurement() -> float:
    """From building to the answer, in a process that has compiled nothing."""
    import ketjit as kj

    random, start = np.random.default_rng(0), time.perf_counter()
    circuit = kj.Circuit(60)
    for layer in range(4):
        for qubit in range(60):
            circuit.ry(random.normal(), qubit)
        for qubit in range(layer % 2, 59, 2):
            circuit.cx(qubit, qubit + 1)
        if layer == 1:
            with circuit.measure(30).if_bits([30], 1):
                circuit.x(31)
    kj.compile(circuit, ["Z30 Z31"]).expectation()
    return time.perf_counter() - start


def everyday() -> list[Result]:
    cold = at_most("60 qubits, measured midway, cold", 1e3 * isolated(_wide_with_a_measurement), "ms", 20)
    return [*map(compare, CASES, CASES.values()), cold]
