"""Registers, beside a plain NumPy state that is told their outcomes."""

import numpy as np
import pytest

import ketjit as kj


class Model:
    """Axis k of `psi` is the qubit `qubits[k]`."""

    def __init__(self):
        self.psi, self.qubits = np.array(1 + 0j), []

    def allocate(self, qubit, bit=0):
        self.psi = np.multiply.outer(self.psi, np.eye(2)[bit])
        self.qubits.append(qubit)

    def apply(self, matrix, qubits):
        axes, k = [self.qubits.index(q) for q in reversed(qubits)], len(qubits)
        moved = np.tensordot(matrix.reshape((2,) * 2 * k), self.psi, (range(k, 2 * k), axes))
        self.psi = np.moveaxis(moved, range(k), axes)

    def collapse(self, qubit, bit):
        half = self.psi.take(bit, self.qubits.index(qubit))
        self.psi = half / np.linalg.norm(half)
        self.qubits.remove(qubit)
        self.allocate(qubit, bit)

    def rows(self, qubits):
        axes = [self.qubits.index(q) for q in reversed(qubits)]
        return np.moveaxis(self.psi, axes, range(len(axes))).reshape(2 ** len(axes), -1)


def random_gate(random, register, model):
    name, (angles, width) = list(kj.gates().items())[random.integers(len(kj.gates()))]
    if 0 < width <= len(model.qubits):
        values, qubits = (
            random.normal(size=angles),
            random.choice(model.qubits, width, replace=False).tolist(),
        )
        getattr(register, name)(*values, *qubits)
        model.apply(
            kj.compile(kj.Circuit(width).gate(name, values, range(width)), backend="reference").unitary(),
            qubits,
        )


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-11), ("single", 1e-4)])
@pytest.mark.parametrize(("seed", "width"), [*((seed, 6) for seed in range(8)), (8, 15)])
def test_random_programs(seed, width, precision, tolerance):
    random, register, model = np.random.default_rng(seed), kj.Register(seed, precision=precision), Model()
    for turn in range(12):
        while len(model.qubits) < width:
            model.allocate(register.allocate())
        for qubit in model.qubits if turn % 4 == 0 else ():
            register.h(qubit)
            model.apply(np.array([[1, 1], [1, -1]]) / 2**0.5, [qubit])
        for _ in range(random.integers(15)):
            random_gate(random, register, model)
        a, b = random.choice(model.qubits, 2, replace=False).tolist()
        rho = model.rows([a, b]) @ model.rows([a, b]).conj().T
        if turn % 2:
            assert np.allclose(register.density_matrix([a, b]), rho, atol=tolerance)
            assert np.allclose(register.probabilities([a, b]), rho.diagonal(), atol=tolerance)
            assert register.expectation(f"2 X{a} Z{b}") == pytest.approx(
                4 * (rho[0, 1] - rho[2, 3]).real, abs=tolerance
            )
            assert np.allclose(register.state(), model.rows(register.qubits).ravel(), atol=tolerance)
        # Every fourth turn leaves nothing but a phase.
        for qubit in list(model.qubits) if turn % 4 == 3 else [a, b]:
            model.collapse(qubit, bit := register.measure(qubit))
            assert register.measure(qubit) == bit
            if turn % 4 == 3 or qubit == a:
                register.release(qubit)
                model.psi = model.psi[..., bit]
                model.qubits.pop()


def outcomes(register, count):
    qubit = register.allocate()
    return [register.reset(qubit).ry(1.0, qubit).measure(qubit) for _ in range(count)]


def test_outcomes_have_their_chances_and_a_seed_repeats_them():
    bits, chance = outcomes(kj.Register(1), 4000), np.sin(0.5) ** 2
    assert abs(np.mean(bits) - chance) < 5 * np.sqrt(chance / 4000)
    assert outcomes(kj.Register(1, threads=1), 200) == bits[:200]
    assert outcomes(kj.Register(), 200) != outcomes(kj.Register(), 200)


def test_a_loop_compiles_once_and_released_qubits_cost_nothing():
    register, random = kj.Register(2), np.random.default_rng(0)
    idle = [register.allocate() for _ in range(500)]
    data = register.allocate()
    for turn in range(200):
        helper = register.allocate()
        register.ry(random.normal(), data).h(helper).crz(random.normal(), helper, data).h(helper)
        register.release(helper)
        if turn == 0:
            built = kj.stats()["programs_built"]
    assert kj.stats()["programs_built"] == built
    assert register.qubits == [*idle, data]


def test_circuits_with_parameters_tables_and_noise():
    register, circuit = kj.Register(3), kj.Circuit(2)
    a, b, c = (register.allocate() for _ in range(3))
    circuit.ry(2 * circuit.parameter("t"), 0).cx(0, 1)
    register.apply(circuit, [c, a], [0.2]).apply(circuit.inverse(), [c, a], {"t": 0.2}).apply(
        circuit, [b, c], [0.5]
    )
    assert register.expectation(f"Z{c}") == pytest.approx(np.cos(1))
    register.prepare([0, 0.6, 0.8, 0], [b, c]).pauli_rotation(np.pi, f"X{a}")
    assert register.probabilities() == pytest.approx([0, 0, 0, 0.36, 0, 0.64, 0, 0])
    decays = sum(1 - register.reset(a).x(a).amplitude_damp(0.3, a).measure(a) for _ in range(1000))
    assert 230 < decays < 370


def test_a_refused_call_changes_nothing():
    register, rated = kj.Register(), kj.Circuit(1)
    a, b, gone = (register.allocate() for _ in range(3))
    register.release(gone)
    register.h(a)
    rated.x(0).depolarize(rated.parameter("p"), 0)
    for message, call in [
        ("qubit 2 has been released", lambda: register.cx(b, gone)),
        ("qubit 2 has been released", lambda: register.release(gone)),
        ("qubit 2 has been released", lambda: register.expectation("Z0 Z2")),
        ("qubit 2 has been released", lambda: register.unitary(np.eye(2), gone)),
        ("qubit 7 has not been allocated", lambda: register.measure(7)),
        ("twice", lambda: register.cx(b, b)),
        ("twice", lambda: register.probabilities([a, a])),
        ("finite", lambda: register.rx(np.nan, b)),
        ("'measure'", lambda: register.apply(kj.Circuit(1).x(0).measure(0), [b])),
        ("need 1 values", lambda: register.apply(rated, [b])),
        ("depolarize", lambda: register.apply(rated, [b], [1.5])),
        ("2 qubits cannot be applied to 1", lambda: register.apply(kj.Circuit(2), [b])),
    ]:
        with pytest.raises(kj.InputError, match=message):
            call()
    assert register.cx(a, b).probabilities() == pytest.approx([0.5, 0, 0, 0.5])
    assert register.allocate() == gone


def test_a_gate_that_would_not_fit_is_refused():
    register = kj.Register()
    qubits = [register.allocate() for _ in range(60)]
    with pytest.raises(kj.TooLargeError):
        register.pauli_rotation(0.1, " ".join(f"X{q}" for q in qubits))
    with pytest.raises(kj.TooLargeError):
        register.state()
    assert register.x(59).measure(59) == 1


def test_the_manual(check_manual):
    assert check_manual("register.md") >= 8
