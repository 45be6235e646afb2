import openfermion
import pytest
from numpy.testing import assert_allclose

import cirq
import ketjit as kj

CIRCUIT = kj.Circuit(3).ry(0.4, 0).rx(0.9, 1).cx(1, 2).ry(0.2, 2)
A, B, C = cirq.LineQubit.range(3)


@pytest.mark.parametrize(
    "operator", [cirq.Z(B), -2 * cirq.X(A) * cirq.X(C), 0.5 * cirq.Y(B) * cirq.X(C) - cirq.Z(A) + 3]
)
def test_an_operator_has_the_value_that_cirq_gives(operator):
    expected = operator.expectation_from_state_vector(kj.compile(CIRCUIT).state(), {C: 0, B: 1, A: 2}).real
    assert_allclose(kj.compile(CIRCUIT, [operator]).expectation(), [expected], atol=1e-13)
    assert_allclose(kj.compile(CIRCUIT, operator).expectation(), [expected], atol=1e-13)


@pytest.mark.parametrize(
    ("operator", "message"), [(cirq.Z(cirq.GridQubit(0, 1)), "integers"), (cirq.H(A), "not a sum of Pauli")]
)
def test_what_is_refused(operator, message):
    with pytest.raises(kj.InputError, match=message):
        kj.compile(CIRCUIT, [operator])


def test_openfermion():
    hopping = openfermion.FermionOperator("0^ 2", 0.7) + openfermion.FermionOperator("2^ 0", 0.7)
    operator = openfermion.jordan_wigner(hopping + openfermion.FermionOperator("1^ 1"))
    state = kj.compile(CIRCUIT).state().reshape(2, 2, 2).T.ravel()  # Its qubit 0 is the highest bit.
    expected = openfermion.expectation(openfermion.get_sparse_operator(operator), state).real
    assert_allclose(kj.compile(CIRCUIT, [operator, str(operator)]).expectation(), [expected] * 2, atol=1e-13)
    with pytest.raises(kj.InputError):
        kj.compile(CIRCUIT, [hopping])
