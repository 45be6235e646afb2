"""Readouts and broadcasting, on ry(t) 0; ry(w[0]) 1; ry(w[1]) 2, whose state is a product."""

import types
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ketjit as kj

RNG = np.random.default_rng(1)
X = np.array([0.3, 1.1, 2.0])


def product(**options):
    circuit = kj.Circuit(3)
    t, w = circuit.parameter("t"), circuit.parameters("w", 2)
    return kj.compile(circuit.ry(t, 0).ry(w[0], 1).ry(w[1], 2), ["Z0", "Z1 + 2 X2"], **options)


def expected_state(x):
    factors = np.stack([np.cos(x / 2), np.sin(x / 2)], axis=-1)
    return np.einsum("...a,...b,...c->...cba", *np.moveaxis(factors, -2, 0)).reshape(*x.shape[:-1], 8)


def expected_values(x):
    return np.stack([np.cos(x[..., 0]), np.cos(x[..., 1]) + 2 * np.sin(x[..., 2])], axis=-1)


@pytest.mark.parametrize("batch", [(), (1,), (0,), (5,), (2, 3), (2, 0), (1, 1)])
@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_batch_axes_lead_every_result(batch, precision, backend):
    program, x = product(precision=precision, backend=backend), RNG.uniform(-3, 3, (*batch, 3))
    state = expected_state(x)
    marginal = (state**2).reshape(*batch, 2, 2, 2).sum(-2).swapaxes(-1, -2).reshape(*batch, 4)
    for actual, expected, dtype in [
        (program.state(x), state, {"double": np.complex128, "single": np.complex64}[precision]),
        (program.amplitudes(x, indices=[6, 1, 6]), state[..., [6, 1, 6]], np.complex128),
        (program.amplitudes(x, indices=[]), state[..., :0], np.complex128),
        (program.probabilities(x), state**2, np.float64),
        (program.probabilities(x, qubits=[2, 0]), marginal, np.float64),
        (program.expectation(x), expected_values(x), np.float64),
    ]:
        assert (actual.shape, actual.dtype) == (expected.shape, dtype)
        assert_allclose(actual, expected, atol=1e-13 if precision == "double" else 1e-5)
    assert program.sample(x, shots=7).shape == (*batch, 7, 3)
    assert np.shape(program.counts(x, shots=7)) == batch


@pytest.mark.parametrize(
    ("t_batch", "w_batch"),
    [
        ((), (4,)),
        ((4,), ()),
        ((1,), (4,)),
        ((4,), (1, 4)),
        ((3, 1), (4,)),
        ((2, 1, 3), (5, 1)),
        ((0, 1), (2,)),
    ],
)
def test_named_inputs_broadcast(t_batch, w_batch):
    t, w = RNG.uniform(size=t_batch), RNG.uniform(size=(*w_batch, 2))
    expected = expected_values(np.stack(np.broadcast_arrays(t, w[..., 0], w[..., 1]), axis=-1))
    actual = product().expectation({"w": w, "t": t})
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, atol=1e-13)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.array,
        unaligned,
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(int),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: {"t": x[:, 0], "w": x[:, 1:]},
        lambda x: types.MappingProxyType({"t": [1, 4], "w": x[:, 1:].tolist()}),
    ],
)
def test_every_form_of_array_gives_the_same(form):
    x = np.array([[1.0, 2, 3], [4, 5, 6]])
    assert_allclose(product().expectation(form(x)), expected_values(x), atol=1e-13)


def test_scalars_by_name():
    for t in (2.0, 2, np.float32(2), np.float64(2)):
        assert_allclose(product().expectation({"t": t, "w": (0, 0)}), [np.cos(2), 1], atol=1e-13)


def test_no_parameters_and_no_observables():
    program = kj.compile(kj.Circuit(1).x(0))
    assert program.expectation().shape == (0,)
    assert_allclose(program.state({}), [0, 1], atol=1e-14)
    assert_allclose(program.state(np.empty((2, 0))), [[0, 1], [0, 1]], atol=1e-14)


def test_initial_states_broadcast_with_parameters():
    first, second = RNG.uniform(size=(2, 1, 3)), RNG.uniform(size=(4, 3))
    program, start = product(), expected_state(first)
    assert_allclose(program.state(second, initial_state=start), expected_state(first + second), atol=1e-13)
    assert_allclose(program.expectation(X, initial_state=start), expected_values(first + X), atol=1e-13)
    assert program.counts(-X, shots=9, initial_state=expected_state(X)) == {"000": 9}


@pytest.mark.parametrize("precision", ["double", "single"])
def test_evolution_in_place(precision):
    program = product(precision=precision)
    state = program.state([X, 2 * X])
    assert program.state(X, initial_state=state, out=state) is state
    assert_allclose(state, expected_state(np.array([2 * X, 3 * X])), atol=1e-5)


def test_out_may_overlap_the_initial_state_in_any_way():
    program, rows = product(), np.array([X, 2 * X, 3 * X])
    states = program.state(rows)
    program.state(rows, initial_state=states[0], out=states)
    assert_allclose(states, expected_state(rows + X), atol=1e-13)
    program.state(X, initial_state=states[:2], out=states[1:])
    assert_allclose(states[1:], expected_state(rows[:2] + 2 * X), atol=1e-13)


def test_a_state_outlives_its_program():
    view = product().state(X)[4:]
    product().state(2 * X)
    assert_allclose(view, expected_state(X)[4:], atol=1e-13)


def test_samples_counts_and_seeds():
    program, shots = product(), 20000
    samples = program.sample(X, shots=shots, seed=2**64 - 1)
    assert samples.dtype == np.uint8
    assert_allclose(samples.mean(axis=0), np.sin(X / 2) ** 2, atol=0.02)
    tallies = Counter("".join(map(str, row[::-1])) for row in samples)
    assert program.counts(X, shots=shots, seed=2**64 - 1) == tallies
    assert not np.array_equal(program.sample(X), program.sample(X))
    assert program.counts([[[0, 0, 0], [np.pi, 0, 0]]]) == [[{"000": 1024}, {"001": 1024}]]


def test_estimates():
    estimate = product().expectation(X, shots=20000, seed=3)
    assert_array_equal(estimate, product().expectation(X, shots=20000, seed=3))
    assert 1e-9 < np.abs(estimate - expected_values(X)).max() < 0.05


def test_forms_of_observables():
    circuit = kj.Circuit(2).ry(0.3, 0).x(1)
    pairs = [(0.5, "X0"), (2 + 0j, "Z1"), (np.float32(3), ""), (-1, "Z1 + 1")]
    values = kj.compile(circuit, ["0.5 X0 + 2 Z1 + 3", pairs, []]).expectation()
    assert_allclose(values, [0.5 * np.sin(0.3) + 1] * 2 + [0], atol=1e-13)
    assert_allclose(kj.compile(circuit, "Z1").expectation(), [-1], atol=1e-13)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: p.state(), "no value is given for 't', 'w'"),
        (lambda p: p.state({"t": 1}), "no value is given for 'w'"),
        (lambda p: p.state({"t": 1, "v": [1, 2]}), "no parameter 'v'"),
        (lambda p: p.state({"t": 1, "w": [1, 2], 3: 0}), "no parameter 3"),
        (lambda p: p.state([1, 2]), r"'x' must have the shape \(\.\.\., 3\), but has \(2,\)"),
        (lambda p: p.state({"t": 1, "w": 1.0}), r"'w' must have the shape \(\.\.\., 2\)"),
        (lambda p: p.state({"t": [1, 2, 3], "w": np.ones((2, 2))}), r"'w', \(2,\), do not broadcast"),
        (lambda p: p.state([1, 2, np.nan]), r"w\[1\]"),
        (lambda p: p.state([1, 2, None]), "real numbers"),
        (lambda p: p.state(X + 0j), "real numbers"),
        (lambda p: p.state(["1", "2", "3"]), "real numbers"),
        (lambda p: p.state([[1, 2, 3], [1]]), "real numbers"),
        (lambda p: p.state(np.ma.masked_greater(X, 1)), "masked"),
        (lambda p: p.state(X, initial_state=np.ones(8)), "norm"),
        (lambda p: p.state(X, initial_state=[1, 0]), r"'initial_state' must have the shape \(\.\.\., 8\)"),
        (lambda p: p.state(X, out=np.empty(8)), "complex128"),
        (lambda p: p.state(X, out=np.empty(16, complex)[::2]), "contiguous"),
        (lambda p: p.state(X, out=np.empty((1, 8), complex)), "shape"),
        (lambda p: p.amplitudes(X), "indices"),
        (lambda p: p.amplitudes(X, indices=[8]), "8"),
        (lambda p: p.amplitudes(X, indices=np.array([-1])), "negative"),
        (lambda p: p.amplitudes(X, indices=[1.5]), "integer"),
        (lambda p: p.probabilities(X, qubits=[0, 0]), "qubit"),
        (lambda p: p.probabilities(X, qubits=range(99)), "99 qubits"),
        (lambda p: p.sample(X, shots=-1), "shots"),
        (lambda p: p.counts(X, shots=1e3), "shots"),
        (lambda p: p.expectation(X, shots=0), "shot"),
        (lambda p: p.sample(X, seed=2**64), "seed"),
        (lambda p: kj.compile("h q[0];"), "Circuit"),
        (lambda p: product(precision="half"), "half"),
        (lambda p: product(backend="nope"), "nope"),
        (lambda p: product(threads=-1), "threads"),
        (lambda p: product(nope=1), "nope"),
        (lambda p: kj.compile(kj.Circuit(1), ["Z0", "Z0 +"]), r"observables\[1\]:1:"),
        (lambda p: kj.compile(kj.Circuit(1), ["Z1"]), "qubit"),
        (lambda p: kj.compile(kj.Circuit(1), [[(1j, "Z0")]]), "real"),
        (lambda p: kj.compile(kj.Circuit(1), [(1, "Z0")]), "one sum"),
        (lambda p: kj.compile(kj.Circuit(1), [np.eye(2)]), "must be text"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(kj.InputError, match=message):
        mistake(product())


@pytest.mark.parametrize("qubits", [45, 64, 100])
@pytest.mark.parametrize("readout", ["state", "probabilities"])
def test_too_wide(qubits, readout):
    with pytest.raises(MemoryError) as caught:
        getattr(kj.compile(kj.Circuit(qubits).h(0)), readout)()
    assert isinstance(caught.value, kj.Error)


def test_too_many_shots_or_rows():
    with pytest.raises(kj.TooLargeError):
        product().sample(X, shots=2**62)
    with pytest.raises(kj.TooLargeError):
        product().expectation({"t": np.broadcast_to(0.0, (2**50,)), "w": [0, 0]})


@pytest.mark.parametrize("readout", ["sample", "counts"])
def test_an_initial_state_is_checked_even_with_no_shots(readout):
    with pytest.raises(kj.InputError, match="not normalised"):
        getattr(kj.compile(kj.Circuit(1).h(0)), readout)(None, 0, initial_state=[2, 0])
