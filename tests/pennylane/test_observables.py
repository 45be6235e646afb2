import numpy as np
import pytest
from numpy.testing import assert_allclose

import ketjit as kj
import pennylane as qml

CIRCUIT = kj.Circuit(3).ry(0.4, 0).rx(0.9, 1).cx(1, 2).ry(0.2, 2)
SUM = qml.Hamiltonian([0.5, -2, 3], [qml.X(0) @ qml.Z(2), qml.Y(1) @ qml.X(2), qml.I(0)])


@pytest.mark.parametrize("operator", [qml.Z(1), 2 * qml.X(0) @ qml.X(2) - qml.Z(0), SUM, SUM.pauli_rep])
def test_an_operator_has_the_value_of_its_matrix(operator):
    state = kj.compile(CIRCUIT).state()
    expected = np.vdot(state, qml.matrix(operator, wire_order=[2, 1, 0]) @ state).real
    assert_allclose(kj.compile(CIRCUIT, [operator]).expectation(), [expected], atol=1e-13)
    assert_allclose(kj.compile(CIRCUIT, operator).expectation(), [expected], atol=1e-13)


@pytest.mark.parametrize(
    ("operator", "message"),
    [(qml.Z("a"), "integers"), (qml.CNOT([0, 1]), "not a sum of Pauli strings"), (1j * qml.Z(0), "real")],
)
def test_what_is_refused(operator, message):
    with pytest.raises(kj.InputError, match=message):
        kj.compile(CIRCUIT, [operator])
