"""Stim's format and its samples, against Stim."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pymatching
import pytest

import ketjit as kj
import stim

ROOT = Path(__file__).parents[2]
GATES = stim.gate_data()
UNITARY = [name for name, gate in GATES.items() if gate.is_unitary and not gate.takes_pauli_targets]
ANNOTATIONS = ["DETECTOR", "OBSERVABLE_INCLUDE", "REPEAT"]
SHOTS = 20_000


@pytest.mark.parametrize("name", UNITARY)
def test_each_gate_has_stims_matrix(name):
    gate = GATES[name]
    for alias in gate.aliases:
        text = f"{alias.lower()}[a tag] " + ("0 1" if gate.is_two_qubit_gate else "0")
        ours, theirs = kj.compile(kj.Circuit.from_stim(text)).unitary(), gate.unitary_matrix
        assert abs(np.vdot(ours, theirs)) == pytest.approx(len(ours), abs=1e-5)


def instruction(name, random, results):
    gate, qubits = GATES[name], random.permutation(4).tolist()
    count = random.choice([n for n in gate.num_parens_arguments_range if n < 16])
    rates = random.random(count) * (0.9 / count if count else 0)
    inverts = (gate.produces_measurements and not name.startswith(("HERALD", "MPAD"))) or name.startswith(
        "SPP"
    )
    signs = ["!" * (inverts and random.random() < 0.3) for _ in range(4)]
    targets = [f"{sign}{q}" for sign, q in zip(signs, qubits, strict=True)][:2]
    if gate.takes_pauli_targets:
        paulis = [f"{sign}{random.choice(list('XYZ'))}{q}" for sign, q in zip(signs, qubits, strict=True)]
        targets = (
            paulis[:2] if gate.is_noisy_gate and not gate.produces_measurements else ["*".join(paulis[:3])]
        )
    elif name in ("TICK", "SHIFT_COORDS", "MPAD"):
        targets = [str(random.integers(2))] * (name == "MPAD")
    elif gate.takes_measurement_record_targets and results and random.random() < 0.5:
        bit = random.choice([f"rec[-{random.integers(results) + 1}]"] * 3 + ["sweep[2]"])
        targets[random.integers(2) if name == "CZ" else name.endswith("Z")] = bit
    return f"{name}({', '.join(map(str, rates))}) {' '.join(targets)}".replace("()", "")


def random_circuit(random, names):
    circuit = stim.Circuit("R 0 1 2 3")
    for name in names:
        circuit += stim.Circuit(instruction(name, random, circuit.num_measurements))
    return circuit


def assert_same_distribution(ours, theirs, random):
    """The means of the parities determine a distribution. These are all the short ones, and some others."""
    assert ours.shape == theirs.shape
    width = ours.shape[1]
    masks = np.concatenate(
        [np.eye(width), random.random((60, width)) < 2 / width, random.random((60, width)) < 0.5]
    )
    a, b = ((bits.astype(np.float32) @ masks.T.astype(np.float32) % 2).mean(0) for bits in (ours, theirs))
    assert (abs(a - b) <= 5.5 * np.sqrt((a + b) * (2 - a - b) / 2 / len(ours))).all()


@pytest.mark.parametrize("name", [name for name in GATES if name not in ANNOTATIONS])
def test_each_instruction_samples_as_in_stim(name):
    """Between some Clifford gates and their inverse, so that its effect shows."""
    random = np.random.default_rng(len(name))
    for _ in range(3):
        outer = random_circuit(random, random.choice(UNITARY, 4))[1:]
        circuit = (
            outer
            + random_circuit(random, ["M", "E", name, name])[1:]
            + outer.inverse()
            + stim.Circuit("M 0 1 2 3")
        )
        ours = kj.compile(kj.Circuit.from_stim(circuit), engine="clifford").sample(shots=SHOTS, seed=1)
        assert_same_distribution(ours, circuit.compile_sampler(seed=1).sample(SHOTS), random)


@pytest.mark.parametrize("seed", range(40))
def test_random_circuits(seed):
    random, names = np.random.default_rng(seed), [name for name in GATES if name not in ANNOTATIONS]
    circuit = random_circuit(random, ["E", *random.choice(names + ["CX", "CZ", "YCZ"] * 5, 14)]) * 2
    circuit.append("M", range(4))
    engine, shots = ("clifford", SHOTS) if seed % 4 else ("trajectories", 1000)
    ours = kj.compile(kj.Circuit.from_stim(circuit), engine=engine).sample(shots=shots, seed=1)
    assert_same_distribution(ours, circuit.compile_sampler(seed=1).sample(shots), random)


def memory(code, distance, rate):
    kinds = "after_clifford_depolarization after_reset_flip_probability before_measure_flip_probability"
    return stim.Circuit.generated(
        code, distance=distance, rounds=distance, **dict.fromkeys(kinds.split(), rate)
    )


@pytest.mark.parametrize(
    "code", ["repetition_code:memory", "color_code:memory_xyz", "surface_code:unrotated_memory_x"]
)
def test_detectors_of_codes(code):
    circuit = memory(code, 3, 0.01)
    ours = kj.compile(kj.Circuit.from_stim(circuit)).sample_detectors(shots=SHOTS, seed=1)
    theirs = circuit.compile_detector_sampler(seed=1).sample(SHOTS, append_observables=True)
    assert_same_distribution(np.hstack(ours), theirs, np.random.default_rng(0))


def test_a_decoder_finds_the_same_logical_error_rate(tmp_path):
    circuit, shots = memory("surface_code:rotated_memory_z", 5, 0.006), 100_000
    matching = pymatching.Matching.from_detector_error_model(
        circuit.detector_error_model(decompose_errors=True)
    )
    circuit.to_file(tmp_path / "code")
    ours = kj.compile(kj.Circuit.load(tmp_path / "code")).sample_detectors(shots=shots, seed=1)
    theirs = circuit.compile_detector_sampler(seed=1).sample(shots, separate_observables=True)
    found, wanted = ((matching.decode_batch(events) != flips).sum() for events, flips in (ours, theirs))
    assert wanted > 500
    assert abs(found - wanted) < 5 * np.sqrt(2 * wanted)
    for form in "01", "b8":
        flags = f"--detectors d --observables-out o --format {form} --shots {shots} --seed 1"
        subprocess.run([ROOT / "build/ketjit", "run", "code", *flags.split()], cwd=tmp_path, check=True)
        for name, bits in zip("do", ours, strict=True):
            read = stim.read_shot_data_file(path=tmp_path / name, format=form, num_detectors=bits.shape[1])
            assert (read == bits).all()


def test_the_manual(check_manual):
    assert check_manual("clifford.md") >= 8


def test_the_example_shows_a_threshold(tmp_path):
    script = [sys.executable, ROOT / "examples/threshold.py", tmp_path / "plot.svg"]
    small, middle, large = np.loadtxt(subprocess.check_output(script, text=True).splitlines())[:, 1:]
    assert small[1] > middle[1] > large[1] > 0
    assert small[-1] < large[-1]
    assert "distance 7" in (tmp_path / "plot.svg").read_text()
