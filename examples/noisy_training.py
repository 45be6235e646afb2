"""Trains a circuit under a device's calibrated noise, and plots its energy: noisy_training.py OUT.svg"""

import sys
from itertools import pairwise
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from qiskit_ibm_runtime.fake_provider import FakeTorino

import ketjit as kj

QUBITS, LAYERS, STEPS, LEARNING_RATE = 4, 3, 150, 0.1
ENERGY = [(-1, f"Z{a} Z{b}") for a, b in pairwise(range(QUBITS))] + [(-1, f"X{q}") for q in range(QUBITS)]


def ansatz(target: Any) -> kj.Circuit:
    """With the noise of this device's first qubits, which lie in a line; or with none."""
    circuit = kj.Circuit(QUBITS)

    def relax(qubit: int, seconds: float) -> None:
        t1, t2 = target.qubit_properties[qubit].t1, target.qubit_properties[qubit].t2
        circuit.thermal_relax(t1, min(t2, 2 * t1), seconds, qubit)

    for depth, layer in enumerate(circuit.parameters("w", (LAYERS + 1, QUBITS))):
        for a, b in pairwise(range(QUBITS)) if depth else ():
            circuit.cz(a, b)
            if target:
                gate = target["cz"][a, b]
                circuit.depolarize(1.25 * gate.error, a, b)  # from an average infidelity, on two qubits
                relax(a, gate.duration)
                relax(b, gate.duration)
        for qubit, angle in enumerate(layer):
            circuit.ry(angle, qubit)
    return circuit


def train(circuit: kj.Circuit) -> list[float]:
    program, energies = kj.compile(circuit, [ENERGY]), []
    weights = np.random.default_rng(1).normal(0, 0.3, len(program.parameter_names))
    for _ in range(STEPS):
        energies.append(float(program.expectation(weights)[0]))
        weights -= LEARNING_RATE * program.jacobian(weights)[0]
    return energies


if __name__ == "__main__":
    plt.rcParams["svg.fonttype"] = "none"
    _, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    for label, target in ("ideal", None), ("on the device", FakeTorino().target):
        energies = train(ansatz(target))
        axes.plot(energies, label=label)
        print(f"{label}: {energies[-1]:.3f}")
    axes.set(xlabel="step", ylabel="energy", ylim=(-4.8, -3.8))
    axes.legend()
    plt.savefig(sys.argv[1], metadata={"Date": None})
