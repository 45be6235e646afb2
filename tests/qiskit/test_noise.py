"""Noise models and noisy instructions, against Aer."""

import subprocess
import sys

import numpy as np
import pytest
from qiskit.circuit import Parameter
from qiskit.circuit.library import XGate
from qiskit.circuit.random import random_circuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Kraus, SparsePauliOp, SuperOp, random_quantum_channel, random_unitary
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import EstimatorV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import ketjit as kj
from ketjit.qiskit import Backend, Estimator, Sampler, from_qiskit
from qiskit import QuantumCircuit, transpile

SHOTS = 4000


def model_for(seed):
    model = noise.NoiseModel()
    relax = noise.thermal_relaxation_error(50, [30, 90][seed % 2], 4, seed % 3 * 0.1)
    model.add_all_qubit_quantum_error(relax, ["sx", "reset", "labelled"])
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.05, 2).compose(relax.expand(relax)), "cx")
    model.add_quantum_error(noise.pauli_error([("XZ", 0.2), ("IY", 0.1), ("II", 0.7)]), "cx", [1, 0], False)
    model.add_quantum_error(noise.coherent_unitary_error(random_unitary(2, seed)), "rz", [2])
    model.add_quantum_error(noise.reset_error(0.1, 0.2), "measure", [1])
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.25, 0.75]])
    model.add_readout_error([[0.6, 0.4], [0, 1]], [0], False)
    return model


def circuit_for(seed):
    circuit = transpile(random_circuit(3, 4, seed=seed), basis_gates=["rz", "sx", "cx"])
    circuit.append(XGate(label="labelled"), [seed % 3])
    return circuit


def density(backend, circuit):
    circuit = circuit.copy()
    circuit.save_density_matrix(range(3))
    return np.array(backend.run(circuit).result().data()["density_matrix"])


def assert_same_counts(ours, theirs):
    assert sum(ours.values()) == SHOTS
    for key in ours.keys() | theirs.keys():
        a, b = ours.get(key, 0), theirs.get(key, 0)
        assert abs(a - b) <= 5 * np.sqrt(a + b), (ours, theirs)


def counts(backend, circuit):
    return backend.run(circuit, shots=SHOTS, seed_simulator=1).result().get_counts()


@pytest.mark.parametrize("seed", range(6))
def test_a_model_gives_aers_results(seed):
    model, circuit = model_for(seed), circuit_for(seed)
    ours, theirs = Backend(noise_model=model), AerSimulator(noise_model=model, method="density_matrix")
    np.testing.assert_allclose(density(ours, circuit), density(theirs, circuit), atol=1e-9)
    dynamic = QuantumCircuit(3, 3).compose(circuit)
    dynamic.measure(1, 0)
    with dynamic.if_test((0, 1)):
        dynamic.cx(1, 0)
        dynamic.reset(1)
    dynamic.sx(1)
    dynamic.measure([0, 1], [1, 2])
    for each in circuit.measure_all(inplace=False), dynamic:
        expected = counts(theirs, each)
        for engine in "density", "trajectories":
            assert_same_counts(counts(Backend(noise_model=model, engine=engine), each), expected)


@pytest.mark.parametrize("device", [GenericBackendV2(3, seed=4), FakeManilaV2()], ids=["generic", "manila"])
def test_a_device(device):
    theirs = AerSimulator.from_backend(device, method="density_matrix")
    circuit = transpile(
        circuit_for(1).decompose("labelled"), device, initial_layout=[0, 1, 2], seed_transpiler=1
    )
    circuit.delay(20, 0, "us")
    circuit.delay(16000, 1)
    circuit.reset(2)
    circuit.sx(2)
    expected = density(theirs, circuit)
    for ours in Backend.from_backend(device), Backend(noise_model=noise.NoiseModel.from_backend(device)):
        np.testing.assert_allclose(density(ours, circuit), expected, atol=1e-9)
        measured = circuit.measure_all(inplace=False)
        assert_same_counts(counts(ours, measured), counts(theirs, measured))
    assert Backend.from_backend(device).target.operation_names == device.target.operation_names
    pub = circuit, SparsePauliOp.from_sparse_list([("ZX", [0, 1], 1), ("Y", [2], 2)], device.num_qubits)
    found, wanted = (
        e.run([pub]).result()[0].data.evs
        for e in (Estimator.from_backend(device), EstimatorV2.from_backend(theirs))
    )
    assert found == pytest.approx(wanted, abs=1e-7)  # Aer drops Kraus matrices below 1e-8.


def test_noisy_instructions():
    circuit = circuit_for(2)
    channel = random_quantum_channel(4, rank=3, seed=1)
    circuit.append(Kraus(channel), [2, 0])
    circuit.append(noise.PauliError(["XZ", "II", "YI"], [0.2, 0.7, 0.1]), [1, 2])
    circuit.append(noise.PauliLindbladError(["XZI", "YIZ"], [0.2, 0.1]), [1, 2, 0])
    circuit.append(noise.amplitude_damping_error(0.3, 0.2), [1])
    circuit.append(noise.kraus_error(Kraus(SuperOp(channel)).data), [0, 1])
    theirs = AerSimulator(method="density_matrix")
    expected = density(theirs, circuit)
    np.testing.assert_allclose(density(Backend(), transpile(circuit, Backend())), expected, atol=1e-9)
    np.testing.assert_allclose(kj.compile(from_qiskit(circuit)).density_matrix(), expected, atol=1e-9)


def test_an_error_on_classical_bits():
    circuit = QuantumCircuit(2)
    circuit.x(0)
    circuit.measure_all()
    circuit.append(noise.ReadoutError(np.roll(np.eye(4) * 0.6 + 0.1, 1, axis=1)), [], [1, 0])
    assert_same_counts(counts(Backend(), circuit), {"00": 400, "01": 400, "10": 400, "11": 2800})


def test_primitives_and_batches():
    model, circuit, t = model_for(0), circuit_for(0), Parameter("t")
    circuit.rz(t, 2)
    circuit.sx(2)
    options = {"backend_options": {"noise_model": model, "method": "density_matrix"}}
    pub = circuit, [["ZZI"], ["XIY"]], [[0.1], [0.9], [2.0]]
    found, wanted = (
        kind(options=options).run([pub]).result()[0].data.evs for kind in (Estimator, EstimatorV2)
    )
    np.testing.assert_allclose(found, wanted, atol=1e-9)
    measured = circuit.assign_parameters([0.3]).measure_all(inplace=False)
    ours = Sampler(options=options, seed=1).run([measured], shots=SHOTS).result()[0].data.meas.get_counts()
    assert_same_counts(ours, counts(AerSimulator(noise_model=model), measured))


def test_the_model_is_read_at_each_run():
    model, circuit = noise.NoiseModel(["x", "cx", "rz", "sx"]), QuantumCircuit(1)
    circuit.h(0)
    circuit.h(0)
    circuit.measure_all()
    backend = Backend(noise_model=model)
    assert "h" not in transpile(circuit, backend, optimization_level=0).count_ops()
    assert counts(backend, circuit) == {"0": SHOTS}
    model.add_all_qubit_readout_error([[0, 1], [1, 0]])
    assert counts(backend, circuit) == {"1": SHOTS}
    assert backend.run(circuit, noise_model=None, shots=5).result().get_counts() == {"0": 5}
    with pytest.raises(kj.InputError, match="NoiseModel"):
        Backend(noise_model="depolarizing")


def test_a_state_is_saved_for_each_shot():
    circuit = QuantumCircuit(1)
    circuit.append(noise.pauli_error([("X", 0.5), ("I", 0.5)]), [0])
    circuit.save_statevector(pershot=True)
    states = Backend().run(circuit, shots=40, seed_simulator=1).result().data()["statevector"]
    assert {round(abs(state[0])) for state in states} == {0, 1}


def test_the_manual_on_noise(check_manual, tmp_path):
    assert check_manual("noise.md") >= 6
    script = [sys.executable, "examples/noisy_training.py", "plot.svg"]
    lines = subprocess.check_output(script, cwd=tmp_path, text=True).splitlines()
    ideal, noisy = (float(line.split()[-1]) for line in lines)
    least = -2 * np.cos(np.pi * np.arange(1, 5) / 9).sum()  # of an open Ising chain at its critical point
    assert least < ideal < least + 0.1
    assert ideal + 0.01 < noisy < ideal + 0.5
