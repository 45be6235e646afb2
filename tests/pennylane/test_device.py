"""Results against default.qubit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pennylane.exceptions import DeviceError, WireError
from scipy.sparse import csr_matrix
from scipy.stats import unitary_group

import ketjit as kj
import pennylane as qml
from ketjit.pennylane._gates import GATES

RNG = np.random.default_rng(0)
WIRES = ["a", 3, "t", 0, -2.5, "z"]


def both(function, *args, wires=WIRES, **settings):
    names = ("ketjit.qubit", "default.qubit")
    return [qml.QNode(function, qml.device(name, wires=wires), **settings)(*args) for name in names]


def agree(function, *args, **settings):
    ours, theirs = both(function, *args, **settings)
    for got, expected in zip(*((r if isinstance(r, tuple) else (r,)) for r in (ours, theirs)), strict=True):
        # For some measurements default.qubit drops the axis of a batch of one.
        assert np.shape(got) in (np.shape(expected), (*np.shape(args[0] if args else 0), *np.shape(expected)))
        assert_allclose(np.reshape(got, np.shape(expected)), expected, atol=1e-10, rtol=0)


def random_state(wires, *batch):
    state = RNG.normal(size=(*batch, 2**wires)) + 1j * RNG.normal(size=(*batch, 2**wires))
    return state / np.linalg.norm(state, axis=-1, keepdims=True)


def instance(kind):
    count = kind.num_params if isinstance(kind.num_params, int) else 0
    width = kind.num_wires if isinstance(kind.num_wires, int) else 1
    return kind(*RNG.uniform(-4, 4, count), wires=[WIRES[i] for i in (2, 0, 3, 1)[:width]])


A, B, C, D, E, F = ([wire] for wire in WIRES)
OPERATORS = [
    *(instance(kind) for kind in GATES if kind not in (qml.Barrier, qml.WireCut)),
    qml.PauliRot(0.3, "XIYZ", A + B + D + C),
    qml.PauliRot(0.3, "II", A + B),
    qml.MultiRZ(0.4, A + C + D),
    qml.FermionicSingleExcitation(0.7, B + A),
    qml.FermionicSingleExcitation(0.7, B + A + D + C),
    qml.FermionicDoubleExcitation(0.7, A + B, C + D),
    qml.FermionicDoubleExcitation(0.7, A + B + E, C + D),
    qml.FermionicDoubleExcitation(0.7, A + B, C + E + D),
    qml.QubitUnitary(unitary_group.rvs(4, random_state=1), D + A),
    qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4)), D + A),
    qml.ControlledQubitUnitary(unitary_group.rvs(2, random_state=1), D + B + A, control_values=[0, 1]),
    qml.MultiControlledX(D + B + A + C, control_values=[0, 1, 0]),
    qml.SpecialUnitary(RNG.normal(size=15), A + B),
    qml.PCPhase(0.3, 3, A + B),
    qml.BlockEncode([[0.1, 0.2], [0.3, 0.4]], A + B),
    qml.QFT(A + B + C + D),
    qml.GroverOperator(A + B + C + D),
    qml.evolve(qml.X(A) @ qml.Y(B), 0.3),
    qml.evolve(qml.X(A) + qml.Z(A) @ qml.Y(B), 0.3),
    qml.pow(qml.SWAP(A + B), 0.3),
    qml.RX(0.2, A) @ qml.CNOT(A + B),
    qml.QubitCarry(A + B + C + D),
    qml.exp(qml.X(A) @ qml.Y(B) - qml.Z(A) @ qml.Z(B) + qml.I(A), 0.3j),
    *(
        qml.TrotterProduct(qml.X(A) + 0.4 * qml.Z(A) @ qml.Y(B) + qml.Y(A), 0.7, 3, order)
        for order in (1, 2, 4)
    ),
    qml.exp(qml.X(A), -0.3),
    qml.QubitUnitary(0.707 * np.array([[1, 1], [1, -1]]), B),
    qml.QubitUnitary(csr_matrix(unitary_group.rvs(4, random_state=3)), B + A),
]


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_an_operator_and_its_adjoint_and_control(op):
    state = random_state(6)

    def circuit(wrap):
        qml.StatePrep(state, WIRES)
        wrap(lambda: qml.apply(op))()
        return qml.state()

    for wrap in (lambda f: f, qml.adjoint, lambda f: qml.ctrl(qml.adjoint(f), F, [0])):
        agree(circuit, wrap)


@pytest.mark.parametrize("seed", range(10))
def test_random_layers(seed):
    weights = np.random.default_rng(seed).uniform(-3, 3, (4, 12))

    def circuit():
        qml.RandomLayers(weights, range(seed + 1), seed=seed)
        return qml.state()

    agree(circuit, wires=None if seed % 2 else seed + 2)


HERMITIAN = (lambda m: m + m.conj().T)(unitary_group.rvs(4, random_state=2))
WIDE = (lambda m: m + m.conj().T)(unitary_group.rvs(16, random_state=2))
SUM = qml.Hamiltonian([0.5, -2, 3], [qml.X(A) @ qml.Z(C), qml.Y(B) @ qml.X(C), qml.I(A)])
OBSERVABLES = [
    qml.Y(A),
    qml.Hadamard(B) @ qml.X(A),
    SUM,
    qml.Hermitian(HERMITIAN, C + A),
    qml.Hermitian(WIDE, C + A + B + D),
    qml.Projector([1, 0], B + A),
    qml.Projector(random_state(2), B + A),
    qml.Hermitian(HERMITIAN, C + A) @ qml.Z(B),
    2 * qml.Hermitian(HERMITIAN, C + A) + qml.Z(B),
]
MEASUREMENTS = [
    *(lambda o=o: qml.expval(o) for o in OBSERVABLES),
    *(lambda o=o: qml.var(o) for o in OBSERVABLES),
    lambda: qml.probs(wires=C + A),
    lambda: qml.probs(op=qml.X(B) @ qml.Y(A)),
    qml.probs,
]
EXACT = [
    lambda: qml.expval(qml.SparseHamiltonian(SUM.sparse_matrix(A + B + C), A + B + C)),
    qml.state,
    lambda: qml.density_matrix(C + A),
    lambda: qml.purity(A),
    lambda: qml.vn_entropy(B),
    lambda: qml.mutual_info(A, C),
]
STATES, random_state_of_all = random_state(2, 3), random_state(6, 2)
WEIGHTS = RNG.uniform(0, 3, (2, 4, 3))


def ansatz(x):
    qml.RY(x, A)
    qml.StronglyEntanglingLayers(WEIGHTS, WIRES[:4])


@pytest.mark.parametrize("x", [0.3, np.array([0.3]), np.array([0.1, 0.2, 0.9])])
def test_every_exact_measurement_alone_and_together(x):
    for chosen in [*([m] for m in MEASUREMENTS + EXACT), MEASUREMENTS + EXACT]:
        agree(lambda x, chosen=chosen: (ansatz(x), tuple(m() for m in chosen))[1], x)


@pytest.mark.parametrize("x", [0.3, np.array([0.1, 0.9])])
def test_estimates_from_a_shot_vector(x):
    def circuit(x):
        ansatz(x)
        return tuple(m() for m in MEASUREMENTS)

    exact = both(circuit, x)[1]
    entries = qml.QNode(circuit, qml.device("ketjit.qubit", wires=WIRES, seed=1), shots=[40000, 50000])(x)
    assert len(entries) == 2
    for entry in entries:
        for got, expected in zip(entry, exact, strict=True):
            assert np.shape(got) == np.shape(expected)
            assert_allclose(got, expected, atol=0.06, rtol=0.02)


def test_samples_share_their_shots_and_follow_the_seed():
    def circuit():
        qml.Hadamard(0)
        qml.CNOT([0, 1])
        return qml.sample(wires=[1, 2]), qml.sample(qml.Z(0)), qml.counts(), qml.counts(qml.X(0) @ qml.X(1))

    def run(seed):
        return qml.QNode(circuit, qml.device("ketjit.qubit", wires=3, seed=seed), shots=100)()

    bits, signs, counts, parities = run(1)
    assert (bits.shape, bits.dtype) == ((100, 2), np.int64)
    assert_allclose(signs, 1 - 2 * bits[:, 0])
    assert counts == {"000": 100 - bits.sum(), "110": bits.sum()}
    assert parities == {1.0: 100}
    assert np.array_equal(run(1)[0], bits)
    assert not np.array_equal(run(2)[0], bits)


def test_shadows():
    @qml.qnode(qml.device("ketjit.qubit", seed=1), shots=3000)
    def circuit():
        qml.Hadamard(0)
        return qml.classical_shadow([0]), qml.shadow_expval(qml.X(0))

    shadow, value = circuit()
    assert shadow.shape == (2, 3000, 1)
    assert value == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda: qml.StatePrep(STATES[0], D + A),
        lambda: qml.StatePrep(STATES, D + A),
        lambda: (qml.Hadamard(B), qml.StatePrep(STATES[0], D + A)),
        lambda: qml.AmplitudeEmbedding([1, 2, 3], A + B, pad_with=0),
        lambda: qml.StatePrep([0.707, 0.707], B),
        lambda: qml.StatePrep(csr_matrix(STATES[0]), D + A),
        lambda: qml.StatePrep(random_state_of_all, WIRES[::-1]),
        lambda: qml.CosineWindow(A + B),
        lambda: qml.BasisState(np.array([1, 0, 1]), D + A + B),
        lambda: qml.BasisEmbedding(6, D + A + B),
        lambda: qml.QubitUnitary(unitary_group.rvs(2, size=3, random_state=1), A),
    ],
)
def test_state_preparation(prepare):
    agree(lambda: (prepare(), qml.RX(0.3, A), qml.state())[2])


def teleport(x, postselect=None):
    qml.RY(x, "a")
    qml.Hadamard("b")
    qml.CNOT(["b", "c"])
    qml.CNOT(["a", "b"])
    qml.RY(1.0, "a")
    first, second = qml.measure("a", reset=True), qml.measure("b", postselect=postselect)
    qml.cond(second, qml.X)("c")
    qml.cond(first + second == 1, qml.RX, qml.RY)(x, "c")
    qml.CNOT(["c", "a"])
    return first, second


@pytest.mark.parametrize("postselect", [None, 1])
@pytest.mark.parametrize("statistics", [False, True])
@pytest.mark.parametrize(
    ("method", "shots"),
    [(None, None), ("tree-traversal", None), (None, 20000), ("deferred", 20000), ("tree-traversal", 20000)],
)
def test_mid_circuit_measurement(method, shots, statistics, postselect):
    def circuit():
        first, second = teleport(0.7, postselect)
        results = [qml.expval(qml.X("c") + qml.Z("a")), qml.probs(["a", "c"])]
        if statistics:
            results += [qml.expval(first + 2 * second), qml.probs(op=[first, second]), qml.var(first)]
        return results

    tape = qml.tape.make_qscript(circuit)()
    numbered = qml.map_wires(tape, {"a": 0, "b": 1, "c": 2})[0]
    (expected,) = qml.execute(numbered, qml.device("default.qubit"))
    device = qml.device("ketjit.qubit", wires=["c", "b", "a"], seed=1)
    results = qml.QNode(circuit, device, shots=shots, mcm_method=method)()
    for got, wanted in zip(results, expected, strict=True):
        assert_allclose(got, wanted, atol=0.04 if shots else 1e-10)


@pytest.mark.parametrize(("mode", "filled"), [("hw-like", False), ("fill-shots", True)])
def test_postselected_shots(mode, filled):
    @qml.qnode(qml.device("ketjit.qubit", seed=1), shots=200, postselect_mode=mode)
    def circuit():
        first, second = teleport(0.7, 1)
        return qml.sample(second), qml.sample(wires="b"), qml.counts([first, second])

    outcomes, bits, counts = circuit()
    assert (len(outcomes) == 200) == filled
    assert outcomes.all()
    assert bits.all()
    assert set(counts) == {"01", "11"}
    assert sum(counts.values()) == len(bits) == len(outcomes)


def test_many_mid_circuit_measurements_take_no_more_wires():
    @qml.qnode(qml.device("ketjit.qubit", wires=1), shots=50)
    def circuit():
        for _ in range(60):
            qml.Hadamard(0)
            qml.cond(qml.measure(0), qml.X)(0)
        return qml.counts()

    assert circuit() == {"0": 50}


def test_snapshots():
    def circuit():
        qml.Hadamard(0)
        qml.Snapshot()
        qml.CNOT([0, 1])
        qml.Snapshot("z", qml.expval(qml.Z(0) @ qml.Z(1)))
        return qml.probs()

    names = ("ketjit.qubit", "default.qubit")
    ours, theirs = (qml.snapshots(qml.QNode(circuit, qml.device(name, wires=2)))() for name in names)
    assert list(ours) == list(theirs)
    for key in theirs:
        assert_allclose(ours[key], theirs[key], atol=1e-12)
    agree(circuit, wires=2)


def test_new_angles_and_batches_reuse_the_program(monkeypatch):
    def forbid(*_):
        raise AssertionError("an operator was hashed or compared")

    device = qml.device("ketjit.qubit", wires=WIRES)
    circuit = qml.QNode(lambda x: (ansatz(x), qml.expval(SUM))[1], device)
    circuit(0.1)
    before, tape = kj.stats(), qml.workflow.construct_tape(circuit, level="device")(np.arange(5.0))
    with qml.Tracker(device) as tracker:
        assert circuit(np.arange(5.0)).shape == (5,)
    assert tracker.totals["simulations"] == 1
    monkeypatch.setattr(qml.operation.Operator, "__hash__", forbid)
    monkeypatch.setattr(qml.operation.Operator, "__eq__", forbid)
    device.execute(tape)
    assert kj.stats()["programs_built"] == before["programs_built"]
    assert kj.stats()["programs_reused"] == before["programs_reused"]


def test_a_changed_matrix_or_coefficient_is_seen():
    for seed in (1, 2):
        matrix = unitary_group.rvs(2, random_state=seed)
        agree(lambda m=matrix, c=seed: (qml.QubitUnitary(m, A), qml.expval(c * qml.X(A)))[1])


def test_single_precision():
    device = qml.device("ketjit.qubit", wires=1, c_dtype=np.complex64)
    assert qml.QNode(lambda: qml.state(), device)().dtype == np.complex64


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        (qml.TShift(0), DeviceError, "TShift"),
        (qml.TRX(0.1, 0), DeviceError, "TRX"),
        (qml.Displacement(0.1, 0.2, 0), DeviceError, "Displacement"),
        (qml.QubitUnitary(np.full((2, 2), np.nan), 0), DeviceError, "QubitUnitary"),
        (qml.RZ(0.3j, 0), DeviceError, "RZ must be real"),
        (qml.X(5), WireError, "5"),
        (qml.RX(np.nan, 0), ValueError, "RX.*NaN"),
    ],
)
def test_what_is_refused(op, error, message):
    with pytest.raises(error, match=message):
        qml.QNode(lambda: (qml.apply(op), qml.expval(qml.Z(0)))[1], qml.device("ketjit.qubit", wires=2))()
