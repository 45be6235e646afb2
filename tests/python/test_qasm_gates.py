"""What OpenQASM's gates, modifiers and dialects mean, against matrices written out here."""

import numpy as np
import pytest

import ketjit as kj

V2 = 'OPENQASM 2.0; include "qelib1.inc";'
V3 = 'OPENQASM 3.0; include "stdgates.inc";'
ONE, X, Y, Z = np.eye(2), np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
H = (X + Z) / np.sqrt(2)


def matrix_of(circuit, x=None):
    program = kj.compile(circuit, backend="reference")
    return program.state(x, initial_state=np.eye(2**circuit.num_qubits, dtype=complex)).T


def matrix(text, qubits=1, x=None, header=V3):
    return matrix_of(kj.Circuit.from_qasm(f"{header} qreg q[{qubits}]; {text}"), x)


def close(got, wanted):
    np.testing.assert_allclose(got, wanted, atol=1e-10)


def rotation(pauli, angle):
    return np.cos(angle / 2) * np.eye(len(pauli)) - 1j * np.sin(angle / 2) * pauli


def u3(theta, phi, lam):
    return np.exp(0.5j * (phi + lam)) * rotation(Z, phi) @ rotation(Y, theta) @ rotation(Z, lam)


def controlled(unitary, value=1):
    """The control is the highest qubit."""
    return np.kron(np.diag([1 - value, value]), unitary) + np.kron(
        np.diag([value, 1 - value]), np.eye(len(unitary))
    )


def power(unitary, exponent):
    values, vectors = np.linalg.eig(unitary)
    phases = np.where(np.abs(values + 1) < 1e-9, np.pi, np.angle(values))
    return vectors @ np.diag(np.exp(1j * exponent * phases)) @ np.linalg.inv(vectors)


def call(name):
    angles, qubits = kj.gates()[name]
    values = ", ".join(map(str, [4.1, -0.7, 2.3, 0.4][:angles]))
    return f"{name}({values}) " + ", ".join(f"q[{i}]" for i in range(qubits)), max(qubits, 1)


def test_phases_follow_the_version():
    plain = u3(0.3, 0.5, 0.9)
    for name in ("U", "u", "u3"):
        close(matrix(f"{name}(0.3, 0.5, 0.9) q;", header=V2), plain)
    close(matrix("U(0.3, 0.5, 0.9) q;"), np.exp(0.15j) * plain)
    close(matrix("u3(0.3, 0.5, 0.9) q;"), np.exp(-0.7j) * plain)
    close(matrix("u2(0.5, 0.9) q;"), np.exp(-0.7j) * u3(np.pi / 2, 0.5, 0.9))
    close(matrix("cu3(0.3, 0.5, 0.9) q[1], q[0];", 2, header=V2), controlled(plain))
    close(matrix("ctrl @ rz(2 * pi) q[1], q[0];", 2), controlled(-ONE))
    close(matrix("gate CX a, b { ctrl @ U(pi, 0, pi) a, b; } CX q[1], q[0];", 2), controlled(X))
    close(matrix("ctrl @ gphase(0.4) q; gphase(0.1);"), np.exp(0.1j) * np.diag([1, np.exp(0.4j)]))


@pytest.mark.parametrize("name", kj.gates())
def test_modifiers_of_every_gate(name):
    text, qubits = call(name)
    plain = matrix(f"{text};", qubits)
    close(matrix(f"inv @ {text};", qubits), plain.conj().T)
    for exponent in (0, 3, -2, 0.5, -1.3, 5001):
        close(matrix(f"pow({exponent}) @ {text};", qubits), power(plain, exponent))
    close(matrix(f"input float k; pow(k) @ {text};", qubits, [0.3]), power(plain, 0.3))
    close(matrix(f"pow(0.5) @ inv @ {text};", qubits), power(plain.conj().T, 0.5))
    if name != "gphase":
        gate, operands = text.split(") ")
        negated = matrix(f"inv @ negctrl @ pow(0.5) @ {gate}) q[{qubits}], {operands};", qubits + 1)
        close(negated, controlled(power(plain, 0.5).conj().T, 0))


def test_modifiers_of_a_defined_gate():
    define = "gate g(t) a, b, c { h a; ctrl @ U(t, 1, 2) a, b; inv @ iswap b, c; gphase(0.3); cx c, a; }"
    plain = matrix(define + "g(0.7) q[0], q[1], q[2];", 3)
    close(matrix(define + "pow(0.37) @ g(0.7) q[0], q[1], q[2];", 3), power(plain, 0.37))
    close(matrix(define + "ctrl @ inv @ g(0.7) q[3], q[0], q[1], q[2];", 4), controlled(plain.conj().T))
    close(matrix(define + "input float t; pow(-2) @ g(t) q[0], q[1], q[2];", 3, [0.7]), power(plain, -2))
    shift = "gate up a, b, c { ccx a, b, c; cx a, b; x a; } pow(0.5) @ up q[0], q[1], q[2];"
    close(matrix(shift, 3), power(np.roll(np.eye(8), 1, axis=0), 0.5))


@pytest.mark.parametrize("angle", [0.4, 4, -7, 11])
def test_powers_of_an_input_take_the_principal_branch(angle):
    close(matrix("input float t; pow(0.5) @ rx(t) q;", x=[angle]), power(rotation(X, angle), 0.5))
    close(
        matrix("input float t; pow(0.5) @ p(t) q;", x=[angle]), power(np.diag([1, np.exp(1j * angle)]), 0.5)
    )
    close(matrix("pow(0.5) @ rz(2 * pi) q;"), 1j * ONE)


def test_quantinuum():
    header = 'OPENQASM 2.0; include "hqslib1.inc";'
    xx, yy, zz = np.kron(X, X), np.kron(Y, Y), np.kron(Z, Z)
    close(matrix("ZZ q[0], q[1]; sleep(3) q;", 2, header=header), rotation(zz, np.pi / 2))
    close(matrix("U1q(0.3, 0.8) q;", header=header), rotation(np.cos(0.8) * X + np.sin(0.8) * Y, 0.3))
    wanted = rotation(xx, 1) @ rotation(yy, 2) @ rotation(zz, 3)
    close(matrix("Rxxyyzz(1, 2, 3) q[0], q[1];", 2, header=header), wanted)
    close(matrix("opaque RZZ(t) a, b; RZZ(1) q[0], q[1];", 2, header="OPENQASM 2.0;"), rotation(zz, 1))


def axis(angle):
    return np.cos(angle) * X + np.sin(angle) * Y


PHASE, COS, SIN = np.exp(0.6j), np.cos(0.3), 1j * np.sin(0.3)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("cnot q[1], q[0];", controlled(X)),
        ("cv q[1], q[0];", controlled(power(X, 0.5))),
        ("si q[0]; vi q[1]; i q;", np.kron(power(X, -0.5), power(Z, -0.5))),
        ("cphaseshift00(0.6) q[1], q[0];", np.diag([PHASE, 1, 1, 1])),
        ("cphaseshift01(0.6) q[1], q[0];", np.diag([1, PHASE, 1, 1])),
        ("cphaseshift10(0.6) q[1], q[0];", np.diag([1, 1, PHASE, 1])),
        ("pswap(0.6) q[1], q[0];", [[1, 0, 0, 0], [0, 0, PHASE, 0], [0, PHASE, 0, 0], [0, 0, 0, 1]]),
        ("xy(0.6) q[1], q[0];", [[1, 0, 0, 0], [0, COS, SIN, 0], [0, SIN, COS, 0], [0, 0, 0, 1]]),
        ("gpi(0.6) q[1]; gpi2(0.2) q[0];", np.kron(axis(0.6), rotation(axis(0.2), np.pi / 2))),
        ("ms(0.6, 0.2, 0.9) q[1], q[0];", rotation(np.kron(axis(0.6), axis(0.2)), 0.9)),
        ("\n#pragma braket unitary([[0, -1.0im], [1.0im, 0]]) q[1]\nx q[0];", np.kron(Y, X)),
        ("\n#pragma braket unitary([[1,0,0,0], [0,1,0,0], [0,0,0,1], [0,0,1,0]]) q[1], q[0]", controlled(X)),
    ],
)
def test_braket(text, wanted):
    close(matrix(text, 2, header="OPENQASM 3;"), wanted)


@pytest.mark.parametrize(
    ("text", "flipped"),
    [
        ("x q;", [0, 1, 2, 3, 4, 5]),
        ("x q[1:3];", [1, 2, 3]),
        ("x q[0:2:5];", [0, 2, 4]),
        ("x q[-1]; x q[:1]; x q[{4, 2}];", [0, 1, 2, 4, 5]),
        ("let a = q[5:-1:3] ++ q[{0, 1}]; let b = a[1:3]; x b[0]; x b[2];", [0, 4]),
        ("x q[0]; cx q[0], q[3:4]; cx q[3:4], q[1:2];", [0, 1, 2, 3, 4]),
        ("for int i in [5:-2:0] x q[i];", [1, 3, 5]),
        ("for i in {0, 4} { x q[i]; }", [0, 4]),
        ('bit[6] s = "000110"; for uint i in [0:5] if (s[i]) x q[i];', [1, 2]),
        ("array[int, 2, 2] a = {{0, 1}, {2, 5}}; for int i in a[:, 1] x q[i];", [1, 5]),
        ("def f(qubit[2] r, int k) { x r[k]; } f(q[2:3], 1);", [3]),
        ("def down(int k, qubit[6] r) { if (k < 3) return; x r[k]; down(k - 1, r); } down(5, q);", [3, 4, 5]),
        ("int k = 0; while (true) { k += 2; if (k == 2) continue; if (k > 4) break; x q[k]; }", [4]),
        ("switch (2 + 1) { case 1, 2 { x q[0]; } case 3 { x q[3]; } default { x q[5]; } }", [3]),
        ("stretch s; duration d = 2 * 10ns + s; box[d] { delay[d] q; x[4dt] q[1]; } barrier; nop q;", [1]),
        ("@note anything ' at all\nx q[2];\npragma more of it\nend; x q;", [2]),
        ("gate x a { } x q; gate θ a { y a; } θ q[1];", [1]),
    ],
)
def test_programs_that_are_known_when_read(text, flipped):
    circuit = kj.Circuit.from_qasm(f"{V3} qubit[6] q; {text}")
    assert "variables" not in circuit.__reduce__()[1][0]
    close(kj.compile(circuit).probabilities()[sum(1 << qubit for qubit in flipped)], 1)


def test_inputs():
    circuit = kj.Circuit.from_qasm(
        f"{V3} input angle θ; input array[float[64], 2, 3] w; qubit q; float s = 0;"
        "for float v in w[1] s += v; rx(-θ + s * w[0, -1]) q;"
    )
    assert circuit.parameter_shapes == {"θ": (), "w": (2, 3)}
    close(matrix_of(circuit, [9, 1, 2, 3, 4, 5, 6]), rotation(X, 36))
    close(matrix("input float t; rx(t ^ 2 / 2) q;", x=[3], header=V2), rotation(X, 4.5))


def test_physical_qubits_and_inferred_versions():
    assert kj.Circuit.from_qasm("h $2; cnot $2, $8;").num_qubits == 9
    close(matrix("rx(1/2) q;", header='include "qelib1.inc";'), rotation(X, 0.5))
    close(matrix("U(1/2, 0, 0) q;", header=""), rotation(Y, 0.5))
    with pytest.warns(UserWarning, match=r"<string>:1:\d+: warning: dividing two integers"):
        close(matrix("rx(pi * (1/2)) q;", header='include "stdgates.inc";'), ONE)


def test_version_3_words_are_names_in_version_2():
    text = "qreg input[1]; creg bit[1]; gate box(angle) in { rx(-angle^2) in; } opaque delay_7(t) a;"
    circuit = kj.Circuit.from_qasm(
        f"{V2} {text} box(2) input; delay_7(1) input; if (bit == 0) barrier input;"
    )
    close(matrix_of(circuit), rotation(X, -4))


@pytest.mark.parametrize("passes", [{}, {"dump_after": "input"}])
def test_written_qasm_has_the_same_matrix(passes):
    random = np.random.default_rng(5)
    circuit = kj.Circuit(5)
    t, w = circuit.parameter("q"), circuit.parameters("not a name; x q;", (2, 2))
    deep = t
    for _ in range(40):
        deep = (deep * deep - w[1, 0]).sin()
    for name, (angles, qubits) in kj.gates().items():
        circuit.gate(name, [-t / 3, 0.7, deep, np.pi / 2][:angles], random.permutation(5)[:qubits])
    for qubits in (1, 2, 3):
        unitary = np.linalg.qr(random.normal(size=(2**qubits, 2**qubits, 2)) @ [1, 1j])[0]
        circuit.unitary(unitary, random.permutation(4)[:qubits]).controlled_by([4], [qubits % 2])
    circuit.pauli_rotation(2**-t, "X0 Y2 Z3").controlled_by([1])
    text = kj.compile(circuit, **passes).emit("qasm")
    again = kj.Circuit.from_qasm(text)
    assert list(again.parameter_shapes.values()) == [(), (2, 2)]
    assert "q" in again.parameter_shapes
    x = random.normal(size=5)
    close(matrix_of(again, x), matrix_of(circuit, x))


def fsim(swing, phase):
    cosine, sine = np.cos(swing), -1j * np.sin(swing)
    return [[1, 0, 0, 0], [0, cosine, sine, 0], [0, sine, cosine, 0], [0, 0, 0, np.exp(-1j * phase)]]


def phases(*angles):
    return np.diag(np.exp(1j * np.array(angles)))


def flip_power(exponent):
    return (1 + np.exp(1j * np.pi * exponent) * np.array([[1, -1], [-1, 1]])) / 2


NEAR, FAR = np.cos(np.pi / 8), np.sin(np.pi / 8)
BQSKIT = {
    "st": phases(0, np.pi / 8),
    "ct": phases(0, 0, 0, np.pi / 4),
    "b": np.diag([NEAR, FAR, FAR, NEAR]) + 1j * np.diag([FAR, NEAR, NEAR, FAR])[::-1],
    "sqisw": fsim(-np.pi / 4, 0),
    "fsim(0.3, 0.7)": fsim(0.3, 0.7),
    "syc": fsim(np.pi / 2, np.pi / 6),
    "diag(0.3, 0.7, 1.2)": phases(0, 0.3, 0.7, 1.2),
    "iccx": np.diag([1] * 6 + [1j] * 2)[[0, 1, 2, 3, 4, 5, 7, 6]],
    "ccp(0.3)": phases(*[0] * 7, 0.3),
    "pxz(0.3, 0.7, 1.1)": phases(0, 1.8 * np.pi) @ flip_power(0.3) @ phases(0, -1.1 * np.pi),
}


@pytest.mark.parametrize(("gate", "matrix"), BQSKIT.items())
def test_the_gates_that_bqskit_writes(gate, matrix):
    """Its first operand is the highest bit."""
    count = len(matrix).bit_length() - 1
    operands = ", ".join(f"q[{q}]" for q in reversed(range(count)))
    text = f'OPENQASM 2.0; include "qelib1.inc"; qreg q[{count}]; {gate} {operands};'
    np.testing.assert_allclose(kj.compile(kj.Circuit.from_qasm(text)).unitary(), matrix, atol=1e-12)
