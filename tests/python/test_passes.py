"""Passes against NumPy: the optimiser on circuits far wider than a word, and `resets` on branching ones."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ketjit as kj

QUBITS = 5
PAULIS = {"X": np.array([[0, 1], [1, 0]]), "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1, -1])}
ZERO, ONE = np.diag([1, 0]), np.diag([0, 1])
HADAMARD = (PAULIS["X"] + PAULIS["Z"]) / np.sqrt(2)
FIXED = {"h": HADAMARD, "x": PAULIS["X"], "z": PAULIS["Z"], "s": np.diag([1, 1j]), "sdg": np.diag([1, -1j])}


def on(qubit, matrix):
    return np.kron(np.kron(np.eye(2 ** (QUBITS - 1 - qubit)), matrix), np.eye(2**qubit))


def gate_matrix(name, qubits, angle):
    if name in FIXED:
        return on(qubits[0], FIXED[name])
    if name in ("cx", "cz"):
        return on(qubits[0], ZERO) + on(qubits[0], ONE) @ on(qubits[1], FIXED[name[1]])
    string = np.eye(2**QUBITS)
    for letter, qubit in zip(name[1:].upper(), qubits, strict=True):
        string = string @ on(qubit, PAULIS[letter])
    return np.cos(angle / 2) * np.eye(2**QUBITS) - 1j * np.sin(angle / 2) * string


def random_gate(rng, names):
    name = str(rng.choice(names))
    width = 2 if name in ("cx", "cz", "rzz", "rxx") else 1
    return name, [int(q) for q in rng.permutation(QUBITS)[:width]], rng.uniform(-3, 3)


def line_of(name, qubits, angle):
    return name + (f"({angle!r})" if name[0] == "r" else "") + "".join(f" q{q}" for q in qubits)


def load(tmp_path, lines):
    (tmp_path / "circuit.ir").write_text("\n".join(["ketjit-ir 1", *lines, ""]))
    return kj.Circuit.load(tmp_path / "circuit.ir")


def conjugated_rotations(rng):
    gates = []
    for _ in range(6):
        outer = [random_gate(rng, [*FIXED, "cx", "cx", "cx", "cz"]) for _ in range(rng.integers(1, 6))]
        inner = [random_gate(rng, ["rx", "ry", "rz", "rzz", "rxx"]) for _ in range(rng.integers(1, 3))]
        undone = [({"s": "sdg", "sdg": "s"}.get(name, name), *rest) for name, *rest in reversed(outer)]
        gates += outer + inner + undone
    return gates


@pytest.mark.parametrize("width", [100, 1000])
@pytest.mark.parametrize("seed", range(15))
def test_the_optimiser_keeps_the_unitary_of_a_circuit_on_scattered_qubits(tmp_path, width, seed):
    rng = np.random.default_rng(seed)
    gates, places = conjugated_rotations(rng), rng.permutation(width)[:QUBITS]
    start = [1, 1j] @ rng.normal(size=(2, 2**QUBITS))
    expected = start = start / np.linalg.norm(start)
    for gate in gates:
        expected = gate_matrix(*gate) @ expected

    lines = [line_of(name, places[qubits], angle) for name, qubits, angle in gates]
    wide = load(tmp_path, [f"qubits {width}", *lines])
    optimised = kj.compile(wide, disable="relabel,known").emit("ir").split("\n\n", 1)[1]
    assert optimised.count("flip") < sum(name in ("x", "cx") for name, *_ in gates)

    numbers = {str(place): qubit for qubit, place in enumerate(places)}
    text = re.sub(r"\b([qXYZ])(\d+)", lambda m: f"{m[1]}{numbers[m[2]]}", optimised)
    narrow = load(tmp_path, [f"qubits {QUBITS}", "state start", text])
    assert_allclose(kj.compile(narrow, backend="reference").state({"start": start}), expected, atol=1e-12)


def random_ops(rng, depth, count):
    """Lines of IR, and what they do to a density matrix."""
    lines, steps = [], []
    for _ in range(count):
        choice, qubit = rng.random(), int(rng.integers(3))
        zero, one = on(qubit, ZERO), on(qubit, ONE)
        if choice < 0.3:
            lines.append(f"reset q{qubit}")
            steps.append(channel(zero, on(qubit, PAULIS["X"]) @ one))
        elif choice < 0.35:
            lines.append(f"measure q{qubit} -> c0")
            steps.append(channel(zero, one))
        elif choice < 0.45 and depth < 2:
            (yes, if_one), (no, if_zero) = random_ops(rng, depth + 1, 3), random_ops(rng, depth + 1, 3)
            lines += [f"observe q{qubit} -> v0", "if v0 {", *yes, "} else {", *no, "}"]
            steps.append(lambda r, a=if_one, b=if_zero, p=one, q=zero: a(p @ r @ p) + b(q @ r @ q))
        elif choice < 0.5 and depth < 2:
            body, once = random_ops(rng, depth + 1, 3)
            done = f"v{1 + depth}"
            lines += [f"{done} = constant 0", "loop {", *body]
            lines += [f"if {done} {{", "break 2", "}", f"{done} = constant 1", "}"]
            steps += [once, once]
        else:
            name, qubits, angle = random_gate(rng, [*FIXED, "x", "h", "cx", "cx", "cz", "rz", "rzz", "ry"])
            lines.append(line_of(name, qubits, angle))
            steps.append(channel(gate_matrix(name, qubits, angle)))

    def apply(density):
        for step in steps:
            density = step(density)
        return density

    return lines, apply


def channel(*operators):
    return lambda density: sum(k @ density @ k.conj().T for k in operators)


def test_removing_resets_keeps_the_sum_over_branches(tmp_path):
    strings = [(letter, qubit) for letter in "XYZ" for qubit in range(QUBITS)]
    written = kept = 0
    for seed in range(150):
        lines, apply = random_ops(np.random.default_rng(seed), 0, 10)
        density = apply(np.diag(np.eye(2**QUBITS)[0]))
        lines += [f"z q{qubit}" for qubit in [0, 1, 2] * 2]  # a terminal measurement would not collapse
        circuit = load(tmp_path, [f"qubits {QUBITS}", "bits 1", "variables 3", *lines])
        program = kj.compile(circuit, [f"{letter}{qubit}" for letter, qubit in strings])
        expected = [np.trace(on(qubit, PAULIS[letter]) @ density).real for letter, qubit in strings]
        assert_allclose(program.expectation(), expected, atol=1e-12, err_msg="\n".join(lines))
        written += "".join(lines).count("reset")
        kept += kj.compile(circuit, dump_after="resets").emit().count("reset")
    assert 0 < kept < 0.6 * written
