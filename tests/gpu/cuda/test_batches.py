"""The rows of a batch, the branches of a dynamic circuit and the shots of a wave share their launches."""

import re

import numpy as np
import pytest

import ketjit as kj
import pairings
from gpu_programs import (
    PRECISIONS,
    ansatz,
    close,
    count_warm_call,
    on_device,
    pairs,
    random_states,
    wide_active_part,
)
from pairings import OBSERVABLES


def like(x, length):
    return np.random.default_rng(length).normal(size=(len(x), length))


def joined(results):
    return np.concatenate(results, axis=-1)


# Each takes a program, the rows, and keywords for the initial state.
READOUTS = {
    "state": lambda p, x, **k: p.state(x, **k),
    "amplitudes": lambda p, x, **k: p.amplitudes(x, [5, 0, 7], **k),
    "probabilities": lambda p, x, **k: p.probabilities(x, **k),
    "marginal": lambda p, x, **k: p.probabilities(x, [2, 0], **k),
    "sample": lambda p, x, **k: p.sample(x, 100, seed=4, **k),
    "counts": lambda p, x, **k: [max(row.values()) for row in p.counts(x, 100, seed=4, **k)],
    "expectation": lambda p, x, **k: p.expectation(x, **k),
    "estimate": lambda p, x, **k: p.expectation(x, shots=100, seed=4, **k),
    "variance": lambda p, x, **k: p.variance(x, **k),
    "small density matrix": lambda p, x, **k: p.density_matrix(x, [1], **k),
    "density matrix": lambda p, x, **k: p.density_matrix(x, [4, 0, 1, 3, 2], **k),
    "unitary": lambda p, x: p.unitary(x),
    "jacobian": lambda p, x, **k: p.jacobian(x, **k),
    "vjp": lambda p, x, **k: joined(p.vjp(x, like(x, 3), **k)),
    "jvp": lambda p, x, **k: joined(p.jvp(x, like(x, x.shape[1]) * (np.arange(x.shape[1]) < 4), **k)),
    "hvp": lambda p, x, **k: p.hvp(x, like(x, 3), like(x, x.shape[1]), **k),
    "hessian": lambda p, x, **k: p.hessian(x, ["w[0,0]", "w[0,2]"], **k),
    "metric": lambda p, x, **k: p.metric(x, **k),
    "parameter shift": lambda p, x, **k: p.jacobian(x, "parameter-shift", **k),
    "shifts with shots": lambda p, x, **k: p.jacobian(x, "parameter-shift", shots=20, seed=4, **k),
    "jacobian of probabilities": lambda p, x, **k: p.jacobian(x, probabilities=[0, 3, 1, 2], **k),
    "jacobian of variances": lambda p, x, **k: p.jacobian(x, variances=True, **k),
    "vjp of the state": lambda p, x, **k: joined(p.vjp(x, like(x, 1 << p.num_qubits), state=True, **k)),
}
OF_PURE_STATES = {"state", "amplitudes", "unitary", "metric", "jacobian of variances", "vjp of the state"}


def pure(qubits, rows):
    return ansatz(qubits, 1)[0], {}


def from_a_state(qubits, rows):
    return ansatz(qubits, 1)[0], {"initial_state": random_states((1 << qubits,))}


def from_states(qubits, rows):
    return ansatz(qubits, 1)[0], {"initial_state": random_states((rows, 1 << qubits))}


def noisy(qubits, rows):
    return ansatz(qubits, 1)[0].amplitude_damp(0.2, 1).cx(1, 2).depolarize(0.1, 2), {}


def noisy_from_states(qubits, rows):
    return noisy(qubits, rows)[0], from_states(qubits, rows)[1]


def cases(*kinds):
    return [
        (kind, name)
        for kind in kinds
        for name in READOUTS
        if not (name in OF_PURE_STATES and "noisy" in kind.__name__)
        and not (name == "unitary" and kind is not pure)
    ]


@pytest.mark.parametrize(("kind", "readout"), cases(pure, from_a_state, from_states, noisy))
def test_a_batch_does_not_wait_by_the_row(standin, kind, readout):
    qubits = 5 if kind is noisy else 6 if readout == "unitary" else 10
    circuit, keywords = kind(qubits, 256)
    program = kj.compile(circuit, OBSERVABLES, backend="cuda", specialize="never")
    x = np.random.default_rng(0).normal(size=(256, qubits))
    launches, waits, allocations = count_warm_call(standin, lambda: READOUTS[readout](program, x, **keywords))
    assert launches <= 1 + 8
    assert waits <= 2
    assert allocations == 0


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_noisy_jvp_does_not_wait_by_the_string(standin, precision):
    """Its tangent moves so many angles that a gradient for each string costs less than shifts."""
    circuit, x = ansatz(3, 6)
    circuit.amplitude_damp(0.2, 1).cx(1, 2).depolarize(0.1, 2)
    gpu = kj.compile(circuit, OBSERVABLES, backend="cuda", precision=precision)
    reference, rows = kj.compile(circuit, OBSERVABLES, backend="reference"), like(range(256), len(x))
    values, changes = gpu.jvp(rows[:3], rows[3:6])
    close(values, reference.expectation(rows[:3]), precision)
    close(
        changes,
        np.einsum("rmw,rw->rm", reference.jacobian(rows[:3], "parameter-shift"), rows[3:6]),
        precision,
    )
    assert count_warm_call(standin, lambda: gpu.jvp(rows, rows))[1] <= 2


@pytest.mark.parametrize("qubits", [3, 10])
@pytest.mark.parametrize(
    ("readout", "options"),
    [
        ("expectation", {}),
        ("jacobian", {}),
        ("state", {}),
        ("probabilities", {}),
        ("probabilities", {"qubits": [2, 0]}),
        ("amplitudes", {"indices": [5, 0, 7]}),
        ("sample", {"shots": 100, "seed": 4}),
    ],
)
def test_a_batch_of_256_is_right_in_the_call_that_is_counted(standin, qubits, readout, options):
    circuit, x = ansatz(qubits, layers=1)
    rows = np.random.default_rng(0).normal(size=(256, len(x)))
    gpu, cpu = (
        kj.compile(circuit, ["Z0 + X2"], backend=name, specialize="now", engine="statevector")
        for name in ("cuda", "cpu")
    )
    getattr(gpu, readout)(rows, **options)
    standin.clear_counts()
    close(getattr(gpu, readout)(rows, **options), getattr(cpu, readout)(rows, **options))
    assert standin.launches <= 1 + 8
    assert standin.synchronisations <= 2
    assert (standin.allocations, standin.pageable_bytes) == (0, 0)


@pytest.mark.parametrize(("kind", "readout"), cases(pure, from_states, noisy, noisy_from_states))
def test_each_row_of_a_batch_has_its_own_result(kind, readout):
    circuit, keywords = kind(5, 3)
    gpu, cpu = (kj.compile(circuit, OBSERVABLES, backend=name) for name in ("cuda", "cpu"))
    x = np.random.default_rng(0).normal(size=(3, 5))
    close(READOUTS[readout](gpu, x, **keywords), READOUTS[readout](cpu, x, **keywords))


@pytest.mark.parametrize("readout", ["expectation", "probabilities", "jacobian", "sample"])
def test_tables_go_up_from_pinned_memory(standin, readout):
    program = kj.compile(ansatz(6, 1)[0], OBSERVABLES, backend="cuda", specialize="now")
    assert count_warm_call(standin, lambda: READOUTS[readout](program, np.ones((256, 6))))[1] <= 2
    assert (standin.bytes_to_device > 0, standin.pageable_bytes) == (True, 0)


def test_the_stages_of_a_deep_gradient_share_their_sums(standin):
    circuit, x = ansatz(14, 8)
    program = kj.compile(circuit, ["Z0 + X13"], backend="cuda", engine="statevector", tile_qubits=9)
    stages = len(re.findall(r"^stage \d+", program.emit("plan", "jacobian"), re.MULTILINE))
    launches, waits, _ = count_warm_call(standin, lambda: program.jacobian([x] * 256))
    assert 8 < stages <= launches <= stages + 8
    assert waits <= 2


def test_shared_sums_reach_their_own_results():
    """The stages have from 1 to 2^7 warps in a row."""
    circuit, x = ansatz(14, 2)
    gpu = kj.compile(
        circuit, ["Z0 + X13 + Z6"], backend="cuda", disable="cones", engine="statevector", tile_qubits=8
    )
    rows = [x, -x, 2 * x]
    close(gpu.jacobian(rows), kj.compile(circuit, ["Z0 + X13 + Z6"], backend="reference").jacobian(rows))


@pytest.mark.parametrize(
    ("readout", "shares_angles"),
    [("expectation", True), ("jacobian", True)]
    + [(name, False) for name in ("expectation", "jacobian", "vjp", "hvp")]
    + [(name, False) for name in ("amplitudes", "probabilities", "marginal", "sample", "density matrix")],
)
def test_initial_states_on_the_device_are_checked_together(standin, readout, shares_angles):
    circuit, x = ansatz(5, 1)
    gpu, cpu = (kj.compile(circuit, OBSERVABLES, backend=name) for name in ("cuda", "cpu"))
    states, rows = random_states((256, 32)), x if shares_angles else np.tile(x, (256, 1))
    given = on_device(states)
    standin.clear_counts()
    found = READOUTS[readout](gpu, rows, initial_state=given)
    assert standin.synchronisations == 2
    close(found, READOUTS[readout](cpu, rows, initial_state=states))
    states[200] *= 2
    with pytest.raises(kj.InputError, match="row 200 has norm 2"):
        READOUTS[readout](gpu, rows, initial_state=on_device(states))


@pytest.mark.parametrize("kind", [pure, noisy])
@pytest.mark.parametrize("readout", ["marginal", "sample", "expectation"])
def test_a_run_is_waited_for_with_its_reading_even_if_that_fails(standin, kind, readout):
    program, x = kj.compile(kind(3, 2)[0], OBSERVABLES, backend="cuda", specialize="never"), np.ones((2, 3))
    expected = READOUTS[readout](program, x)
    standin.clear_counts()
    READOUTS[readout](program, x)
    calls, held, unwaited = standin.calls, standin.allocated_bytes, 0
    assert (standin.synchronisations, standin.unfinished) == (1, 0)
    for failing in range(1, calls + 1):
        standin.clear_counts()
        standin.failing_call = failing
        with pytest.raises(kj.Error, match="a planted failure"):
            READOUTS[readout](program, x)
        unwaited += standin.unfinished > 0
    standin.failing_call = 0
    assert unwaited <= 2  # The wait itself failed, or the entry to its context.
    assert np.array_equal(READOUTS[readout](program, x), expected)
    assert standin.allocated_bytes == held


@pytest.mark.parametrize(
    ("engine", "readout", "is_dynamic"),
    [("density", "jacobian", False), ("trajectories", "sample", False), ("density", "sample", True)],
)
def test_a_failure_at_any_call_of_a_noisy_batch_leaves_nothing_behind(standin, engine, readout, is_dynamic):
    circuit = kj.Circuit(3)
    for angle in circuit.parameters("w", 4):
        circuit.rx(angle, 0).crx(0.6, 0, 1).depolarize(0.75, 1).crx(0.5, 1, 2)
    if is_dynamic:
        pairings.feed_forward(circuit)
    program = kj.compile(circuit, OBSERVABLES, backend="cuda", specialize="never", engine=engine)
    x = like(range(2), 4)
    program.release_memory()
    held = standin.allocated_bytes
    expected = READOUTS[readout](program, x)
    standin.clear_counts()
    READOUTS[readout](program, x)
    standin.only_counts = readout == "jacobian"  # Its calls do not depend on any result.
    for failing in range(1, standin.calls + 1):
        standin.clear_counts()
        standin.failing_call = failing
        with pytest.raises(kj.Error, match="a planted failure"):
            READOUTS[readout](program, x)
    standin.failing_call = standin.only_counts = 0
    assert np.array_equal(READOUTS[readout](program, x), expected)
    program.release_memory()
    assert standin.allocated_bytes == held


def test_a_run_of_which_nothing_is_read_is_waited_for(standin):
    program = kj.compile(ansatz(3, 1)[0], backend="cuda")
    count_warm_call(standin, lambda: program.amplitudes(np.ones(3), []))


@pytest.mark.parametrize("kind", ["static", "damped", "feed-forward", "noisy feed-forward", "matrix input"])
def test_every_engine_finds_initial_states_on_the_device(kind):
    readouts = [name for name in pairings.EXACT if " of " not in name] + ["vjp of state", "state of a shot"]
    states = random_states((2, 8))
    pairings.compare_engines(kind, (2,), states, on_device(states), readouts, backend="cuda")


def test_unitaries_whose_matrices_differ_by_row():
    circuit = kj.Circuit(2)
    circuit.ry(circuit.parameter("t"), 0).matrix_input("u", [1])
    x = {"t": [0.1, 0.2], "u": [np.eye(2), [[0, 1j], [1, 0]]]}
    close(kj.compile(circuit, backend="cuda").unitary(x), kj.compile(circuit).unitary(x))


def wide_chain(qubits):
    circuit = kj.Circuit(qubits).h(0)
    for qubit in range(qubits - 1):
        circuit.cx(qubit, qubit + 1)
    for qubit, angle in enumerate(circuit.parameters("w", qubits)[:4]):
        circuit.rx(angle, qubit).depolarize(0.1, qubit).cx(qubit, qubits - 1)
    return circuit


@pytest.mark.parametrize(
    ("make", "engine", "readout"),
    [(pairs, "statevector", name) for name in ("amplitudes", "marginal", "sample", "jacobian", "variance")]
    + [(wide_chain, "clifford", name) for name in ("expectation", "jacobian", "jvp", "hvp")],
)
def test_pieces_and_paths_take_all_the_rows_at_once(standin, make, engine, readout):
    observables = ["Z0 Z1 + Z2 Z3", "Z1 Z2", "Z3 Z39"]
    gpu, cpu = (kj.compile(make(40), observables, backend=name, engine=engine) for name in ("cuda", "cpu"))
    x = np.random.default_rng(0).normal(size=(256, 40))
    close(READOUTS[readout](gpu, x[:3]), READOUTS[readout](cpu, x[:3]))
    one, many = (count_warm_call(standin, lambda r=r: READOUTS[readout](gpu, r)) for r in (x[:1], x))
    assert one == many
    assert many[1] <= 8


def test_the_histories_of_a_noisy_circuit_are_sampled_together(standin):
    circuit, x = ansatz(5, 1)
    for qubit in range(5):
        circuit.depolarize(0.3, qubit).amplitude_damp(0.1, qubit).crx(0.5, qubit, (qubit + 1) % 5)
    gpu, cpu = (kj.compile(circuit, backend=name, engine="trajectories") for name in ("cuda", "cpu"))
    assert np.array_equal(gpu.sample(x, 150, seed=1), cpu.sample(x, 150, seed=1))
    assert standin.synchronisations <= 8


@pytest.mark.parametrize("readout", ["sample", "estimate"])
@pytest.mark.parametrize(("damping", "most_waits"), [(0, 2), (0.1, 8)])
def test_trajectories_do_not_wait_by_the_row(standin, readout, damping, most_waits):
    """Damping rejects some histories, so a few rows need further rounds."""
    circuit, _ = ansatz(3, 1)
    circuit.depolarize(0.02, 0).amplitude_damp(damping, 1).crx(0.5, 0, 1).crx(0.5, 1, 2)
    gpu, cpu = (kj.compile(circuit, OBSERVABLES, backend=b, engine="trajectories") for b in ("cuda", "cpu"))
    x = like(range(256), 3)
    READOUTS[readout](gpu, x)
    standin.clear_counts()
    close(READOUTS[readout](gpu, x), READOUTS[readout](cpu, x))
    assert 0 < standin.synchronisations <= most_waits
    assert standin.launches <= (1 + 8) * most_waits / 2
    assert standin.allocations == 0


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("rate", "rows"), [(0.01, 1), (0.01, 3), (0.75, 1), (0.75, 3)])
def test_a_noisy_gradient_keeps_its_matrices_on_the_device(standin, rate, rows, precision):
    """The higher rate has no inverse, so the gradient needs checkpoints."""
    circuit = kj.Circuit(6)
    for layer in circuit.parameters("w", (5, 6)):
        for qubit, angle in enumerate(layer):
            circuit.ry(angle, qubit).crx(0.8, qubit, (qubit + 1) % 6)
        circuit.depolarize(rate, 2)
    gpu = kj.compile(circuit, OBSERVABLES, backend="cuda", precision=precision, specialize="never")
    x, weights = like(range(rows), 30), like(range(rows), 3)
    standin.clear_counts()
    found = joined(gpu.vjp(x, weights))
    assert standin.bytes_to_host < rows * (4 * 2**6 * 16 + 512)  # The entries of 4 strings, and the sums.
    assert standin.pageable_bytes == 0
    close(found, joined(kj.compile(circuit, OBSERVABLES, backend="reference").vjp(x, weights)), precision)
    assert count_warm_call(standin, lambda: gpu.vjp(x, weights))[2] == 0


def test_a_noisy_gradient_uses_the_host_if_the_device_has_no_room_for_all_its_vectors(standin):
    circuit, x = ansatz(8, 1)
    for qubit in range(8):
        circuit.amplitude_damp(0.1, qubit).crx(0.5, qubit, (qubit + 1) % 8)
    gpu, cpu = (kj.compile(circuit, ["Z0 X7"], backend=name, specialize="never") for name in ("cuda", "cpu"))
    gpu.release_memory()
    standin.memory_bytes = standin.allocated_bytes + 3 * 4**8 * 16
    close(gpu.jacobian(x), cpu.jacobian(x))
    assert standin.bytes_to_host >= 4**8 * 16


@pytest.mark.parametrize(("seed", "precision"), [(0, "double"), (1, "single")])
def test_a_large_active_part_is_sampled_on_the_device(standin, seed, precision):
    options = {"engine": "clifford", "precision": precision}
    gpu, cpu = (kj.compile(wide_active_part(seed), backend=name, **options) for name in ("cuda", "cpu"))
    assert np.array_equal(gpu.sample([0.7], 3, seed=1), cpu.sample([0.7], 3, seed=1))
    assert 0 < standin.bytes_to_host < 2000
    assert ".entry" in gpu.emit("asm")
    few, many = (count_warm_call(standin, lambda n=n: gpu.sample([0.7], n)) for n in (33, 64))
    assert few == many
    assert count_warm_call(standin, lambda: gpu.sample([0.7], 1000, seed=1))[2] == 0


def measured(qubits, levels):
    circuit, x = ansatz(qubits, layers=1)
    for level in range(levels):
        qubit, other = level % qubits, (level + 1) % qubits
        circuit.ry(1.3, qubit).measure(qubit, level)
        with circuit.if_bits(level, 1):
            circuit.rx(0.7, other)
        circuit.reset(qubit).cx(other, qubit)
    return circuit.h(0).measure(0, levels).measure(1, levels + 1), x


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    ("readout", "options"),
    [
        ("sample", {"shots": 1000, "seed": 1}),
        ("expectation", {"shots": 300, "seed": 1}),
        ("expectation", {}),
        ("probabilities", {}),
    ],
)
def test_a_dynamic_circuit_does_not_wait_by_the_branch(standin, readout, options, precision):
    launches = []
    for levels in (3, 5, 7):
        circuit, x = measured(4, levels)
        settings = {"precision": precision, "engine": "statevector", "disable": "defer"}
        gpu, cpu = (kj.compile(circuit, ["Z2 + X3"], backend=name, **settings) for name in ("cuda", "cpu"))
        standin.clear_counts()
        close(getattr(gpu, readout)(x, **options), getattr(cpu, readout)(x, **options), precision)
        launches.append(standin.launches)
    assert max(np.diff(launches)) <= 2 * 16


@pytest.mark.parametrize("kind", [pure, from_a_state, from_states])
@pytest.mark.parametrize("readout", ["expectation", "marginal", "sample", "estimate", "jacobian", "variance"])
def test_a_dynamic_circuit_does_not_wait_by_the_row(standin, readout, kind):
    circuit, x = measured(3, 2)
    settings = {"engine": "statevector", "disable": "defer", "specialize": "never"}
    gpu, cpu = (kj.compile(circuit, OBSERVABLES, backend=name, **settings) for name in ("cuda", "cpu"))
    waits = []
    for rows in 4, 32:
        x, keywords = like(range(rows), 3), kind(3, rows)[1]
        standin.clear_counts()
        close(READOUTS[readout](gpu, x, **keywords), READOUTS[readout](cpu, x, **keywords))
        waits.append(standin.synchronisations)
    assert waits[0] == waits[1]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "readout", ["expectation", "probabilities", "small density matrix", "sample", "estimate"]
)
def test_noisy_branches_wait_by_neither_the_branch_nor_the_row(standin, readout, precision):
    waits = []
    for levels, rows in (1, 2), (2, 2), (3, 2), (3, 8):
        circuit = kj.Circuit(2).h(1).amplitude_damp(0.2, 1).compose(measured(2, levels)[0])
        settings = {"precision": precision, "engine": "density", "disable": "defer", "specialize": "never"}
        gpu, cpu = (kj.compile(circuit, ["Z0", "X1", "Z1"], backend=b, **settings) for b in ("cuda", "cpu"))
        x, states = like(range(rows), 2), random_states((rows, 4))
        standin.clear_counts()
        close(*(READOUTS[readout](p, x, initial_state=states) for p in (gpu, cpu)), precision)
        waits.append(standin.synchronisations)
    assert waits[2] - waits[1] == waits[1] - waits[0]
    assert waits[3] == waits[2]


@pytest.mark.parametrize(("engine", "qubits"), [("statevector", 9), ("density", 4)])
def test_branches_wait_when_the_device_has_little_room(standin, engine, qubits):
    circuit, x = measured(qubits, 9)
    gpu, cpu = (kj.compile(circuit, backend=name, engine=engine) for name in ("cuda", "cpu"))
    gpu.release_memory()
    standin.memory_bytes = standin.allocated_bytes + (3 << 20)
    assert np.array_equal(gpu.sample(x, 1000, seed=2), cpu.sample(x, 1000, seed=2))
