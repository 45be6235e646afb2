"""One circuit has one structure, by whichever route it came."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ketjit as kj
from routes import ANGLES, build, hash_of


def qasm(text, qubits=1):
    return kj.Circuit.from_qasm(f'OPENQASM 3; include "stdgates.inc"; qubit[{qubits}] q; {text}')


def saved(text, qubits=1):
    return kj.Circuit.from_qasm(f"ketjit-ir 1\nqubits {qubits}\n{text}")


def hashes(circuits):
    """Of the circuits, their pickles, and the pickles of their programs."""
    found = set()
    for circuit in circuits:
        program = kj.compile(circuit)
        found |= {program.hash, hash_of(pickle.loads(pickle.dumps(circuit)))}
        found.add(pickle.loads(pickle.dumps(program)).hash)
    return found


@pytest.mark.parametrize("k", range(-17, 18))
def test_an_angle_however_it_is_spelt(k):
    angle = k * math.pi / 8
    circuits = [
        build("rx", [angle], 1),
        build("rx", [-angle], 1).inverse(),
        *(qasm(f"rx({text}) q;") for text in (repr(angle), f"{k} * pi / 8", f"pi / 4 * {k / 2}")),
        qasm(f"inv @ rx({-angle!r}) q;"),
        *(
            saved(f"rx({text}) q0")
            for text in (repr(angle), f"{k / 8}pi", f"{k} * pi / 8", f"halve({k / 4}pi)")
        ),
    ]
    assert len(hashes(circuits)) == 1
    assert (hash_of(circuits[0]) == hash_of(build("rx", [0.3], 1))) == (k % 4 != 0)
    for circuit in circuits:
        assert_allclose(
            kj.compile(circuit).state(), [math.cos(angle / 2), -1j * math.sin(angle / 2)], atol=1e-15
        )


@pytest.mark.parametrize("angle", ANGLES)
def test_a_constant_in_an_expression(angle):
    built = kj.Circuit(1)
    built.ry((angle + built.parameter("t")) * 3, 0)
    circuits = [built, qasm(f"input float t; ry(3 * (t + {angle!r})) q;")]
    circuits += [saved(f"parameter t\nry((t + {angle!r}) * (1 + 2)) q0")]
    assert len(hashes(circuits)) == 1
    for circuit in circuits:
        assert_allclose(
            kj.compile(circuit, ["Z0"]).expectation([0.2]), [math.cos(3 * (0.2 + angle))], atol=1e-14
        )


def test_a_shared_constant_is_folded():
    shared = saved("parameter t\nparameter u\n%0 = 1 + 2\nry(t * %0) q0\nry(u * %0) q0")
    assert hash_of(shared) == hash_of(saved("parameter t\nparameter u\nry(3 * t) q0\nry(3 * u) q0"))
    assert_allclose(kj.compile(shared, ["Z0"]).expectation({"t": 0.1, "u": 0.3}), [math.cos(1.2)])


def test_controls_however_they_are_given():
    plain = [kj.Circuit(3).ccx(0, 1, 2), kj.Circuit(3).x(2).controlled_by([0, 1])]
    plain += [kj.Circuit(3).cx(1, 2).controlled_by(0), qasm("ctrl(2) @ x q[0], q[1], q[2];", 3)]
    plain += [saved("x q2 q0=1 q1=1", 3), saved("cx q1 q0=1 q2", 3)]
    negative = [kj.Circuit(3).x(2).controlled_by([0, 1], [0, 1]), saved("cx q1 q2 q0=0", 3)]
    negative += [qasm("negctrl @ cx q[0], q[1], q[2];", 3)]
    rotated = [
        kj.Circuit(3).pauli_rotation(0.3, "X0 Z2").controlled_by(1),
        saved("rotation(0.3) Z2 X0 q1=1", 3),
    ]
    matrix = [
        kj.Circuit(3).unitary([[0, 1], [1, 0]], 0).controlled_by(1),
        saved("matrix q0 q1=1 [0,1,1,0]", 3),
    ]
    found = [hashes(group) for group in (plain, negative, rotated, matrix)]
    assert [len(group) for group in found] == [1] * 4
    assert len(set.union(*found)) == 4


@pytest.mark.parametrize("values", [(1,), (0,), (1, 1), (1, 0)])
def test_a_renamed_gate_is_the_same_gate(values):
    def matrix_of(circuit):
        return kj.compile(circuit, backend="reference").state(initial_state=np.eye(1 << circuit.num_qubits))

    for name, (count, qubits) in kj.gates().items():
        angles, size = [0.3, 0.7, 1.1, 1.9][:count], 1 << qubits
        alone = matrix_of(kj.Circuit(qubits or 1).gate(name, angles, range(qubits)))[:size, :size]
        whole = kj.Circuit(qubits + len(values)).gate(name, angles, range(qubits))
        whole.controlled_by(range(qubits, whole.num_qubits), values)
        expected = np.eye(1 << whole.num_qubits, dtype=complex)
        first = size * sum(value << place for place, value in enumerate(values))
        expected[first : first + size, first : first + size] = alone
        assert_allclose(matrix_of(whole), expected, atol=1e-15, err_msg=name)


def test_saved_ir_keeps_its_numbers():
    text = "rx(0.125pi) q0\nry(1.5707963267948968) q0\nrz(-0.0) q0\nphase(0.25pi) q0=1\n"
    assert saved(text).to_ir().endswith(text)
    assert f"rx({math.pi / 8!r}) q0" in kj.compile(saved(text)).circuit().to_ir()
    assert "phase(0.25pi)" in kj.compile(saved(text)).circuit().to_ir()
