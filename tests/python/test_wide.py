"""Circuits that reduce: every readout with the passes on and off, and closed forms far past any memory."""

import itertools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ketjit as kj
import workloads

OFF = "known,idle,pieces,cones"
GATES = kj.gates()
CLIFFORD = [
    "x",
    "h",
    "s",
    "sdg",
    "t",
    "y",
    "z",
    "sx",
    "cx",
    "cz",
    "ccx",
    "swap",
    "cswap",
    "cy",
    "ecr",
    "iswap",
]
ROTATIONS = ["rx", "ry", "rz", "rzz", "rzz", "rxx", "rzx", "cp", "crx", "crz", "u", "gphase"]


def sparse_circuit(rng, qubits=9):
    """Shallow and mostly local, with known states, commuting runs and repeated shapes."""
    circuit = kj.Circuit(qubits)
    w = circuit.parameters("w", 4)
    angles = [*w, w[0] * w[1], np.sin(w[2]) - w[3], 0.4, 0, np.pi / 2, np.pi, 2 * np.pi]
    names = [CLIFFORD * 2 + ROTATIONS, ROTATIONS * 2 + CLIFFORD, list(GATES)][rng.integers(3)]
    for q in np.flatnonzero(rng.random(qubits) < 0.5):
        circuit.gate(rng.choice(["x", "h", "h", "sx"]), [], [q])
    for _ in range(rng.integers(4, 30)):
        name = rng.choice(names)
        count, used = GATES[name]
        controlled = rng.random() < 0.15
        order = (rng.integers(qubits) + rng.permutation(used + controlled)) % qubits
        if used == 2 and rng.random() < 0.25:
            ladder = (order[0] + np.arange(rng.integers(2, 5))) % qubits
            for a, b in itertools.pairwise(ladder):
                circuit.cx(a, b)
            circuit.gate(rng.choice(["rz", "p", "rx"]), [angles[rng.integers(len(angles))]], ladder[-1:])
            for b, a in itertools.pairwise(ladder[::-1]):
                circuit.cx(a, b)
            controlled = False
        elif used == 2 and rng.random() < 0.1:
            circuit.unitary(np.linalg.qr(rng.normal(size=(4, 4)) + 1j)[0], order[:2])
        else:
            circuit.gate(name, [angles[i] for i in rng.integers(len(angles), size=count)], order[:used])
        if controlled:
            circuit.controlled_by(order[used], rng.integers(2))
    return circuit


def random_observables(rng, qubits=9):
    def string(most):
        return " ".join(
            f"{rng.choice(list('XYZZ'))}{q}" for q in rng.permutation(qubits)[: rng.integers(1, most + 1)]
        )

    most = rng.choice([1, 2, 5])
    sums = [[(rng.normal(), string(most)) for _ in range(count)] + [(1, "2")] for count in (1, 6)]
    return [*sums, kj.Projector(rng.integers(2, size=most), rng.permutation(qubits)[:most])]


@pytest.mark.parametrize("seed", range(80))
def test_every_readout_is_the_same_when_reduced(seed):
    rng = np.random.default_rng(seed)
    circuit, observables = sparse_circuit(rng), random_observables(rng)
    switches = [
        "weigh",
        "weigh",
        "weigh",
        "weigh,known",
        "weigh,cones",
        "weigh,pieces",
        "weigh,idle,cones",
        "weigh,paulis,relabel",
    ]
    reduced = kj.compile(circuit, observables, disable=switches[seed % 8])
    whole = kj.compile(circuit, observables, disable=OFF, backend="reference")
    x, cotangent, tangent = rng.normal(size=(3, 4)), rng.normal(size=(3, 3)), rng.normal(size=(3, 4))
    marginal, indices = rng.permutation(9)[: rng.integers(6)], range(512)
    for read in [
        lambda p: p.expectation(x),
        lambda p: p.variance(x),
        lambda p: p.amplitudes(x, indices),
        lambda p: p.probabilities(x, marginal),
        lambda p: p.jacobian(x),
        lambda p: p.jacobian(x[0], wrt=["w[2]", "w[0]"]),
        lambda p: p.jacobian(x[0], "parameter-shift", ["w[1]"]),
        lambda p: p.jacobian(x[0], probabilities=marginal[:3]),
        lambda p: np.hstack(p.vjp(x, cotangent)),
        lambda p: np.hstack(p.jvp(x, tangent)),
        lambda p: p.hvp(x, cotangent, tangent),
        lambda p: p.hessian(x[0]),
        lambda p: p.metric(x),
        lambda p: p.expectation(x, initial_state=np.full(512, 512**-0.5)),
    ]:
        assert_allclose(read(reduced), read(whole), rtol=0, atol=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_samples_follow_the_whole_distribution(seed):
    rng, shots = np.random.default_rng(seed), 4000
    circuit, x = sparse_circuit(rng), rng.normal(size=(2, 4))
    qubits = rng.permutation(9)[: 5 if seed % 2 else 9]
    expected = kj.compile(circuit, disable=OFF).probabilities(x, qubits)
    for position, qubit in enumerate(qubits):
        circuit.measure(qubit, 9 * position)
    program = kj.compile(circuit.measure(qubits[0], 1), disable="weigh")
    samples = program.sample(x, shots, seed=1)
    assert_array_equal(samples, program.sample(x, shots, seed=1))
    assert_array_equal(samples[..., 0], samples[..., 1])
    assert not samples[..., 2:9].any()
    for row, probabilities in zip(samples, expected, strict=True):
        counts = np.bincount(row[:, ::9] @ (1 << np.arange(len(qubits))), minlength=len(probabilities))
        slack = np.where(probabilities > 1e-20, 5 * np.sqrt(shots * probabilities) + 3, 1e-6)
        assert (abs(counts - shots * probabilities) <= slack).all()


def test_pieces_of_one_shape_and_rows_draw_apart():
    circuit = kj.Circuit(200)
    for q in range(0, 200, 2):
        circuit.h(q).cx(q, q + 1)
    samples = kj.compile(circuit).sample(np.empty((2, 0)), 500, seed=3)
    assert_array_equal(samples[..., ::2], samples[..., 1::2])
    correlations = np.corrcoef(np.hstack(samples[..., ::2]).T) - np.eye(200)
    assert abs(correlations).max() < 6 / np.sqrt(500)


@pytest.mark.parametrize("shots", [50, 4300])
def test_a_row_has_the_same_shots_in_any_batch(shots):
    """The samples are so long that the larger count takes two rounds."""
    circuit = kj.Circuit(22)
    angle = circuit.parameter("t")
    circuit.ry(angle, 3).ry(angle, 7).h(20).measure(3, 0).measure(7, 1).measure(20, 64_000)
    program = kj.compile(circuit, engine="statevector")
    assert "tensor_product" in program.emit("plan")
    together = program.counts([[1.0], [np.pi], [0]], shots, seed=1)
    assert together[0] == program.counts([1.0], shots, seed=1)
    assert [{key[-2:] for key in row} for row in together] == [{"00", "01", "10", "11"}, {"11"}, {"00"}]


def test_shots_past_one_round_are_fresh():
    samples = kj.compile(kj.Circuit(22).h(3).h(20).measure(3, 0).measure(20, 64_000)).counts(
        shots=8380, seed=1
    )
    assert sum(samples.values()) == 8380
    assert len(samples) == 4
    assert any(count % 2 for count in samples.values())  # Two equal rounds would double each.


def test_arithmetic_on_known_bits_is_classical():
    """A ripple-carry adder of 100-bit numbers, with each Toffoli written in h, t and cx."""
    a, b, circuit = 3**63, 7**35, kj.Circuit(202)

    def toffoli(x, y, z):
        circuit.h(z).cx(y, z).tdg(z).cx(x, z).t(z).cx(y, z).tdg(z).cx(x, z).t(y).t(z).h(z)
        circuit.cx(x, y).t(x).tdg(y).cx(x, y)

    for i in range(100):
        for qubit, number in [(2 * i + 1, b), (2 * i + 2, a)]:
            circuit.gate("x" if number >> i & 1 else "id", [], [qubit])
    for c in range(0, 200, 2):
        circuit.cx(c + 2, c + 1).cx(c + 2, c)
        toffoli(c, c + 1, c + 2)
    circuit.cx(200, 201)
    for c in range(198, -1, -2):
        toffoli(c, c + 1, c + 2)
        circuit.cx(c + 2, c).cx(c, c + 1)
    for bit, qubit in enumerate(range(1, 202, 2)):
        circuit.measure(qubit, bit)
    assert kj.compile(circuit).counts(shots=10) == {f"{a + b:0101b}": 10}


def qaoa_ring(qubits, ladders):
    circuit = kj.Circuit(qubits)
    gamma, beta = circuit.parameter("gamma"), circuit.parameter("beta")
    edges = np.random.default_rng(0).permutation([(q, (q + 1) % qubits) for q in range(qubits)])
    for q in range(qubits):
        circuit.h(q)
    for a, b in edges:
        _ = circuit.cx(a, b).rz(gamma, b).cx(a, b) if ladders else circuit.rzz(gamma, a, b)
    for q in range(qubits):
        circuit.rx(beta, q)
    return kj.compile(circuit, [[(1, f"Z{a} Z{b}") for a, b in edges]])


@pytest.mark.parametrize("qubits", [22, 600])
@pytest.mark.parametrize("ladders", [False, True])
def test_qaoa_on_a_ring_has_its_closed_form(qubits, ladders):
    """Each edge has sin(2 gamma) sin(2 beta) / 2."""
    program, (gamma, beta) = qaoa_ring(qubits, ladders), (0.4, 0.9)
    s, t, c, d = np.sin(2 * gamma), np.sin(2 * beta), np.cos(2 * gamma), np.cos(2 * beta)
    values, gradient = program.vjp([gamma, beta], [1 / qubits])
    assert_allclose([*values / qubits, *gradient], [s * t / 2, c * t, s * d], atol=1e-12)
    assert_allclose(
        program.hessian([gamma, beta])[0] / qubits, [[-2 * s * t, 2 * c * d], [2 * c * d, -2 * s * t]]
    )
    assert_allclose(
        program.probabilities([gamma, beta], [5, 6]), (1 + s * t / 2 * np.array([1, -1, -1, 1])) / 4
    )
    assert f"{qubits} qubits in {qubits} pieces of 1 shape; the widest has 4" in program.emit("plan")


def test_idle_qubits_keep_their_numbers():
    program = kj.compile(kj.Circuit(5000).h(40).cx(40, 7).x(3).p(0.5, 3), ["Z4999 + X7 X40", "Z3"])
    assert_allclose(program.expectation(), [2, -1])
    assert_allclose(program.variance(), [0, 0], atol=1e-12)
    assert_allclose(program.amplitudes(indices=[8, 2**40 + 136, 0]), np.exp(0.5j) * np.sqrt([0.5, 0.5, 0]))
    assert {key[::-1].replace("0", " ").strip().count("1") for key in program.counts(shots=50, seed=1)} == {
        1,
        3,
    }


def test_what_does_not_reduce_is_refused_with_its_width():
    circuit = kj.Circuit(300)
    circuit.ry(circuit.parameter("t"), 0)
    for q in range(119):
        circuit.cx(q, q + 1)
    assert_allclose(kj.compile(circuit, ["Z119"]).expectation([0.5]), np.cos(0.5))  # Its flips are Clifford.
    program = kj.compile(circuit, ["Z119"], engine="statevector")
    for read in [program.expectation, program.sample, program.jacobian, lambda x: program.amplitudes(x, [0])]:
        with pytest.raises(kj.TooLargeError, match="largest piece still has 120 of its 300 qubits"):
            read([0.5])
    assert re.search(r"the widest has 120\n", program.emit("plan"))
    assert_allclose(program.probabilities([0.5], [2, 200]), [np.cos(0.25) ** 2, np.sin(0.25) ** 2, 0, 0])


def test_values_of_parameters_are_not_structure():
    circuit = kj.Circuit(60)
    t = circuit.parameter("t")
    for q in range(0, 60, 2):
        circuit.rx(t, q).cx(q, q + 1)
    program = kj.compile(circuit, [" ".join(f"Z{q}" for q in range(1, 60, 2))])
    angles = np.array([[0], [0.2], [np.pi / 2], [np.pi]])
    assert_allclose(program.expectation(angles), np.cos(angles) ** 30, atol=1e-12)
    assert_allclose(program.jacobian(angles)[:, 0], -30 * np.cos(angles) ** 29 * np.sin(angles), atol=1e-12)


@pytest.mark.parametrize("dynamic", [False, True])
def test_resets_at_the_start_and_idle_qubits_do_not_widen_a_dynamic_circuit(dynamic):
    circuit = kj.Circuit(127)
    t = circuit.parameter("t")
    for q in range(127):
        circuit.reset(q)
    circuit.ry(t, 40).cx(40, 100).measure(40, 2)
    if dynamic:
        circuit.reset(40)
    circuit.x(5).measure(100, 0).measure(5, 1)
    program = kj.compile(circuit, ["Z100 Z7", "Z100 X7", "Z5 + 3 Z126", kj.Projector([0, 1], [9, 100])])
    x, low, high = [[1.0], [2.0]], np.cos([0.5, 1]) ** 2, np.sin([0.5, 1]) ** 2
    assert_allclose(program.expectation(x).T, [low - high, [0, 0], [2, 2], high], atol=1e-12)
    assert_allclose(program.probabilities(x, [8, 100, 9]).T[:4], [low, [0, 0], high, [0, 0]], atol=1e-12)
    assert not program.probabilities(x, [8, 100, 9])[:, 4:].any()
    assert set(program.counts([1.0], seed=1)) == {"010", "111"}
    for method in ["adjoint", "parameter-shift", "finite-diff"]:
        assert_allclose(program.jacobian(x, method)[:, 0], -np.sin(x), atol=1e-8)


def test_amplitudes_of_a_dynamic_circuit_with_idle_qubits():
    text = "qubit[70] q; bit c; bit d; x q[3]; if (!d) { h q[40]; } c = measure q[3];"
    program = kj.compile(kj.Circuit.from_qasm('OPENQASM 3; include "stdgates.inc";' + text))
    assert_allclose(program.amplitudes(indices=[8, 9, 2**40 + 8, 0]), np.sqrt([0.5, 0, 0.5, 0]), atol=1e-12)


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-10), ("single", 1e-3)])
def test_two_layers_on_a_cubic_graph_match_the_whole_state(precision, tolerance):
    edges, circuit = [term.qubits for term in workloads.make("qaoa-20").observable], kj.Circuit(20)
    for q in range(20):
        circuit.h(q)
    for gamma, beta in circuit.parameters("angles", (2, 2)):
        for k, (a, b) in enumerate(edges):
            circuit.rzz(gamma * (1 + k / 30), a, b)
        for q in range(20):
            circuit.rx(beta, q)
    cut, x = [[(1, f"Z{a} Z{b}") for a, b in edges]], [0.3, 0.7, 0.5, 0.2]
    reduced, whole = kj.compile(circuit, cut, precision=precision), kj.compile(circuit, cut, disable=OFF)
    assert "light cone on" in reduced.emit("plan")
    assert "piece" not in whole.emit("plan")
    assert_allclose(np.hstack(reduced.vjp(x, [1])), np.hstack(whole.vjp(x, [1])), rtol=0, atol=tolerance)


def test_a_circuit_that_does_not_reduce_is_planned_as_it_was():
    circuit = kj.Circuit.from_qasm(workloads.to_qasm2(workloads.make("rcs-16")))
    observables = [f"Z{q}" for q in range(16)]
    assert kj.compile(circuit, observables).emit("plan") == kj.compile(
        circuit, observables, disable=OFF
    ).emit("plan")


def test_the_classifier_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/wide_classifier.py"))
    assert "68 qubits in 4 pieces of 1 shape; the widest has 17" in example["classifier"]().emit("plan")
    assert example["train"](steps=5) > 0.9


def test_cones_that_pass_one_busy_qubit():
    count, turn, coupling = 3000, 0.3, 0.7
    star = kj.Circuit(count)
    for q in range(count):
        star.ry(turn, q)
    for q in range(1, count):
        star.rzz(coupling, 0, q)
    values = kj.compile(star, [f"Y{q} Z0" for q in range(1, count)]).expectation()
    np.testing.assert_allclose(values, np.sin(turn) * np.sin(coupling), atol=1e-12)
