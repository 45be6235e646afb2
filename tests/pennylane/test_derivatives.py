"""The adjoint method under each framework, against backpropagation through default.qubit."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pennylane.exceptions import QuantumFunctionError

import jax
import pennylane as qml
import torch
from pennylane import numpy as pnp

jax.config.update("jax_enable_x64", True)

W = np.random.default_rng(0).uniform(-2, 2, 7)
MATRIX = np.array([[1, 2j], [-2j, 0.5]])


def gates(w, x):
    qml.BasisState(np.array([1, 1, 0, 0]), range(4))
    qml.RY(x, 0)
    qml.RX(0.4, 2)
    qml.Rot(w[0], w[1], w[0] * w[2], 1)
    qml.DoubleExcitation(w[3], range(4))
    qml.ctrl(qml.adjoint(qml.IsingXY(w[4], [1, 2])), 0)
    qml.PauliRot(w[5], "XY", [0, 3])
    qml.QubitUnitary(np.array([[0, 1j], [1, 0]]), 2)


def one(w, x):
    gates(w, x)
    return qml.expval(0.5 * qml.Z(0) @ qml.Z(3) + qml.X(1))


def several(w, x):
    gates(w, x)
    return qml.expval(qml.Z(0)), qml.expval(qml.Hermitian(MATRIX, 1))


def probabilities(w, x):
    gates(w, x)
    return qml.probs([3, 1])


def mixed(w, x):
    gates(w, x)
    return qml.probs([2]), qml.expval(qml.Y(1))


def coefficients(w, x):
    gates(w, x)
    return qml.expval(qml.Hamiltonian([w[6], 2.0], [qml.Z(0), qml.X(1)]))


def single_parameter(w, x):
    qml.RX(w[0] * x, 0)
    return qml.expval(qml.Z(0))


def embedded(w, x):
    qml.AmplitudeEmbedding(w[:2], [0], normalize=True)
    qml.RY(x, 0)
    return qml.expval(qml.Z(0))


def measured(w, x):
    qml.RY(w[0] * x, 0)
    qml.cond(qml.measure(0, reset=True), qml.RX)(w[1], 1)
    return qml.expval(qml.Z(1) + qml.Z(0))


WORDS = [qml.pauli.string_to_pauli_word(word) for word in map("".join, itertools.product("XZ", "IYZ", "IX"))]


def long_sum(w, x):
    gates(w, x)
    return qml.expval(qml.dot(np.arange(12.0) / 9, WORDS)), qml.expval(qml.Z(3))


def layers(w, x):
    qml.AmplitudeEmbedding(np.array([0.6, 0.8]), [2])
    qml.BasicEntanglerLayers(np.arange(6.0).reshape(2, 3), range(3))
    qml.StronglyEntanglingLayers(w[:6].reshape(1, 2, 3), [2, 0], imprimitive=qml.CZ)
    qml.RY(x, 0)
    qml.BasicEntanglerLayers(w[1:].reshape(3, 2), [0, 1], rotation=qml.RY)
    qml.BasicEntanglerLayers(w[:2].reshape(1, 2), [2, 1], rotation=lambda t, wires: qml.RX(2 * t, wires))
    qml.RX(w[6], 2)
    return qml.expval(qml.dot(np.arange(12.0) / 9, WORDS))


def measured_layers(w, x):
    qml.RY(x, "b")
    qml.StronglyEntanglingLayers(w[:6].reshape(1, 2, 3), ["b", "a"])
    qml.cond(qml.measure("a", reset=True), qml.RX)(w[6], "b")
    return qml.expval(qml.Z("b"))


CIRCUITS = [one, several, probabilities, mixed, coefficients, single_parameter, embedded, measured, long_sum]
INPUTS = {"scalar": np.array(0.3), "row": np.array([0.3]), "batch": np.array([0.3, -1.0, 2.0])}


def loss_of(function, name, **settings):
    node = qml.QNode(function, qml.device(name), **settings)

    def loss(w, x):
        results = node(w, x)
        parts = results if isinstance(results, tuple) else (results,)
        return sum(qml.math.sum(qml.math.sin(part * (k + 1))) for k, part in enumerate(parts))

    return loss


def by_autograd(loss, x):
    return qml.grad(loss)(pnp.array(W), pnp.array(x))


def by_torch(loss, x):
    inputs = [torch.tensor(value, requires_grad=True) for value in (W, x)]
    return torch.autograd.grad(loss(*inputs), inputs)


def by_jax(loss, x):
    return jax.grad(loss, (0, 1))(jax.numpy.array(W), jax.numpy.array(x))


def by_jit(loss, x):
    return jax.jit(jax.grad(loss, (0, 1)))(W, x)


def check(function, gradient, x, **settings):
    expected = by_autograd(loss_of(function, "default.qubit"), x)
    results = gradient(loss_of(function, "ketjit.qubit", diff_method="adjoint", **settings), x)
    for got, wanted in zip(results, expected, strict=True):
        assert np.shape(got) == np.shape(wanted)
        assert_allclose(got, wanted, atol=1e-10)


@pytest.mark.parametrize("device_vjp", [False, True])
@pytest.mark.parametrize("shape", INPUTS)
@pytest.mark.parametrize("gradient", [by_autograd, by_torch])
@pytest.mark.parametrize("function", [*CIRCUITS, layers, measured_layers])
def test_gradients(function, gradient, shape, device_vjp):
    check(function, gradient, INPUTS[shape], device_vjp=device_vjp)


FILLED = np.array([1, 1, 0, 0])
SINGLES, DOUBLES = qml.qchem.excitations(2, 4)
SPANS = qml.qchem.excitations_to_wires(SINGLES, DOUBLES)
CHEMISTRY = {
    "AllSinglesDoubles": lambda w: qml.AllSinglesDoubles(w[:3], range(4), FILLED, SINGLES, DOUBLES),
    "UCCSD": lambda w: qml.UCCSD(w[:6].reshape(2, 3), range(4), *SPANS, FILLED, n_repeats=2),
    "kUpCCGSD": lambda w: qml.kUpCCGSD(w[1:].reshape(1, 6), range(4), init_state=FILLED),
}


@pytest.mark.parametrize("gradient", [by_autograd, by_torch, by_jax])
@pytest.mark.parametrize("name", CHEMISTRY)
def test_a_chemistry_template(name, gradient):
    def function(w, x):
        CHEMISTRY[name](w)
        qml.RY(x, 1)
        return qml.expval(qml.dot(np.arange(12.0) / 9, WORDS))

    check(function, gradient, INPUTS["scalar"])


def test_a_template_is_decomposed_once(monkeypatch):
    check(layers, by_autograd, INPUTS["scalar"])
    monkeypatch.delattr(qml.StronglyEntanglingLayers, "compute_decomposition")
    by_autograd(loss_of(layers, "ketjit.qubit"), INPUTS["batch"])


def test_a_cache_tells_long_sums_apart():
    def function(t, scale):
        qml.RY(t, 0)
        return qml.expval(qml.dot(scale * np.arange(12.0), WORDS))

    node = qml.QNode(function, qml.device("ketjit.qubit"), cache={}, device_vjp=True)
    assert node(pnp.array(0.4), 2.0) == pytest.approx(2 * node(pnp.array(0.4), 1.0))


@pytest.mark.parametrize("device_vjp", [False, True])
@pytest.mark.parametrize("gradient", [by_jax, by_jit])
@pytest.mark.parametrize(
    ("function", "shape"),
    [*((f, "scalar") for f in CIRCUITS if f is not embedded), (one, "batch"), (mixed, "row")],
)
def test_gradients_under_jax(function, gradient, shape, device_vjp):
    check(function, gradient, INPUTS[shape], device_vjp=device_vjp)


@pytest.mark.parametrize("device_vjp", [False, True])
def test_vmap_and_jacobians_under_jax(device_vjp):
    node, x = qml.QNode(several, qml.device("ketjit.qubit"), device_vjp=device_vjp), INPUTS["batch"]
    reference = qml.QNode(several, qml.device("default.qubit"))
    jacobian = qml.jacobian(lambda w: pnp.stack(reference(w, x)))(pnp.array(W))
    mapped = jax.vmap(node, (None, 0))
    assert_allclose(jax.jit(mapped)(W, x), reference(W, x), atol=1e-10)
    assert_allclose(jax.jit(jax.grad(lambda w: mapped(w, x)[1].sum()))(W), jacobian[1].sum(0), atol=1e-10)
    each = jax.jit(jax.vmap(jax.grad(lambda w, x: node(w, x)[0]), (None, 0)))
    assert_allclose(each(W, x), jacobian[0], atol=1e-10)
    whole = (jax.jacrev if device_vjp else jax.jacfwd)(lambda w: node(w, x[0]))
    assert_allclose(whole(jax.numpy.array(W)), jacobian[:, 0], atol=1e-10)


def test_a_batch_of_data_under_jax_is_one_run():
    device = qml.device("ketjit.qubit")
    node, reference = qml.QNode(one, device), qml.QNode(one, qml.device("default.qubit"))
    with qml.Tracker(device) as tracker:
        gradient = jax.grad(lambda w: node(w, INPUTS["batch"]).sum())(jax.numpy.array(W))
    assert tracker.totals["derivatives"] == 1
    assert_allclose(
        gradient, qml.grad(lambda w: reference(w, INPUTS["batch"]).sum())(pnp.array(W)), atol=1e-10
    )


def test_a_torch_layer_trains_its_inputs_in_one_run():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(2))
        qml.BasicEntanglerLayers(weights, range(2))
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    def gradients(device):
        torch.manual_seed(0)
        model = torch.nn.Sequential(
            torch.nn.Linear(3, 2), qml.qnn.TorchLayer(qml.QNode(circuit, device), {"weights": (2, 2)})
        )
        model(torch.rand(5, 3)).square().sum().backward()
        return np.concatenate([p.grad.ravel() for p in model.parameters()])

    with qml.Tracker(device := qml.device("ketjit.qubit")) as tracker:
        assert_allclose(gradients(device), gradients(qml.device("default.qubit")), atol=1e-5)
    assert (tracker.totals["simulations"], tracker.totals["vjps"]) == (1, 1)


@pytest.mark.parametrize("function", [one, several, mixed])
def test_the_products_of_a_tape_agree_with_its_jacobian(function):
    device, tape = qml.device("ketjit.qubit"), qml.tape.make_qscript(function)(W, 0.3)
    tape.trainable_params = [1, 3, 6]
    shifted, combine = qml.gradients.finite_diff(tape, h=1e-5, approx_order=2, strategy="center")
    expected = combine(qml.execute(shifted, qml.device("default.qubit")))
    many = len(tape.measurements) > 1
    rows = [np.array(row) for row in (expected if many else [expected])]
    values, jacobian = device.execute_and_compute_derivatives(tape)
    tangent, changes = (0.5, -1, 2), device.compute_jvp(tape, (0.5, -1, 2))
    for row, got, change in zip(rows, *((r if many else [r]) for r in (jacobian, changes)), strict=True):
        assert_allclose(got, row, atol=1e-8)
        assert_allclose(change, np.dot(tangent, row), atol=1e-8)
    total = sum(np.dot(row, value) for row, value in zip(rows, values if many else [values], strict=True))
    assert_allclose(device.compute_vjp(tape, values), total, atol=1e-8)


def test_a_bare_tape_is_warned_of_a_coefficient():
    tape = qml.tape.QuantumScript([qml.RX(0.3, 0)], [qml.expval(2 * qml.Z(0))])
    with pytest.warns(UserWarning, match="zeros for the parameters of SProd"):
        assert_allclose(qml.device("ketjit.qubit").compute_derivatives(tape), [-2 * np.sin(0.3), 0])


def test_best_gives_way_to_parameter_shift():
    def circuit(x, measure):
        qml.RX(x, 0)
        return measure(qml.Z(0))

    device, x = qml.device("ketjit.qubit", seed=1), pnp.array(0.4)
    assert qml.grad(qml.grad(qml.QNode(circuit, device, max_diff=2)))(x, qml.expval) == pytest.approx(
        -np.cos(x)
    )
    assert qml.grad(qml.QNode(circuit, device))(x, qml.var) == pytest.approx(np.sin(2 * x))
    noisy = qml.grad(qml.QNode(circuit, device, shots=20000))(x, qml.expval)
    assert noisy == pytest.approx(-np.sin(x), abs=0.03)
    with pytest.raises(QuantumFunctionError, match="does not support adjoint"):
        qml.QNode(circuit, device, diff_method="adjoint", max_diff=2)(x, qml.expval)
