"""Circuits that are all or mostly Clifford gates. Clifft, one of the peers, needs Python 3.12."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from race import isolated, timed
from results import Result, at_most
from steps import SHOTS, Case, Steps, bit_means, compare

RATE = 1e-3


def memory(distance: int, rounds: int) -> str:
    import stim

    rates = "after_clifford_depolarization", "before_measure_flip_probability", "after_reset_flip_probability"
    code = "surface_code:rotated_memory_z"
    return str(stim.Circuit.generated(code, distance=distance, rounds=rounds, **dict.fromkeys(rates, RATE)))


def coherent(distance: int, rounds: int) -> str:
    """Each data qubit is turned a little about Z before each round. Only they have two odd coordinates."""
    import stim

    circuit = stim.Circuit(memory(distance, rounds))
    data = [qubit for qubit, (x, _) in circuit.get_final_qubit_coordinates().items() if x % 2]
    turn = f"R_Z(0.02) {' '.join(map(str, data))}"
    return "\n".join(f"{line}\n{turn}" if "MR " in line else line for line in str(circuit).splitlines())


def magic_checks(blocks: int, rounds: int) -> str:
    """T states in repetition codes of three qubits. Each round measures their parities, and the state."""
    heads = range(0, 3 * blocks, 3)
    every, firsts = " ".join(map(str, range(3 * blocks))), " ".join(map(str, heads))
    lines = [f"H {firsts}", f"T {firsts}", *(f"CX {q} {q + 1} {q} {q + 2}" for q in heads)]
    for _ in range(rounds):
        lines.append(f"DEPOLARIZE1({RATE}) {every}")
        for q in heads:
            lines += [f"MPP({RATE}) Z{q}*Z{q + 1} Z{q}*Z{q + 2}", "DETECTOR rec[-1]", "DETECTOR rec[-2]"]
        lines += [f"T_DAG {firsts}", f"MPP({RATE}) " + "*".join(f"X{q}" for q in range(3 * blocks))]
        lines += ["DETECTOR rec[-1]", f"T {firsts}"]
    return "\n".join([*lines, f"T_DAG {firsts}", "MPP X0*X1*X2", "OBSERVABLE_INCLUDE(0) rec[-1]"])


def detectors(write: Callable[[], str], shots: int, who: str) -> Steps:
    import clifft

    import ketjit as kj
    import stim

    text, form = write(), {"separate_observables": True, "bit_packed": True}
    run: Callable[[], Any]
    if who == "ketjit":
        run = partial(kj.compile(kj.Circuit.from_stim(text)).sample_detectors, shots=shots, packed=True)
    elif who == "stim":
        run = partial(stim.Circuit(text).compile_detector_sampler().sample, shots, **form)
    else:
        run = partial(clifft.sample_detectors, clifft.compile(text), shots, threads=2, **form)
    return lambda _: run(), [None], lambda bits: np.unpackbits(np.hstack(bits[:2])[:100_000], axis=1).mean(0)


def scrambled(width: int, who: str) -> Steps:
    """A new random circuit at each step, with a qubit measured after each layer."""
    from qiskit_aer import AerSimulator

    from ketjit.qiskit import Backend
    from qiskit import QuantumCircuit

    random, circuits = np.random.default_rng(0), [QuantumCircuit(width, width + 20) for _ in range(20)]
    for circuit in circuits:
        for layer in range(20):
            for qubit, gate in enumerate(random.choice(["h", "sdg", "sx"], width)):
                getattr(circuit, gate)(qubit)
            circuit.cz(*random.permutation(width).reshape(2, -1).tolist())
            circuit.measure(layer, width + layer)
        circuit.measure(range(width), range(width))
    backend = Backend() if who == "ketjit" else AerSimulator()
    return lambda circuit: backend.run(circuit, shots=SHOTS).result().get_counts(), circuits, bit_means


def _gradient_ms() -> float:
    import ketjit as kj

    random, circuit = np.random.default_rng(0), kj.Circuit(200)
    for angle in circuit.parameters("w", 12):
        circuit.ry(angle, int(random.integers(200)))
        for control, target in random.permutation(200).reshape(-1, 2).tolist():
            circuit.h(control).cx(control, target)
    program = kj.compile(circuit.compose(circuit.inverse()), [" + ".join(f"Z{q}" for q in range(200))])
    return 1e3 * min(timed(partial(program.jacobian, angles))[0] for angles in random.normal(size=(9, 12)))


def _compile_seconds(rounds: int) -> float:
    import ketjit as kj

    text, start = memory(7, rounds), time.perf_counter()
    kj.compile(kj.Circuit.from_stim(text)).sample_detectors(shots=1)
    return time.perf_counter() - start


def _sampling(write: Callable[[], str], shots: int, floor: float, *rivals: str) -> Case:
    return Case(partial(detectors, write, shots), floor, rivals, tolerance=5 * (0.5 / min(shots, 1e5)) ** 0.5)


CASES = {
    "surface code, distance 7": _sampling(partial(memory, 7, 7), 2_000_000, 1, "clifft", "stim"),
    "checks of 5 magic states": _sampling(partial(magic_checks, 5, 4), 1_000_000, 1, "clifft"),
    "coherent errors, distance 5": _sampling(partial(coherent, 5, 5), 200_000, 1, "clifft"),
    "Qiskit, 200 qubits": Case(partial(scrambled, 200), 50, ("aer",)),
}


def clifford() -> list[Result]:
    short, long = (isolated(partial(_compile_seconds, rounds)) for rounds in (100, 1000))
    return [
        *map(compare, CASES, CASES.values()),
        at_most("a gradient by 12 angles on 200 qubits", isolated(_gradient_ms), "ms", 10),
        at_most("compiling ten times the rounds", long / short, "x", 15),
    ]
