"""Channels, against closed forms. properties.py has the random circuits."""

import itertools
import math
import pickle

import numpy as np
import pytest

import ketjit as kj
from dynamic_programs import differences
from pairings import random_unitaries
from properties import close, drawn


def one():
    return kj.Circuit(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda c: c.depolarize(1.5, 0), "'depolarize' on qubit 0 has the rate 1.5"),
        (lambda c: c.amplitude_damp(-0.1, 1), "'amplitude_damp' on qubit 1 has the rate -0.1"),
        (lambda c: c.phase_damp(math.nan, 1), "nan|finite"),
        (lambda c: c.thermal_relax(10, 21, 1, 0), "'thermal_relax'.*T2 can be at most 2 T1"),
        (lambda c: c.thermal_relax(0, 1, 1, 0), "T1 = 0"),
        (lambda c: c.thermal_relax(1, 1, -1, 0), "time -1"),
        (lambda c: c.relax(0.5, 0, 0.9, 0), "coherence"),
        (lambda c: c.pauli_channel({"X": 0.7, "Z": 0.7}, 0), "'pauli_channel'.*add up to 1.4"),
        (lambda c: c.pauli_channel({"XX": 0.1}, 0), "'XX'"),
        (lambda c: c.pauli_channel({"XQ": 0.1}, [0, 1]), "'XQ'"),
        (lambda c: c.pauli_channel({"XI": 0.1}, [0, 0]), "twice|more than once"),
        (lambda c: c.pauli_channel([0.1], 0), "dict"),
        (lambda c: c.depolarize(0.1), "depolarize"),
        (lambda c: c.depolarize(0.1, 2), "qubit 2"),
        (lambda c: c.kraus([np.eye(2) * 0.9], 0), "'kraus'.*trace"),
        (lambda c: c.kraus(np.eye(2), 0), "shape"),
        (lambda c: c.measure(0, errors=(0.1, 2)), "readout error.*rate 2"),
        (lambda c: c.measure(0, errors=0.1), "2 rates"),
        (lambda c: c.measure(0, -1, errors=(0.1, 0.1)), "bit"),
    ],
)
def test_a_bad_channel_is_named_and_adds_nothing(build, message):
    circuit = one()
    with pytest.raises(kj.InputError, match=message):
        build(circuit)
    assert circuit.num_operations == 0


def test_rates_are_checked_in_every_row():
    c = one()
    p = kj.compile(c.depolarize(2 * c.parameter("p"), 1), ["Z1"])
    close(p.expectation([[0], [0.5]]), [[1], [-1 / 3]], {})
    for read in p.expectation, p.jacobian, p.sample:
        with pytest.raises(kj.InputError, match=r"'depolarize' on qubit 1 has the rate 1\.2"):
            read([[0.1], [0.6]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.inverse(), "depolarize"),
        (lambda c: c.controlled_by(1), "controlled|control"),
        (lambda c: kj.compile(c).state(), "seed"),
        (lambda c: kj.compile(c).unitary(), "noise|depolarize"),
        (lambda c: kj.compile(c).emit("qasm"), "depolarize"),
        (lambda c: kj.compile(c, engine="statevector").sample(), "'statevector' cannot run the channel"),
        (lambda c: kj.compile(c, ["Z0"], engine="trajectories").expectation(), "needs shots"),
    ],
)
def test_what_needs_a_pure_state(call, message):
    with pytest.raises(kj.Error, match=message):
        call(one().h(0).depolarize(0.1, 0))


def layers(qubits, depth, noise):
    c = kj.Circuit(qubits)
    for layer in c.parameters("w", (depth, qubits)):
        for q in range(qubits):
            c.ry(layer[q], q)
        for q in range(qubits - 1):
            noise(c.cx(q, q + 1), q + 1)
    return c


def test_too_wide_to_be_exact():
    c = layers(20, 3, lambda c, q: c.amplitude_damp(0.001, q))
    p, w = kj.compile(c, ["X19"]), np.zeros(60)
    with pytest.raises(kj.TooLargeError, match="shots"):
        p.expectation(w)
    assert not p.sample(w, shots=3).any()


def test_light_cones_and_idle_qubits():
    c = kj.Circuit(300)
    t, p = c.parameter("t"), c.parameter("p")
    for q in range(0, 200, 2):
        c.ry(t, q).cx(q, q + 1).depolarize(p, q, q + 1)
    program = kj.compile(c, [" + ".join(f"Z{q}" for q in range(200))])
    close(
        program.jacobian([0.4, 0.1]),
        [[-200 * math.sin(0.4) * (1 - 1.6 / 15), -200 * math.cos(0.4) * 16 / 15]],
        {},
    )
    bits = program.sample([0.4, 0.1], shots=500, seed=1)
    assert not bits[:, 200:].any()
    drawn(
        bits[:, :200:2].reshape(-1, 1) ^ bits[:, 1:200:2].reshape(-1, 1), np.array([1 - 0.8 / 15, 0.8 / 15])
    )


@pytest.mark.parametrize("vector_bits", [128, 256])
@pytest.mark.parametrize("qubits", list(itertools.permutations(range(3))))
def test_a_control_whose_coherence_is_always_zero(qubits, vector_bits):
    """The matrix never acts, but the channel selects on the coherence that it might have given `mixed`."""
    zero, mixed, plus = qubits
    a, p = 0.7, 0.3
    c = kj.Circuit(3).unitary(random_unitaries((), 4), [mixed, plus]).controlled_by([zero])
    c.h(plus).depolarize(p, mixed).cx(mixed, plus).ry(a, mixed).ry(a, zero)
    program = kj.compile(c, [f"X{mixed} X{zero}"], vector_bits=vector_bits)
    close(program.expectation(), [math.sin(a) ** 2 * (1 - 4 * p / 3)], {})


@pytest.mark.parametrize("seed", range(4))
def test_short_circuits_that_leave_bits_at_zero(seed):
    """Their plans are mostly births and drops, which `reference` has none of."""
    random, matrix = np.random.default_rng(seed), random_unitaries((), 4)
    steps = [
        lambda c, a, b, _: c.cx(a, b),
        lambda c, a, *_: c.ry(0.7, a),
        lambda c, a, b, control: c.unitary(matrix, [a, b]).controlled_by([control]),
        lambda c, a, *_: c.depolarize(0.2, a),
        lambda c, a, b, _: c.depolarize(0.1, a, b).amplitude_damp(0.3, b),
    ]
    for _ in range(250):
        c = kj.Circuit(4)
        for step in [2, 3, *random.integers(len(steps), size=5)]:
            steps[step](c, *random.permutation(4)[:3].tolist())
        read = random.permutation(4)[:2].tolist()
        program, reference = kj.compile(c, vector_bits=128), kj.compile(c, backend="reference")
        close(program.density_matrix(None, read), reference.density_matrix(None, read), {})


@pytest.mark.parametrize("rate", [0, 1e-4, 0.05, 0.75, 1])
@pytest.mark.parametrize("channel", ["depolarize", "amplitude_damp"])
def test_deep_gradients_stay_accurate(channel, rate):
    c = layers(3, 150, lambda c, q: getattr(c, channel)(rate, q))
    p, random = kj.compile(c, ["Z0 + X1 Z2"]), np.random.default_rng(1)
    w = random.normal(size=450)
    close(p.jacobian(w), p.jacobian(w, method="parameter-shift"), {}, loose=True)
    direction = random.normal(size=450)
    slope = differences(lambda s: p.expectation(w + s * direction), np.zeros(1), 1e-4)
    close(p.jacobian(w) @ direction, slope[0], {}, loose=True)


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_derivatives_by_rates_at_their_ends(rate):
    c = kj.Circuit(3).h(0).cx(0, 1).x(2)
    g = c.parameter("g")
    c.amplitude_damp(g, 0).phase_damp(g, 1).depolarize(g, 2)
    close(kj.compile(c, ["X0 X1", "Z0", "Z2"]).jacobian([rate]), [[-1], [1], [4 / 3]], {}, loose=True)


@pytest.mark.parametrize("engine", ["density", "clifford"])
def test_rows_that_run_together_keep_their_own_rates(engine):
    """A rate of 3/4 has no inverse, so some rows need checkpoints and others do not."""
    c = kj.Circuit(2)
    t, p = c.parameter("t"), c.parameter("p")
    for _ in range(3):
        c.rx(t, 0).depolarize(p, 0).cx(0, 1).cx(0, 1)
    program = kj.compile(c, ["Z0", "Z1"], engine=engine)
    t, p = np.linspace(0.1, 2, 11), np.array([0, 0.75, 0.1, 1, 0.2, 0.3, 0.749999, 0.01, 0.5, 0.75, 0.6])
    x, kept = np.stack([t, p], 1), 1 - 4 * p / 3
    cos, sin = np.cos(3 * t), np.sin(3 * t)
    slopes = np.stack([-3 * sin * kept**3, -4 * cos * kept**2], 1)
    np.testing.assert_allclose(program.expectation(x)[:, 0], cos * kept**3, atol=1e-12)
    np.testing.assert_allclose(program.jacobian(x)[:, 0], slopes, atol=1e-10)
    np.testing.assert_allclose(program.jvp(x, x)[1][:, 0], (slopes * x).sum(1), atol=1e-10)
    curves = [[-9 * cos * kept**3, 12 * sin * kept**2], [12 * sin * kept**2, 32 / 3 * cos * kept]]
    np.testing.assert_allclose(program.hessian(x)[:, 0], np.moveaxis(curves, 2, 0), atol=1e-9)


def test_trajectories_of_a_batch_keep_their_own_rows():
    """The rows need different numbers of rounds, and the strongest damping is not merged at all.
    Rows with their own initial states run one at a time, so those show what each draws alone."""
    c = kj.Circuit(2)
    t, g = c.parameter("t"), c.parameter("g")
    for _ in range(3):
        c.rx(t, 0).amplitude_damp(g, 0).crx(0.9, 0, 1)
    x = np.stack([np.linspace(0.3, 2, 9), [0.3, 0, 0.1, 0.9, 0.4, 0.2, 1, 0.05, 0.45]], 1)
    program, exact = (kj.compile(c, ["Z0", "Z1"], engine=name) for name in ("trajectories", "density"))
    zero, shots = np.eye(4)[0], 2000
    for call in program.sample, program.expectation:
        together, alone = (call(x, shots=shots, seed=2, initial_state=s) for s in (zero, [zero] * 9))
        assert np.array_equal(together, alone)
        means = together if together.ndim == 2 else 1 - 2 * together.mean(axis=1)
        np.testing.assert_allclose(means, exact.expectation(x), atol=5 / shots**0.5)


def test_new_rates_compile_nothing():
    hashes = {kj.compile(one().depolarize(p, 0).thermal_relax(1, 1 + p, p, 1)).hash for p in (0.1, 0.2, 0.3)}
    assert len(hashes) == 1


def test_saved_and_drawn():
    c = one().h(0).pauli_channel({"XZ": 0.1, "IY": 0.2}, [1, 0]).thermal_relax(math.inf, 3, 1, 0)
    c.kraus([np.diag([1, 0.6]), [[0, 0.8j], [0, 0]]], 1).measure(0, errors=(0.1, 0.2))
    again = pickle.loads(pickle.dumps(c))
    assert again.to_ir() == c.to_ir()
    close(kj.compile(again).density_matrix(), kj.compile(c).density_matrix(), {})
    assert "thermal_relax" in c.draw(0)
    assert "pauli_channel" in kj.compile(c).emit("ir")


@pytest.mark.parametrize("engine", ["density", "trajectories"])
def test_seeds_repeat_at_any_thread_count(engine):
    c = layers(6, 3, lambda c, q: c.amplitude_damp(0.02, q).depolarize(0.02, q - 1, q))
    w = np.random.default_rng(0).normal(size=(2, 18))
    first, second = (kj.compile(c, engine=engine, threads=n).sample(w, 3000, seed=5) for n in (1, 3))
    assert (first == second).all()
    assert engine in kj.compile(c, engine=engine).emit("plan")


def test_shots_of_trajectories_are_independent():
    """Shots that shared a history, or came in its order, would make the counts of halves vary too much."""
    p = kj.compile(
        kj.Circuit(1).pauli_channel({"X": 0.3}, 0).amplitude_damp(0.2, 0).h(0).h(0), engine="trajectories"
    )
    counts = np.array([p.sample(shots=100, seed=seed)[:50].sum() for seed in range(600)])
    assert counts.mean() == pytest.approx(12, abs=0.6)
    assert counts.var() == pytest.approx(50 * 0.24 * 0.76, rel=0.25)


def test_states_of_shots_average_to_the_density_matrix():
    p = kj.compile(one().ry(1, 0).cx(0, 1).amplitude_damp(0.4, 0).depolarize(0.2, 1).rx(0.5, 0))
    states = np.array([p.state(seed=seed) for seed in range(3000)])
    close(np.linalg.norm(states, axis=1), np.ones(3000), {})
    np.testing.assert_allclose(states.T @ states.conj() / 3000, p.density_matrix(), atol=0.04)
