"""Recipes: what is printed, what is cached, and the rules that no other file covers."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ketjit as kj

EXACT = ["state", "amplitudes", "samples", "expectations", "estimates", "variances"]
DERIVATIVES = ["jacobian", "vjp", "gradient", "jvp", "hvp", "hessian", "metric"]
PASSES = """
    resets hoist relabel lower paulis known defer idle pieces cones weigh
    cancel fuse grow stages sweeps tables rows
"""


def rules(plan):
    return re.findall(r"^ *([a-z_]+)(?: \(\S+\))?(?::|$)", plan.split("\n\n")[0], re.MULTILINE)


def ring(qubits, gamma, beta):
    circuit = kj.Circuit(qubits)
    for q in range(qubits):
        circuit.h(q)
    for q in range(qubits):
        circuit.rzz(gamma, q, (q + 1) % qubits)
    for q in range(qubits):
        circuit.rx(beta, q)
    return circuit, [[(1, f"Z{q} Z{(q + 1) % qubits}") for q in range(qubits)]]


def ansatz(qubits, reset=False):
    circuit = kj.Circuit(qubits)
    w = circuit.parameters("w", 2)
    if reset:
        circuit.reset(0).reset(1)
    circuit.ry(w[0], 0).cz(0, 1)
    if reset:
        circuit.reset(1)
    return circuit.rx(2 * w[1], 1).cx(1, 2).measure(2, 0)


def unitary(rng, size):
    return np.linalg.qr(rng.normal(size=(size, size)) + 1j * rng.normal(size=(size, size)))[0]


def test_each_readout_has_the_rules_that_it_needs():
    small, wide = (kj.compile(ansatz(n), ["Z0 Z2", "X1"], engine="statevector") for n in (3, 40))
    assert rules(small.emit("plan")) == ["pauli_sum", "run"]
    assert rules(small.emit("plan", "state")) == ["run"]
    assert rules(small.emit("plan", "estimates")) == ["pauli_sum", "shot_noise", "run"]
    assert rules(small.emit("plan", "hessian")) == ["unit_vectors", "pauli_sum", "chain_rule", "run"]
    assert rules(small.emit("plan", "vjp", method="spsa")) == ["shifts", "pauli_sum", "run"]
    assert "1 column at 1 site" in small.emit("plan", "jvp", wrt=["w[1]"])
    assert "4 observables" in small.emit("plan", "vjp", probabilities=[0, 1])
    assert rules(wide.emit("plan", "vjp"))[:4] == ["pauli_sum", "chain_rule", "product", "run"]
    assert rules(wide.emit("plan", "probabilities", probabilities=[0]))[:2] == ["tensor_product", "run"]
    deferred = kj.compile(ansatz(40).h(2), ["Z2"], engine="statevector")
    assert rules(deferred.emit("plan")) == ["pauli_sum", "product", "run"]
    dynamic = kj.compile(ansatz(40).h(2), ["Z2"], disable="defer,pieces", engine="statevector")
    assert rules(dynamic.emit("plan")) == ["pauli_sum", "relabel", "branch", "run", "run", "run"]


@pytest.mark.parametrize("readout", EXACT + DERIVATIVES)
def test_any_readout_prints_its_plan_and_its_kernels(readout):
    program = kj.compile(ansatz(3), ["Z0 Z2", "X1"])
    assert re.search(rf"\({readout}\).*statevector.*^stage 0", program.emit("plan", readout), re.S | re.M)
    assert "define void @kernel_0" in program.emit("llvm", readout)


def test_what_cannot_be_emitted_is_named():
    program = kj.compile(ansatz(3), ["Z0"])
    for arguments, message in [
        (("plan", "energy"), "the readout must be state, .* or density-matrix, not 'energy'"),
        (("ir", "state"), "must be plan, llvm, asm or ptx"),
        (("plan", "probabilities"), "needs its qubits"),
    ]:
        with pytest.raises(kj.InputError, match=message):
            program.emit(*arguments)
    with pytest.raises(kj.InputError, match="need a readout"):
        program.emit("plan", wrt=["w"])


def test_an_engine_can_be_named():
    program = kj.compile(ansatz(3), ["Z0"], engine="statevector")
    assert_allclose(program.expectation([0.3, 0.4]), [np.cos(0.3)])
    with pytest.raises(
        kj.InputError, match=r"engine must be auto, statevector, .* or clifford, not 'abacus'"
    ):
        kj.compile(ansatz(3), engine="abacus")


@pytest.mark.parametrize("name", PASSES.split())
def test_every_pass_can_be_left_out_and_dumped(name):
    circuit = ansatz(15).swap(0, 3).h(4).cx(4, 5).rz(0.2, 5).cx(4, 5)
    expected = [np.cos(0.3), 1, np.cos(0.2)]
    program = kj.compile(circuit, ["Z3", "Z0", "X4"], disable=name)
    assert_allclose(program.expectation([0.3, 0.4]), expected, atol=1e-13)
    dump = kj.compile(circuit, ["Z3", "Z0", "X4"], dump_after=name).emit()
    if not dump.startswith("pauli_sum"):
        again = kj.compile(kj.Circuit.from_qasm(dump), ["Z3", "Z0", "X4"])
        assert_allclose(again.expectation([0.3, 0.4]), expected, atol=1e-13)


def test_a_dump_shows_what_its_pass_did():
    circuit = kj.Circuit(3).reset(0).h(0).swap(0, 1).measure(1, 0).h(1).x(2)

    def dump(name):
        return kj.compile(circuit, dump_after=name).emit()

    assert ["reset" in dump(name) for name in ("input", "resets")] == [True, False]
    assert [dump(name).index("x q2") < dump(name).index("measure") for name in ("resets", "hoist")] == [0, 1]
    assert ["swap" in dump(name) for name in ("hoist", "relabel")] == [True, False]
    circuit, cut = ring(16, 0.3, 0.4)
    assert ["light cone" in kj.compile(circuit, cut, dump_after=n).emit() for n in ("pieces", "cones")] == [
        0,
        1,
    ]


def test_new_numbers_reuse_the_recipe():
    def run(gamma, beta):
        before = kj.stats()
        value = kj.compile(*ring(211, gamma, beta)).expectation()
        assert_allclose(value, [211 * np.sin(4 * beta / 2) * np.sin(2 * gamma) / 2])
        return [kj.stats()[name] - before[name] for name in ("programs_built", "programs_reused")]

    run(0.3, 0.4)
    assert run(0.5, 0.7) == [0, 1]


def test_a_recipe_holds_no_weight_and_no_count_of_observables():
    circuit = kj.Circuit(2).ry(0.4, 0).cx(0, 1)
    z, x = np.cos(0.4), np.sin(0.4)
    for observables, expected in [
        (["Z0", "X0 X1"], [z, x]),
        (["2 Z0 - X0 X1"], [2 * z - x]),
        (["3 Z0 + X0 X1 + 1", "Z0", "5"], [3 * z + x + 1, z, 5]),
    ]:
        assert_allclose(kj.compile(circuit, observables).expectation(), expected)


@pytest.mark.parametrize("pattern", ["aaaaaaaa", "abababab", "abcdefgh", "aabbbcca"])
def test_pieces_of_one_shape_keep_their_own_matrices(pattern):
    """Every pattern has the same structure, and so the recipe that the first one built."""
    rng = np.random.default_rng(len(set(pattern)))
    matrices = {letter: unitary(rng, 4) for letter in sorted(set(pattern))}
    circuit = kj.Circuit(24)
    t = circuit.parameters("t", 8)
    for i, letter in enumerate(pattern):
        circuit.ry(t[i], 3 * i).unitary(matrices[letter], [3 * i, 3 * i + 1])
    program = kj.compile(circuit, [f"Z{3 * i}" for i in range(8)] + ["Z0 Z21"])
    assert "8 pieces of 1 shape" in program.emit("plan")

    def pieces(angles):
        return [
            matrices[c] @ [np.cos(a / 2), np.sin(a / 2), 0, 0] for c, a in zip(pattern, angles, strict=True)
        ]

    def values(angles):
        z = [abs(state) ** 2 @ [1, -1, 1, -1] for state in pieces(angles)]
        return np.array([*z, z[0] * z[7]])

    x = rng.normal(size=(3, 8))
    assert_allclose(program.expectation(x), [values(row) for row in x], atol=1e-13)
    shifted = [[(values(row + d) - values(row - d)) / 2 for d in np.eye(8) * np.pi / 2] for row in x]
    assert_allclose(program.jacobian(x), np.transpose(shifted, (0, 2, 1)), atol=1e-13)
    ones = [(1 - values(row)[[1, 2]]) / 2 for row in x]
    assert_allclose(
        program.probabilities(x, [3, 6]), [np.kron([1 - b, b], [1 - a, a]) for a, b in ones], atol=1e-13
    )
    expected = [np.prod([state[i == 1] for i, state in enumerate(map(list, pieces(row)))]) for row in x]
    assert_allclose(program.amplitudes(x, [8])[:, 0], expected, atol=1e-13)
    means = program.sample(x[0], shots=4000, seed=1)[:, ::3].mean(axis=0)
    assert_allclose(means, (1 - values(x[0])[:8]) / 2, atol=0.04)


def test_the_blocks_of_a_dynamic_circuit_get_new_numbers():
    rng = np.random.default_rng(4)
    for a, b in rng.normal(size=(2, 2)):
        u = unitary(rng, 2)
        circuit = kj.Circuit(2).ry(a, 0).measure(0, 0).unitary(u, [0]).ry(b, 1).reset(1).rx(b, 1)
        z = np.cos(a) * (abs(u[0, 0]) ** 2 - abs(u[1, 0]) ** 2)
        assert_allclose(kj.compile(circuit, ["Z0", "Z1"]).expectation(), [z, np.cos(b)], atol=1e-13)


@pytest.mark.parametrize("qubits", [3, 40])
def test_a_reset_of_a_qubit_that_is_zero_costs_nothing(qubits):
    plain, reset = (kj.compile(ansatz(qubits, reset), ["Z0 Z2", "X1"]) for reset in (False, True))
    for readout, kind in itertools.product(EXACT[qubits > 3 :] + DERIVATIVES, ["plan", "asm"]):
        assert reset.emit(kind, readout) == plain.emit(kind, readout)
    assert reset.emit("header") == plain.emit("header")
    assert_allclose(reset.jacobian([0.3, 0.4]), plain.jacobian([0.3, 0.4], "parameter-shift"), atol=1e-13)


def test_a_reset_stays_where_the_initial_state_is_not_known():
    circuit = kj.Circuit(1).reset(0).ry(0.4, 0)
    saved = [kj.Circuit.from_qasm(kj.compile(circuit).emit(kind)) for kind in ("ir", "qasm")]
    for each in (circuit, *saved):
        assert_allclose(kj.compile(each, ["Z0"]).expectation(initial_state=[0, 1]), [np.cos(0.4)])


def test_an_estimate_calls_an_extern_for_each_shot():
    circuit = kj.Circuit.from_qasm("extern coin() -> bool; qubit[2] q; bool b = coin(); if (b) x q;")
    flips = itertools.cycle([True, False, False, False])
    calls = []
    program = kj.compile(circuit, ["Z0", "Z1"], externs={"coin": lambda: calls.append(1) or next(flips)})
    assert_allclose(program.expectation(shots=1000, seed=1), [0.5, 0.5])
    assert len(calls) == 2000


def test_an_estimate_follows_its_shots_and_not_every_branch():
    circuit = kj.Circuit(1)
    for _ in range(200):
        circuit.h(0).measure(0, 0)
    program = kj.compile(circuit.ry(0.1, 0), ["Z0"])
    assert abs(program.expectation(shots=400, seed=1)[0]) < 0.2


def test_the_strings_of_an_estimate_have_independent_shots():
    """Z0 and Z1 always agree, and the idle qubit gives coins of its own."""
    circuit = kj.Circuit(4)
    circuit.ry(circuit.parameter("t"), 0).measure(0, 0).cx(0, 1)
    program = kj.compile(circuit, ["Z0", "Z1", "Z0 Z3", "X3", "Y3", "Z3"])
    values = program.expectation(np.full((3000, 1), 1.0), shots=50, seed=2)
    assert (values[:, 5] == 1).all()
    assert_allclose(values[:, :5].mean(axis=0), [np.cos(1)] * 3 + [0, 0], atol=0.012)
    assert_allclose(50 * np.cov(values[:, :5].T), np.diag([np.sin(1) ** 2] * 3 + [1, 1]), atol=0.1)
    assert_allclose(program.expectation([1.0], shots=10**17, seed=2)[:3], np.cos(1), atol=1e-7)


def test_samples_of_qubits_keep_their_places_among_idle_ones():
    circuit = kj.Circuit(130).h(70).reset(70).x(70).x(129)
    assert kj.compile(circuit).counts(shots=20000) == {f"{1 << 129 | 1 << 70:b}": 20000}
