"""Channels, against default.mixed."""

import numpy as np
import pytest

import jax
import ketjit as kj
import pennylane as qml
import torch
from ketjit.pennylane import trace

jax.config.update("jax_enable_x64", True)

X = np.array([0.7, -0.4, 0.2])
RHO = np.array([[0.7, 0.1 + 0.2j], [0.1 - 0.2j, 0.3]])
CHANNELS = {
    "BitFlip": lambda p: qml.BitFlip(p, 0),
    "PhaseFlip": lambda p: qml.PhaseFlip(p, 1),
    "Depolarizing": lambda p: qml.DepolarizingChannel(p, 1),
    "AmplitudeDamping": lambda p: qml.AmplitudeDamping(p, 0),
    "PhaseDamping": lambda p: qml.PhaseDamping(p, 1),
    "Generalized": lambda p: qml.GeneralizedAmplitudeDamping(p, 1.5 * p, 0),
    "ResetError": lambda p: qml.ResetError(p, p / 2, 1),
    "PauliError": lambda p: qml.PauliError("XY", p, [1, 0]),
    "short T2": lambda p: qml.ThermalRelaxationError(p, 2.0, 1.0, 3 * p, 0),
    "long T2": lambda p: qml.ThermalRelaxationError(p, 2.0, 3.0, 3 * p, 0),
    "Kraus": lambda p: qml.QubitChannel([0.6 * np.eye(4), 0.8 * qml.CNOT.compute_matrix()], [1, 0]),
    "trained Kraus": lambda p: qml.QubitChannel(qml.AmplitudeDamping.compute_kraus_matrices(p), 0),
    "QubitDensityMatrix": lambda p: qml.QubitDensityMatrix(RHO, 1),
    "conditional": lambda p: qml.cond(qml.measure(0), qml.RX)(p, 1) or qml.BitFlip(p, 1),
}


def node(name, channel, measure, wires=None, **settings):
    def circuit(x):
        qml.RY(x[0], 0)
        qml.RX(x[1], 1)
        qml.CRY(0.9, [0, 1])
        channel(x[2])
        qml.RY(x[1], 0)
        qml.CNOT([1, 0])
        return measure()

    return qml.QNode(circuit, qml.device(name, wires=wires, seed=1), **settings)


def energy():
    return qml.expval(qml.Z(0) + qml.X(0) @ qml.Y(1) - 0.5 * qml.X(1))


@pytest.mark.parametrize("channel", CHANNELS.values(), ids=CHANNELS)
def test_values_and_gradients(channel):
    ours, theirs = (node(name, channel, energy) for name in ("ketjit.qubit", "default.mixed"))
    slopes = [(theirs(X + step) - theirs(X - step)) / 2e-5 for step in np.eye(3) * 1e-5]
    value, gradient = jax.jit(jax.value_and_grad(ours))(X)
    value = float(value)
    assert value == pytest.approx(theirs(X), abs=1e-9)
    assert ours(X) == pytest.approx(value, abs=1e-9)
    np.testing.assert_allclose(gradient, slopes, atol=1e-7)
    assert qml.set_shots(ours, 20_000)(X) == pytest.approx(value, abs=0.06)


def test_other_interfaces_and_methods():
    channel = CHANNELS["Generalized"]
    expected = jax.grad(node("default.mixed", channel, energy))(X)
    for method in "best", "parameter-shift", "adjoint":
        x = torch.tensor(X, requires_grad=True)
        node("ketjit.mixed", channel, energy, diff_method=method)(x).backward()
        np.testing.assert_allclose(x.grad, expected, atol=1e-6)
    ours = node("ketjit.mixed", channel, energy)
    np.testing.assert_allclose(qml.grad(ours)(qml.numpy.array(X)), expected, atol=1e-9)
    np.testing.assert_allclose(trace(ours, X).jacobian(X)[0], expected, atol=1e-9)
    np.testing.assert_allclose(
        jax.hessian(ours)(X), jax.hessian(node("default.mixed", channel, energy))(X), atol=1e-8
    )


@pytest.mark.parametrize("wires", [None, [1, 2, 0]])
@pytest.mark.parametrize("channel", [CHANNELS["ResetError"], lambda p: None], ids=["noisy", "pure"])
def test_measurements(channel, wires):
    def measure():
        return (
            *(qml.state(), qml.density_matrix([1]), qml.probs([1, 0]), qml.probs(op=qml.X(0))),
            *(qml.purity([0, 1]), qml.vn_entropy([0]), qml.mutual_info([0], [1])),
            *(qml.var(qml.X(0) + qml.Z(1)), qml.expval(qml.Hermitian(RHO, 1))),
        )

    ours, theirs = (node(name, channel, measure, wires) for name in ("ketjit.mixed", "default.mixed"))
    rows = np.stack([X, X / 2], axis=1)
    for found, batched, wanted in zip(ours(X), ours(rows), theirs(X), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-7)
        np.testing.assert_allclose(batched[0], wanted, atol=1e-7)


def test_snapshots_and_shadows():
    def channel(p):
        qml.BitFlip(p, 0)
        qml.Snapshot("noisy")

    ours, theirs = (
        qml.snapshots(node(name, channel, energy, 2))(X) for name in ("ketjit.mixed", "default.mixed")
    )
    np.testing.assert_allclose(ours["noisy"], theirs["noisy"], atol=1e-9)
    shadow = node("ketjit.mixed", channel, lambda: qml.shadow_expval(qml.Z(1)), shots=3000)
    assert shadow(X) == pytest.approx(
        node("default.mixed", channel, lambda: qml.expval(qml.Z(1)))(X), abs=0.15
    )


def test_errors():
    with pytest.raises(qml.exceptions.DeviceError, match=r"ketjit\.mixed"):
        node("ketjit.qubit", CHANNELS["BitFlip"], qml.state)(X)
    for channel in (
        CHANNELS["BitFlip"],
        CHANNELS["ResetError"],
        lambda p: qml.ThermalRelaxationError(0, 1, 3, p, 0),
    ):
        with pytest.raises(kj.InputError, match=r"rate|T2"):
            node("ketjit.mixed", channel, energy)(np.add(X, [0, 0, 0.9]))
