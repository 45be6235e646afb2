import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ketjit as kj
import pennylane as qml
from ketjit.pennylane import trace
from pennylane import numpy as pnp

RNG = np.random.default_rng(0)
SINGLES, DOUBLES = qml.qchem.excitations(2, 4)
HF = np.array([1, 1, 0, 0])
TEMPLATES = [
    (lambda w: qml.StronglyEntanglingLayers(w, range(4)), (2, 4, 3)),
    (lambda w: qml.BasicEntanglerLayers(pnp.sin(w) * 2 - 1, range(4)), (2, 4)),
    (lambda w: qml.RandomLayers(w, range(4)), (2, 5)),
    (lambda w: qml.IQPEmbedding(w, range(4)), (4,)),
    (lambda w: qml.QAOAEmbedding(w[0, :3], w[1:], range(4)), (3, 8)),
    (lambda w: qml.AllSinglesDoubles(w, range(4), HF, SINGLES, DOUBLES), (3,)),
    (lambda w: qml.UCCSD(w, range(4), *qml.qchem.excitations_to_wires(SINGLES, DOUBLES), HF), (3,)),
    (lambda w: qml.qaoa.cost_layer(w, qml.Hamiltonian([0.5, 2], [qml.Z(0) @ qml.Z(1), qml.Z(2)])), ()),
    (lambda w: qml.evolve(qml.X(0) @ qml.Y(2), w), ()),
    (lambda w: qml.TrotterProduct(qml.X(0) + 0.5 * qml.Z(0) @ qml.Z(1), w, n=2, order=2), ()),
    (lambda w: qml.ctrl(qml.adjoint(qml.Rot), 3)(w[0] / 2, -w[1], w[0] ** 2, 1), (2,)),
]


@pytest.mark.parametrize(("template", "shape"), TEMPLATES)
def test_values_and_gradients(template, shape):
    def circuit(x, w):
        template(w)
        qml.AngleEmbedding(x, range(4), rotation="Y")
        return qml.expval(qml.Z(0) @ qml.X(1)), qml.expval(qml.Z(2) + 0.5 * qml.X(3))

    program = trace(circuit, np.zeros(4), np.zeros(shape))
    assert program.parameter_shapes == {"x": (4,), "w": shape}
    x, w = RNG.normal(size=(3, 4)), RNG.normal(size=shape)
    node = qml.QNode(circuit, qml.device("default.qubit"))
    values, gradient = program.vjp({"x": x, "w": w}, np.ones((3, 2)), ["w"])
    assert_allclose(values.T, node(x, w), atol=1e-10)
    assert_allclose(gradient["w"], qml.grad(lambda w: sum(node(x, w)).sum())(pnp.array(w)), atol=1e-10)


def test_a_qnode_gives_its_wires_and_keywords_stay_plain():
    @qml.qnode(qml.device("ketjit.qubit", wires=["a", "b", "c"]))
    def circuit(t, wire):
        qml.RX(t, wire)
        return qml.state()

    assert_allclose(trace(circuit, 0.0, wire="b").probabilities([np.pi]), np.eye(8)[2], atol=1e-15)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda t: qml.X(0) if t > 0 else None, "branches on a traced value"),
        (lambda t: qml.X(0) if t == 0 else None, "branches on a traced value"),
        (lambda t: qml.X(0) if t else None, "branches on a traced value"),
        (lambda t: qml.RX(math.sin(t), 0), "np.sin, not math.sin"),
        (lambda t: [qml.X(0) for _ in range(t)], "plain number"),
        (lambda t: qml.expval(qml.s_prod(t, qml.Z(0))), "observable cannot depend"),
        (lambda t: qml.sample(wires=0), "cannot record"),
    ],
)
def test_what_is_refused(body, message):
    with pytest.raises(kj.Error, match=message):
        trace(body, 1.0)


def test_the_manual_is_true(check_manual):
    assert check_manual("pennylane.md") > 5
