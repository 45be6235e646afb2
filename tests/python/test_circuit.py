"""Building circuits, against closed forms."""

import copy
import inspect
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ketjit as kj

BELL = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; h q[0]; cx q[0], q[1];'
X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])


def matrix_of(circuit, x=None):
    return kj.compile(circuit).state(x, initial_state=np.eye(2**circuit.num_qubits)).T


@pytest.mark.parametrize("name", kj.gates())
def test_each_gate_has_a_method_that_passes_its_arguments_in_order(name):
    angle_count, qubit_count = kj.gates()[name]
    angles, qubits = [0.3, 0.7, 1.1, 1.9][:angle_count], [3, 0, 4, 1, 2][:qubit_count]
    names = list(inspect.signature(getattr(kj.Circuit, name)).parameters)[1:]
    by_keyword = getattr(kj.Circuit(5), name)(**dict(zip(names, angles + qubits, strict=True)))
    assert by_keyword.to_ir() == kj.Circuit(5).gate(name, angles, qubits).to_ir()

    symbolic = kj.Circuit(5)
    getattr(symbolic, name)(*symbolic.parameters("a", angle_count), *qubits)
    assert_allclose(matrix_of(symbolic, angles), matrix_of(by_keyword), atol=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        lambda t, w: 2 * t + w[0],
        lambda t, w: 1 - t / w[1] - (-t) + (+w[0]) * 0.5,
        lambda t, w: 3 / t + t**2 + 2**t + t ** w[1],
        lambda t, w: np.sin(t) + np.cos(w[0]) * np.tan(w[1]),
        lambda t, w: np.arcsin(t) - np.arccos(w[0]) + np.arctan(w[1]),
        lambda t, w: np.exp(t) * np.log(w[0]) / np.sqrt(w[1]),
        lambda t, w: np.float32(2) * t + np.float64(3) * w[0] + t * np.int64(2),
        lambda t, w: (t * np.array([1.0, 2.0]) + np.sin(w) * t).sum() + np.dot(w, [3, 4]),
    ],
)
def test_expressions_agree_with_numpy(function):
    circuit = kj.Circuit(1)
    circuit.gphase(function(circuit.parameter("t"), circuit.parameters("w", 2)))
    expected = np.exp(1j * function(np.float64(0.4), np.array([0.6, 1.3])))
    assert_allclose(kj.compile(circuit).state([0.4, 0.6, 1.3]), [expected, 0], atol=1e-13)


@pytest.mark.parametrize("angle", [1, True, np.float32(1), np.int8(1), np.array(1.0), Fraction(1)])
def test_any_real_number_is_an_angle(angle):
    assert kj.Circuit(2).rx(angle, np.int64(1)).to_ir() == kj.Circuit(2).rx(1.0, 1).to_ir()


def test_pauli_rotation():
    pauli = np.kron(Y, np.kron(np.eye(2), X))
    expected = math.cos(0.35) * np.eye(8) - 1j * math.sin(0.35) * pauli
    assert_allclose(matrix_of(kj.Circuit(3).pauli_rotation(0.7, "X0 Y2")), expected, atol=1e-14)


def test_the_first_qubit_of_a_matrix_is_its_lowest_bit():
    assert_allclose(matrix_of(kj.Circuit(2).unitary(np.kron(Y, Z), [1, 0])), np.kron(Z, Y), atol=1e-14)
    assert_allclose(matrix_of(kj.Circuit(1).unitary(Y.T, 0)), -Y, atol=1e-14)


def test_controls():
    expected = np.eye(8)[[0, 5, 2, 3, 4, 1, 6, 7]]
    assert_allclose(matrix_of(kj.Circuit(3).x(2).controlled_by([0, 1], [1, 0])), expected, atol=1e-14)
    controlled = kj.Circuit(2).ry(0.3, 0).controlled_by(1)
    assert_allclose(matrix_of(controlled), matrix_of(kj.Circuit(2).cry(0.3, 1, 0)), atol=1e-14)


def test_measure_and_reset():
    circuit = kj.Circuit(2).x(0).measure(0, 2).measure(1)
    assert (circuit.num_qubits, circuit.num_bits, circuit.num_operations) == (2, 3, 3)
    assert kj.compile(circuit).counts(shots=5) == {"100": 5}
    assert circuit.reset(1).to_ir().split()[-2:] == ["reset", "q1"]


def test_parameters_keep_their_order():
    circuit = kj.Circuit(1)
    circuit.parameter("t")
    assert circuit.parameters("θ", (2, 2)).shape == (2, 2)
    circuit.parameters("none", 0)
    circuit.parameters("a", 1)
    program = kj.compile(circuit)
    shapes = [("t", ()), ("θ", (2, 2)), ("none", (0,)), ("a", (1,))]
    assert list(program.parameter_shapes.items()) == list(circuit.parameter_shapes.items()) == shapes
    assert program.parameter_names == ["t", "θ[0,0]", "θ[0,1]", "θ[1,0]", "θ[1,1]", "a[0]"]


def test_qasm_from_text_bytes_and_files(tmp_path):
    path = tmp_path / "bell é.qasm"
    path.write_bytes(BELL.encode("utf-16"))
    sources = [BELL, BELL.encode("utf-8-sig"), "\ufeff" + BELL]
    for circuit in [*map(kj.Circuit.from_qasm, sources), kj.Circuit.load(path), kj.Circuit.load(str(path))]:
        assert_allclose(kj.compile(circuit).state(), np.array([1, 0, 0, 1]) / math.sqrt(2), atol=1e-14)


def test_a_fault_in_text_has_its_place():
    with pytest.raises(kj.InputError, match=r"mine\.qasm:2:1: .*nope") as caught:
        kj.Circuit.from_qasm(BELL + "\nnope q[0];", path="mine.qasm")
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), again.line, again.column, str(again)) == (kj.InputError, 2, 1, str(caught.value))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_copies_are_exact_and_independent(duplicate):
    circuit = kj.Circuit(2).ry(0.1, 1).unitary(Y, 0)
    circuit.rx(np.sin(circuit.parameters("w", (1, 2))[0, 1]), 0)
    program = kj.compile(circuit, ["Z0", [(0.3, "X1"), (2, "")]], precision="single", specialize="never")
    other = duplicate(circuit)
    assert other.to_ir() == circuit.to_ir()
    circuit.x(0)
    assert other.num_operations == 3

    twin = duplicate(program)
    assert (twin.dtype, twin.parameter_shapes, twin.hash) == (np.complex64, {"w": (1, 2)}, program.hash)
    assert_array_equal(twin.expectation([0.0, 0.5]), program.expectation([0.0, 0.5]))


def test_draw_names_the_gates():
    assert "rzz" in kj.Circuit(2).rzz(0.5, 0, 1).draw().lower()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c: kj.Circuit(-1), "negative"),
        (lambda c: kj.Circuit("2"), "integer"),
        (lambda c: c.h(2), "qubit"),
        (lambda c: c.h(-1), "negative"),
        (lambda c: c.h(2**32), "at most"),
        (lambda c: c.cx(1, 1), "qubit"),
        (lambda c: c.rx(0, 0.5), "qubit must be an integer"),
        (lambda c: c.rx(10**400, 0), "real number"),
        (lambda c: c.rx(1j, 0), "real number"),
        (lambda c: c.rx(np.complex64(1j), 0), "real number"),
        (lambda c: c.rx("1", 0), "real number"),
        (lambda c: c.rx([[1], [1, 2]], 0), "real number"),
        (lambda c: c.rx(np.ones(1), 0), "real number"),
        (lambda c: c.rx(math.nan, 0), "finite"),
        (lambda c: c.rx(kj.Circuit(1).parameter("t"), 0), "another circuit"),
        (lambda c: kj.Circuit(1).parameter("t") + kj.Circuit(1).parameter("t"), "another circuit"),
        (lambda c: math.sin(kj.Circuit(1).parameter("t")), "np.sin"),
        (lambda c: bool(kj.Circuit(1).parameter("t")), "branch"),
        (lambda c: c.gate("nope", [], [0]), "nope"),
        (lambda c: c.gate("h\0", [], [0]), "NUL"),
        (lambda c: c.gate("h", [], range(99)), "99"),
        (lambda c: c.parameter(3), "name"),
        (lambda c: c.parameters("w", (2, -1)), "negative"),
        (lambda c: c.unitary(np.eye(2), [0, 1]), r"\(4, 4\)"),
        (lambda c: c.unitary(np.ones((2, 2)), [0]), "unitary"),
        (lambda c: c.pauli_rotation(1, "Q0"), "Q"),
        (lambda c: c.controlled_by(1, 2), "0 or 1"),
        (lambda c: c.controlled_by(1, [0, 1]), "2 values"),
        (lambda c: kj.Circuit.load("missing.qasm"), r"missing\.qasm"),
        (lambda c: kj.Circuit.load("a\0b"), "not a path"),
        (lambda c: kj.Circuit.from_qasm(None), "text"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, message):
    circuit = kj.Circuit(2).h(0)
    with pytest.raises(ValueError, match=message) as caught:
        mistake(circuit)
    assert isinstance(caught.value, kj.Error)
    assert circuit.to_ir() == kj.Circuit(2).h(0).to_ir()
