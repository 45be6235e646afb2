"""A converted circuit is the one that the builder makes."""

import math

import pytest
import sympy

import cirq
import ketjit as kj
from ketjit.cirq import from_cirq
from routes import ANGLES, build, hash_of

FIXED = {"x": cirq.X, "y": cirq.Y, "z": cirq.Z, "h": cirq.H, "s": cirq.S, "t": cirq.T, "sx": cirq.X**0.5}
FIXED |= {"sdg": cirq.S**-1, "tdg": cirq.T**-1, "sxdg": cirq.X**-0.5, "cx": cirq.CX, "cz": cirq.CZ}
FIXED |= {"cs": cirq.CZ**0.5, "csdg": cirq.CZ**-0.5, "csx": cirq.CX**0.5, "ch": cirq.H.controlled()}
FIXED |= {"swap": cirq.SWAP, "iswap": cirq.ISWAP, "ccx": cirq.CCX, "ccz": cirq.CCZ, "cswap": cirq.CSWAP}
FIXED |= {"c3x": cirq.X.controlled(3), "cy": cirq.ControlledGate(cirq.Y)}
ROTATIONS = {
    "rx": cirq.rx,
    "ry": cirq.ry,
    "rz": cirq.rz,
    "crz": lambda angle: cirq.rz(angle).controlled(),
    "rzz": lambda angle: cirq.ZZPowGate(exponent=angle / math.pi, global_shift=-0.5),
}


def converted(gate):
    return from_cirq(cirq.Circuit(gate.on(*cirq.LineQubit.range(cirq.num_qubits(gate)))))


@pytest.mark.parametrize("name", FIXED)
def test_gates_have_the_builders_structure(name):
    built = build(name, [], cirq.num_qubits(FIXED[name]))
    assert hash_of(converted(FIXED[name])) == hash_of(built)


@pytest.mark.parametrize("name", ROTATIONS)
def test_rotations_have_the_builders_structure(name):
    for angle in ANGLES:
        gate = ROTATIONS[name](angle)
        assert hash_of(converted(gate)) == hash_of(build(name, [angle], cirq.num_qubits(gate)))


def test_symbols_have_the_builders_structure():
    bare, scaled, t = kj.Circuit(1), kj.Circuit(1), sympy.Symbol("t")
    assert hash_of(converted(cirq.rz(t))) == hash_of(bare.rz(bare.parameter("t"), 0))
    assert hash_of(converted(cirq.rx(t * 2))) == hash_of(scaled.rx(scaled.parameter("t") * 2, 0))


def test_a_leading_reset_is_kept():
    reset = converted(cirq.ResetChannel())
    assert kj.compile(kj.Circuit(1).x(0).compose(reset)).probabilities() == pytest.approx([1, 0])
