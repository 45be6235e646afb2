"""The engine `clifford`, against closed forms and the other engines. properties.py has random circuits."""

import math
import pickle

import numpy as np
import pytest

import ketjit as kj
from noisy_programs import CLIFFORDS
from properties import close, drawn


def ghz(width):
    c = kj.Circuit(width).h(0)
    for q in range(width - 1):
        c.cx(q, q + 1)
    return c


def scramble(c, random, count):
    for name in random.choice(CLIFFORDS, count):
        c.gate(name, [], random.permutation(c.num_qubits)[: kj.gates()[name][1]].tolist())
    return c


def test_a_wide_ghz_state():
    c = ghz(1000)
    t, p = c.parameter("t"), c.parameter("p")
    parity = " ".join(f"X{q}" for q in range(1000))
    pure = kj.compile(c.rz(t, 7).rz(2 * t, 500), [parity, "Z0 Z999", "Z3"])
    assert "clifford" in pure.emit("plan")
    close(pure.expectation([0.2, 0]), [math.cos(0.6), 1, 0], {})
    close(pure.jacobian([0.2, 0])[:, 0], [-3 * math.sin(0.6), 0, 0], {})
    close(pure.probabilities([0.2, 0], [0, 999]), [0.5, 0, 0, 0.5], {})
    close(pure.density_matrix([0.2, 0], [0, 999]), np.diag([0.5, 0, 0, 0.5]), {})
    assert set(pure.counts([0.2, 0], 100)) == {"0" * 1000, "1" * 1000}
    for q in range(1000):
        c.depolarize(p, q)
    noisy, kept = kj.compile(c, [parity]), 1 - 4e-4 / 3
    close(noisy.expectation([0.2, 1e-4]), [math.cos(0.6) * kept**1000], {})
    slopes = [-3 * math.sin(0.6) * kept**1000, -4000 / 3 * math.cos(0.6) * kept**999]
    close(noisy.jacobian([0.2, 1e-4]), [slopes], {})


@pytest.mark.parametrize("seed", range(8))
def test_means_and_derivatives_agree_with_the_state_vector(seed):
    """The scrambling is undone, so that the strings have means."""
    random, c = np.random.default_rng(seed), kj.Circuit(15)
    t, outer = c.parameters("t", 6), scramble(kj.Circuit(15), random, 200)
    c.compose(outer)
    for angle in t:
        c.gate(random.choice(["rx", "rz"]), [angle], [int(random.integers(3))]).t(1).cx(0, 1 + seed % 2)
    c.compose(outer.inverse())
    strings = [f"Z{q}" for q in range(15)] + ["X0 Y1 + 2 Z3 Z4"]
    ours, plain = (kj.compile(c, strings, engine=engine) for engine in ("clifford", "statevector"))
    x, weights = random.normal(size=(2, 6)), random.normal(size=(2, 16))
    for read in "expectation", "variance", "jacobian", "metric":
        close(getattr(ours, read)(x), getattr(plain, read)(x), {})
    close(ours.hvp(x, weights, x), plain.hvp(x, weights, x), {})
    close(ours.jacobian(x, probabilities=[1, 5]), plain.jacobian(x, probabilities=[1, 5]), {})


@pytest.mark.parametrize("seed", range(6))
def test_samples_of_a_wide_active_part(seed):
    """Enough coordinates are active for the measurements to be reordered."""
    random, c = np.random.default_rng(seed), kj.Circuit(13)
    for q in range(13):
        c.h(q)
    for _ in range(60):
        a, b = random.permutation(13)[:2].tolist()
        c.rzz(random.normal(), a, b) if seed % 2 else scramble(c, random, 2).rx(random.normal(), a)
    for q in range(13):
        c.h(q)
    samples, plain = (
        kj.compile(c, engine="clifford").sample(shots=20_000, seed=1),
        kj.compile(c, engine="statevector"),
    )
    for qubits in random.permutation(13)[:12].reshape(2, 6).tolist():
        drawn(samples[:, qubits], plain.probabilities(qubits=qubits))


def test_a_long_circuit_with_feed_forward_and_readout_errors():
    """Its pending measurements fill their window many times, and each sign waits for an outcome."""
    c = kj.Circuit(2)
    for bit in range(700):
        c.ry(1.0, 0).cx(0, 1).depolarize(0.05, 0, 1).measure(1, bit, errors=(0.02, 0.1)).reset(1)
        with c.if_bits(bit, 1):
            c.x(0)
    ours = kj.compile(c, engine="clifford").sample(shots=300, seed=1)[:, 100:].reshape(-1, 3)
    plain = kj.compile(c, engine="trajectories").sample(shots=100, seed=1)[:, 100:].reshape(-1, 3)
    found, wanted = (np.bincount(bits @ [1, 2, 4]) / len(bits) for bits in (ours, plain))
    np.testing.assert_allclose(found, wanted, atol=0.02)


def test_arithmetic_on_outcomes():
    text = """OPENQASM 3; include "stdgates.inc"; qubit[8] q; bit[4] a; bit[4] b;
        h q[0:3]; a = measure q[0:3]; uint[4] n = uint[4](a);
        if (n + 3 < 9) x q[4];
        if (popcount(a) == 2) x q[5];
        if (n - 5 == 7 || (n >> 2) == 1) x q[6]; else x q[7];
        b = measure q[4:7];"""
    c = kj.Circuit.from_qasm(text)
    ours, plain = (
        kj.compile(c, engine=engine).counts(shots=500, seed=1) for engine in ("clifford", "statevector")
    )
    assert len(ours) == 16
    assert ours.keys() == plain.keys()


def test_a_seed_repeats_at_any_thread_count():
    c = ghz(20).t(3).h(3).t(3)
    for q in range(20):
        c.depolarize(0.01, q).measure(q)
    first, second = (kj.compile(c, threads=n).sample(shots=30_000, seed=5) for n in (1, 3))
    assert (first == second).all()
    assert kj.compile(c).counts(shots=30_000, seed=5)["0" * 20] == (~first.any(axis=1)).sum()


def test_one_light_cone_can_be_clifford():
    c = (
        kj.Circuit(120)
        .compose(ghz(100))
        .unitary(np.linalg.qr(np.arange(16).reshape(4, 4) ** 2)[0], [110, 111])
    )
    p = kj.compile(c.rz(0.3, 5), [" ".join(f"X{q}" for q in range(100))])
    close(p.expectation(), [math.cos(0.3)], {})
    assert len({row.tobytes() for row in p.sample(shots=50)[:, :100]}) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: kj.compile(c.amplitude_damp(0.1, 0), engine="clifford").sample(), "'clifford' cannot run"),
        (lambda c: kj.compile(c.postselect(0, 0), engine="clifford").sample(), "postselect"),
        (lambda c: kj.compile(c, engine="clifford").state(), "no whole state"),
    ],
)
def test_a_named_engine_never_falls_back(call, message):
    with pytest.raises(kj.InputError, match=message):
        call(ghz(2))


def test_too_many_active_coordinates():
    random, c = np.random.default_rng(0), kj.Circuit(60)
    for q in range(120):
        scramble(c, random, 20).t(q % 60)
    with pytest.raises(kj.TooLargeError, match="active"):
        kj.compile(scramble(c, random, 1000), engine="clifford").sample()


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("H 0\nHH 1", "2:1", "no instruction 'HH'"),
        ("CX 0 1 2", "1:1", "pairs"),
        ("CX 1 1", "1:6", "with itself"),
        ("X_ERROR 0", "1:1", "1 argument"),
        ("M 0\nX_ERROR(1.5) 0", "2:1", "rate 1.5"),
        ("PAULI_CHANNEL_1(0.5, 0.5, 0.5) 0", "1:1", "add up"),
        ("M 0\nDETECTOR rec[-2]", "2:10", "no such record"),
        ("M 0\nDETECTOR rec[0]", "2:14", "counts back"),
        ("M 0\nCX 1 rec[-1]", "2:6", "a qubit here"),
        ("H !0", "1:3", "inverted"),
        ("H 0,1", "1:4", "space"),
        ("MPP X0*Z0", "1:1", "Hermitian"),
        ("MPP X0*", "1:8", "target"),
        ("MPAD 2", "1:6", "0 and 1"),
        ("M 0\nOBSERVABLE_INCLUDE(0.5) rec[-1]", "2:1", "whole"),
        ("REPEAT 0 {\n}", "1:8", "at least once"),
        ("REPEAT 2 {\nH 0", "1:1", "never closed"),
        ("H 0\n}", "2:1", "closes no"),
        ("H[tag 0", "1:8", "tag"),
        ("H 99999999999", "1:3", "numbered below"),
        ("REPEAT 99999 {\nREPEAT 99999999999999999999 {\nH 0\n}\n}", "2:1", "limit"),
        ("REPEAT 2000000 {\nM 0\n}", "1:1", "measurements"),
    ],
)
def test_a_bad_stim_file_gets_a_caret(text, place, message):
    with pytest.raises(kj.Error, match=rf"(?s)^<string>:{place}: .*{message}.*\^"):
        kj.Circuit.from_stim(text)


def test_a_repeat_of_nothing_is_free():
    assert kj.Circuit.from_stim("REPEAT 1000000000000 {\nTICK\n}\nH 0").num_operations == 1


@pytest.mark.parametrize("engine", ["auto", "trajectories"])
def test_a_parity_is_inverted_if_it_is_certainly_one(engine):
    text = """R_X(1) 0
        H 1 2
        T 1 1 1
        R_Z(0.25) 1
        H 1
        R_X(0.999) 3
        X_ERROR(1) 4
        M 0 1 2 3 4"""
    text += "".join(f"\nDETECTOR rec[{k}]" for k in range(-5, 0)) + "\nOBSERVABLE_INCLUDE(1) rec[-5] rec[-1]"
    p = pickle.loads(pickle.dumps(kj.compile(kj.Circuit.from_stim(text), engine=engine)))
    detectors, observables = p.sample_detectors(shots=2000, seed=1)
    np.testing.assert_allclose(detectors.mean(0)[[0, 1, 2, 4]], [0, 0, 0.5, 1], atol=0.06)
    assert engine != "auto" or detectors[:, 3].mean() > 0.99
    assert (observables == [False, True]).all()
    packed = p.sample_detectors(shots=2000, seed=1, packed=True)
    for bits, found in zip((detectors, observables), packed, strict=True):
        assert (np.packbits(bits, axis=1, bitorder="little") == found).all()


def test_a_listing_says_why_it_has_no_kernels():
    circuit = kj.Circuit(50).h(0)
    for q in range(49):
        circuit.cx(q, q + 1)
    assert "samples with no kernels" in kj.compile(circuit).emit("llvm")


def test_auto_leaves_the_engine_when_the_shots_would_cost_more_than_the_branches():
    rng, c = np.random.default_rng(0), kj.Circuit(16)
    for layer in range(8):
        for q in range(16):
            c.ry(rng.normal(), q).rz(rng.normal(), q)
        for q in range(15):
            c.cx(q, q + 1)
        if layer % 2 == 0:
            c.measure(2 * layer + 2, 16 + layer // 2)
    for q in range(16):
        c.measure(q, q)
    auto = kj.compile(c)
    for shots, engine in (500, "clifford"), (30_000, "statevector"), (500, "clifford"):
        expected = kj.compile(c, engine=engine).sample(shots=shots, seed=1)
        assert np.array_equal(auto.sample(shots=shots, seed=1), expected)


@pytest.mark.parametrize("angle", ["t + value(v1)", "sqrt(-t)"])
def test_an_angle_that_no_shot_reaches_needs_no_value(angle):
    head = "ketjit-ir 1\nqubits 1\nbits 1\nvariables 2\nparameter t\n"
    body = f"if v0 {{\nrotation({angle}) X0\n}}\nrotation(sqrt(t)) Y0\nmeasure q0 -> c0\n"
    program = kj.compile(kj.Circuit.from_qasm(head + body), engine="clifford")
    assert program.counts([np.pi**2], 20) == {"1": 20}
    with pytest.raises(kj.InputError, match="NaN or infinite"):
        program.counts([-1], 20)


@pytest.mark.parametrize("axis", ["Z0", "X1"])
def test_an_angle_that_changes_no_outcome_must_still_have_a_value(axis):
    text = f"ketjit-ir 1\nqubits 2\nbits 1\nparameter t\nh q0\nrotation(sqrt(t)) {axis}\nmeasure q0 -> c0\n"
    with pytest.raises(kj.InputError, match="NaN or infinite"):
        kj.compile(kj.Circuit.from_qasm(text), engine="clifford").counts([-1], 5)
