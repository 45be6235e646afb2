"""Rows that have their own matrices, prepared states or wide channels still share their launches."""

import numpy as np
import pytest

import ketjit as kj
import pairings
from gpu_programs import close, count_warm_call, random_states
from pairings import OBSERVABLES, like, random_unitaries


def multiplied(*qubits):
    return lambda c, w: c.matrix_input("u", qubits)


def wide_channel(c, w):
    """Four independent flips are too many for a MAP, so its entries are numbers."""
    rate = 0.01 * w[1] * w[1] + 0.02
    return c.pauli_channel({"XIII": rate, "IXII": 0.1, "IIXI": 0.05, "XIIX": rate}, [3, 0, 2, 1])


# What stands between two layers of rotations. A state is prepared before them.
MIDDLES = {
    "one qubit": multiplied(1),
    "two qubits": multiplied(3, 0),
    "three qubits": multiplied(2, 4, 0),
    "four qubits": multiplied(1, 4, 0, 2),
    "controlled": lambda c, w: c.matrix_input("u", [1, 2, 0, 3]).controlled_by([4]),
    "beside shared tables": lambda c, w: (
        c.matrix_input("u", [1])
        .unitary(random_unitaries((), 16), range(4))
        .diagonal(np.exp(1j * np.arange(32)), range(5))
    ),
    "prepared": lambda c, w: c.t(0),
    "noisy": lambda c, w: c.matrix_input("u", [3, 0]).amplitude_damp(0.2, 0),
    "noisy, prepared": lambda c, w: c.depolarize(0.2, 1),
    "noisy, wide channel": wide_channel,
}


def make(kind):
    c = kj.Circuit(4 if "noisy" in kind else 5)
    if "prepared" in kind:
        c.prepare_input("psi", [3, 0, 2])
    w = c.parameters("w", 3)
    for qubit in range(c.num_qubits):
        c.ry(w[qubit % 2], qubit).cx(qubit, (qubit + 1) % c.num_qubits)
    MIDDLES[kind](c, w)
    return c.ry(w[2], 1).cx(1, 0).cx(3, 2).rx(w[0], 0)


def inputs_of(circuit, sets):
    """Rows that have the same number in `sets` have the same matrices and states."""
    sets, count, x = list(sets), max(sets) + 1, {}
    for name, shape in circuit.parameter_shapes.items():
        if name == "w":
            x[name] = np.random.default_rng(2).normal(size=(len(sets), *shape))
        elif name == "psi":
            x[name] = random_states((count, shape[0]))[sets]
        else:
            x[name] = np.roll(random_unitaries((count,), shape[0]), len(x), axis=-1)[sets]
    return x


READOUTS = {
    name: pairings.READOUTS[name]
    for name in (
        *("state", "amplitudes", "probabilities", "marginal", "expectation", "variance", "reduced matrix"),
        *("metric", "finite differences", "jacobian of means", "shifts of means", "hessian of means"),
        *("jacobian of probabilities", "sample", "estimate"),
    )
} | {
    "unitary": lambda p, x: p.unitary(x),
    "vjp": lambda p, x: p.vjp(x, like(x, 3), wrt=["w"]),
    "jvp": lambda p, x: p.jvp(x, like(x, 3), wrt=["w"]),
}
MANY_NOISY_RUNS = {"jvp", "hessian of means", "jacobian of probabilities"}


def cases(kinds):
    return [
        (kind, name)
        for kind in kinds
        for name in READOUTS
        if not ("noisy" in kind and name in {"state", "amplitudes", "metric", "unitary"})
        and not ("prepared" in kind and name == "unitary")
        and not ("channel" in kind and name == "shifts of means")
    ]


@pytest.mark.parametrize(("kind", "readout"), cases(MIDDLES))
def test_rows_with_their_own_numbers_do_not_wait(standin, kind, readout):
    circuit = make(kind)
    engine = "density" if "noisy" in kind else "auto"
    program = kj.compile(circuit, OBSERVABLES, backend="cuda", specialize="never", engine=engine)
    # These make tens of runs for each row, and 256 rows would pass the sizes at which a batch goes in parts.
    rows = 16 if readout == "unitary" or ("noisy" in kind and readout in MANY_NOISY_RUNS) else 256
    one, many = (
        count_warm_call(standin, lambda n=n: READOUTS[readout](program, inputs_of(circuit, range(n))))
        for n in (1, rows)
    )
    assert many == one
    assert many[1] <= 2
    assert many[2] == 0


def compare(circuit, readouts, sets, precision="double", observables=OBSERVABLES, **options):
    """`reference` is given one row at a time."""
    gpu = kj.compile(circuit, observables, backend="cuda", precision=precision, **options)
    reference, x = kj.compile(circuit, observables, backend="reference"), inputs_of(circuit, sets)
    for readout in readouts:
        rows = [readout(reference, {name: x[name][row] for name in x}) for row in range(len(sets))]
        close(readout(gpu, x), rows, precision)


@pytest.mark.parametrize("kind", MIDDLES)
@pytest.mark.parametrize(("precision", "specialize"), [("double", "never"), ("single", "now")])
def test_each_row_has_its_own_numbers(kind, precision, specialize):
    skipped = {"vjp", "jvp", "finite differences", *pairings.SAMPLED}
    readouts = [READOUTS[name] for _, name in cases([kind]) if name not in skipped]
    compare(make(kind), readouts, [0, 0, 1, 0], precision, specialize=specialize)


@pytest.mark.parametrize(
    "kind",
    ["matrix input", "noisy matrix input", "prepare input, feed-forward", "prepare input, postselected"],
)
def test_every_engine_gives_each_row_its_own_numbers(kind):
    pairings.compare_engines(kind, (2,), None, None, backend="cuda")


def test_prepared_states_come_back():
    states = random_states((3, 16))[np.random.default_rng(0).integers(3, size=300)]
    program = kj.compile(kj.Circuit(4).prepare_input("psi", range(4)), backend="cuda")
    close(program.state({"psi": states}), states)


def pieces(count):
    """Each has a matrix that differs by row, and one that differs by piece."""
    c = kj.Circuit(2 * count)
    w = c.parameters("w", count)
    for i, matrix in enumerate(random_unitaries((count,), 4)):
        c.ry(w[i], 2 * i).unitary(matrix, [2 * i, 2 * i + 1]).matrix_input(f"u{i}", [2 * i + 1])
    return c


@pytest.mark.parametrize(
    "readout", ["amplitudes", "marginal", "expectation", "jacobian of means", "shifts of means"]
)
def test_pieces_with_their_own_matrices_make_one_batch(standin, readout):
    circuit, observables = pieces(9), [" + ".join(f"X{q} Z{q + 1}" for q in range(0, 18, 2))]
    compare(circuit, [READOUTS[readout]], [0, 1, 1], observables=observables)
    program, x = kj.compile(circuit, observables, backend="cuda"), inputs_of(circuit, range(256))
    assert count_warm_call(standin, lambda: READOUTS[readout](program, x))[1] <= 2


def test_a_table_that_rows_share_goes_up_once(standin):
    circuit = kj.Circuit(10).prepare_input("psi", range(10))
    for qubit, angle in enumerate(circuit.parameters("w", 10)):
        circuit.ry(angle, qubit)
    program = kj.compile(circuit, ["Z0 Z1 Z2 Z3 Z4 Z5 Z6 Z7 Z8 Z9"], backend="cuda")
    x = inputs_of(circuit, range(4))
    count_warm_call(standin, lambda: program.jacobian(x, "parameter-shift", ["w"]))
    probes = 4 * 21
    assert standin.bytes_to_device < probes * x["psi"][0].nbytes / 2


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
@pytest.mark.parametrize("readout", ["expectation", "unitary"])
def test_a_bad_matrix_is_named_by_its_row(backend, readout):
    circuit = make("one qubit")
    x = inputs_of(circuit, range(5))
    x["u"][3] *= 2
    with pytest.raises(kj.InputError, match="parameter 'u', in row 3 of the batch"):
        READOUTS[readout](kj.compile(circuit, OBSERVABLES, backend=backend), x)
