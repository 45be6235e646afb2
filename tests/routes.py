"""For checking that a circuit has one structure by every route."""

import math

import ketjit as kj

# Multiples of pi/8, and a generic angle.
ANGLES = [k * math.pi / 8 for k in range(-4, 9)] + [0.3]


def build(name, angles, qubits):
    return kj.Circuit(qubits).gate(name, angles, range(qubits))


def hash_of(circuit):
    return kj.compile(circuit).hash
