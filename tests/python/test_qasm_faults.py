"""Kinds of fault that users have reported against other simulators. Each answer has a closed form."""

import numpy as np
import pytest

import ketjit as kj

V2 = 'OPENQASM 2.0; include "qelib1.inc";'
V3 = 'OPENQASM 3.0; include "stdgates.inc";'


def compiled(text, *observables, **options):
    return kj.compile(kj.Circuit.from_qasm(text), observables, **options)


DOUBLING = "".join(f"gate g{k + 1} a, b {{ g{k} a, b; g{k} b, a; }}" for k in range(10))
DISTRIBUTIONS = {
    "the phase of U under a control": (
        V3 + "qubit[2] q; bit c; h q[0]; ctrl @ U(pi, 0, 0) q[0], q[1]; ctrl @ ry(-pi) q[0], q[1];"
        "sdg q[0]; h q[0]; c = measure q[0];",
        {"0": 1},
    ),
    "the phase of cu3": (
        V2 + "qreg q[2]; creg c[1]; h q[0]; cu3(0, pi/2, pi/2) q[0], q[1]; h q[0]; measure q[0] -> c[0];",
        {"0": 1},
    ),
    "the precedence of operators": (
        V2 + "qreg q[3]; rx(pi/9*3^2) q[0]; rx(3*pi-pi-pi) q[1]; rx(-2^2*pi/8+pi*-0.5) q[2];",
        {"111": 1},
    ),
    "gates beyond the first qelib1.inc": (
        V2 + "qreg q[3]; sx q[0]; csx q[2], q[1]; sx q[0]; swap q[0], q[2];"
        "cry(pi) q[2], q[1]; rxx(pi) q[0], q[1];",
        {"101": 1},
    ),
    "square roots of x": (V3 + "qubit[2] q; sx q[0]; pow(0.5) @ x q; inv @ sx q[1];", {"01": 1}),
    "a long run of diagonal gates": (
        V2 + "gate g0 a, b { cp(pi/1024) a, b; }" + DOUBLING + "qreg a[1]; qreg q[15]; creg c[1];"
        "x q; h a; g10 q, a[0]; h a; measure a -> c;",
        {"1": 1},
    ),
    "a measurement collapses": (
        V2 + "qreg q[1]; creg c[2]; h q; measure q[0] -> c[0]; h q; measure q[0] -> c[1];",
        dict.fromkeys(["00", "01", "10", "11"], 0.25),
    ),
    "a reset after a measurement": (
        V2 + "qreg q[1]; creg c[2]; rx(pi/3) q; measure q[0] -> c[1]; reset q; measure q[0] -> c[0];",
        {"00": 0.75, "10": 0.25},
    ),
    "a reset of an entangled qubit": (
        V2 + "qreg q[2]; creg c[2]; rx(pi/3) q[0]; cx q[0], q[1]; reset q[0]; measure q -> c;",
        {"00": 0.75, "10": 0.25},
    ),
    "a condition on a wide register": (
        V2 + f"qreg q[3]; creg w[301]; x q[0]; measure q[0] -> w[300]; if (w == {2**300}) x q[1];"
        "if (w == 0) x q[2]; measure q[1] -> w[0]; measure q[2] -> w[1];",
        {f"{2**300 + 1:b}": 1},
    ),
}


@pytest.mark.parametrize("fault", DISTRIBUTIONS)
def test_distributions(fault):
    text, wanted = DISTRIBUTIONS[fault]
    counts = compiled(text).counts(shots=10000, seed=3)
    assert {key: count / 10000 for key, count in counts.items()} == pytest.approx(wanted, abs=0.025)


def test_sums_in_single_precision():
    program = compiled(V2 + "qreg q[25]; h q; cz q[0], q[24];", precision="single")
    np.testing.assert_allclose(program.probabilities(qubits=[24]), [0.5, 0.5], atol=1e-6)


def test_a_diagonal_gate_between_dense_ones():
    program = compiled(V2 + "qreg q[15]; h q[4]; cx q[4], q[3]; y q[4]; s q[4]; y q[4];")
    np.testing.assert_allclose(
        program.amplitudes(indices=[0, 24]), np.array([1j, 1]) / np.sqrt(2), atol=1e-12
    )


def test_observables_on_idle_qubits():
    program = compiled(V2 + "qreg q[9]; x q[7]; h q[2]; cx q[2], q[5];", "Z0", "Z7 Z8", "Y2 Y5", "3 - Z7")
    np.testing.assert_allclose(program.expectation(), [1, -1, -1, 4], atol=1e-12)


@pytest.mark.parametrize("method", ["adjoint", "parameter-shift"])
def test_gradients_of_controlled_and_shared_angles(method):
    text = V3 + "input float t; qubit[3] q; h q[0]; crx(t) q[0], q[1]; rx(t) q[2]; rx(4 * t) q[2];"
    jacobian = compiled(text, "X0", "Z2").jacobian([0.9], method=method)
    np.testing.assert_allclose(jacobian, [[-np.sin(0.45) / 2], [-5 * np.sin(4.5)]], atol=1e-12)
