"""Circuits and arrays for the tests of the GPU backends."""

import numpy as np

import card
import ketjit as kj
import pairings

PRECISIONS = ["double", "single"]


def ansatz(qubits, layers=2):
    circuit = kj.Circuit(qubits)
    angles = circuit.parameters("w", (layers, qubits))
    for layer in range(layers):
        for qubit in range(qubits):
            circuit.ry(angles[layer][qubit], qubit).rz(0.3 + qubit, qubit)
        for qubit in range(qubits - 1):
            circuit.cx(qubit, qubit + 1)
    return circuit, np.random.default_rng(qubits).normal(size=layers * qubits)


def pairs(qubits):
    circuit = kj.Circuit(qubits)
    for qubit, angle in enumerate(circuit.parameters("w", qubits)):
        circuit.ry(angle, qubit).rx(0.4, qubit)
    for qubit in range(0, qubits, 2):
        circuit.crx(0.9, qubit, qubit + 1)
    return circuit


def random_states(shape, dtype=np.complex128):
    return pairings.random_states(shape).astype(dtype)


def on_device(values, **interface):
    array = card.Array(values.shape, values.dtype)
    card.copy(array.address, values.ctypes.data, values.nbytes)
    array.__cuda_array_interface__ |= interface
    return array


def close(found, expected, precision="double"):
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5 if precision == "single" else 1e-11)


def wide_active_part(seed):
    """A noisy circuit with feed-forward, whose sampler has 16 or more active coordinates for a while."""
    random, c = np.random.default_rng(seed), kj.Circuit(18)
    angle = c.parameter("angle")

    def mix(count):
        for _ in range(count):
            a, b = random.permutation(18)[:2].tolist()
            c.gate(random.choice(["h", "s", "sx"]), [], [a]).cx(a, b)

    for bit in range(3):
        c.ry(angle, bit).t(bit).measure(bit, 18 + bit).reset(bit)
    for q in range(18):
        c.ry(random.normal(), q)
    mix(40)
    for q in range(18):
        c.depolarize(0.2, q).rx(random.normal(), q)
    for bit in range(21, 24):
        mix(40)
        c.rx(angle, 3).depolarize(0.1, 3).rz(random.normal(), 5).measure(4, bit)
        with c.if_bits(bit, 1):
            c.x(5)
        c.ry(random.normal(), 5)
    mix(10 * (seed % 3))
    for q in range(18):
        c.measure(q, q)
    return c


def count_warm_call(standin, call):
    standin.only_counts, standin.memory_bytes = True, 1 << 33
    call()
    standin.clear_counts()
    call()
    assert standin.launches > 0
    assert standin.unfinished == 0
    return standin.launches, standin.synchronisations, standin.allocations
