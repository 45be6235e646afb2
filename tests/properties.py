"""Seeded properties that hold on every backend, against plain NumPy and differences.

As a script: properties.py BACKEND SEEDS.
"""

import functools
import sys

import numpy as np

import ketjit as kj
from dynamic_programs import Program, differences
from ketjit._autodiff import calculus, evaluation
from ketjit._autodiff.primal import Primal
from noisy_programs import NoisyProgram
from whole_ops import WholeOps, apply, apply_string, random_state, random_unitary, reduce_state, rotation

T = np.array([0.9, -0.6, 1.9])


def close(actual, expected, options, loose=False):
    tolerance = 1e-4 if options.get("precision") == "single" else 1e-7 if loose else 1e-11
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, atol=tolerance * max(1, np.abs(expected).max()), rtol=0)


def strings_on(qubits):
    return ["Z0", f"Y{qubits - 1}", " ".join(f"{'XZY'[q % 3]}{q}" for q in range(0, qubits, 2))]


def whole_ops(seed, **options):
    qubits = 1 + seed * 7 % 11
    made, strings = WholeOps(seed, qubits), strings_on(qubits)
    p = kj.compile(kj.Circuit.from_qasm(made.circuit.to_ir()), strings, **options)
    rows = T + np.arange(9)[:, None]
    close(p.state(T), made.state(T), options)
    close(p.state(rows), [made.state(t) for t in rows], options)
    close(p.expectation(rows), [made.expectations(strings, t) for t in rows], options)
    close(p.jacobian(T), differences(lambda t: made.expectations(strings, t), T), options, loose=True)

    made = WholeOps(seed, qubits, prepares=False)
    start = random_state(made.random, qubits)
    close(kj.compile(made.circuit, **options).state(T, initial_state=start), made.state(T, start), options)
    undone = kj.compile(made.circuit.inverse(), **options).state(T, initial_state=made.state(T, start))
    close(undone, start, options)


def readouts(seed, **options):
    qubits = 1 + seed * 5 % 7
    made = WholeOps(seed, qubits, prepares=False)
    p = kj.compile(made.circuit, **options)
    for count in {0, 1, (qubits + 1) // 2, qubits}:
        kept = made.random.permutation(qubits)[:count].tolist()
        expected = [reduce_state(made.state(t), kept) for t in (T, -T)]
        close(p.density_matrix([T, -T], kept), expected, options)
    columns = [[made.state(t, basis) for basis in np.eye(2**qubits, dtype=complex)] for t in (T, -T)]
    close(p.unitary([T, -T]), np.swapaxes(columns, 1, 2), options)


def variances(state, sums):
    images = [sum(weight * apply_string(state, string) for weight, string in terms) for terms in sums]
    return np.array([np.vdot(image, image).real - np.vdot(state, image).real ** 2 for image in images])


def subjects(random, qubits):
    """Observables, and for each kind of values its keywords and its function of the state."""
    strings = strings_on(qubits)
    sums = [[(1.0, s)] for s in strings] + [list(zip(random.normal(size=3), strings, strict=True))]
    kept = random.permutation(qubits)[: random.integers(1, qubits + 1)].tolist()

    def means(state):
        return np.array([sum(w * np.vdot(state, apply_string(state, s)).real for w, s in t) for t in sums])

    return sums, [
        ({}, means),
        ({"state": True}, lambda state: state),
        ({"variances": True}, lambda state: variances(state, sums)),
        ({"probabilities": kept}, lambda state: np.diag(reduce_state(state, kept)).real),
        ({"density_matrix": kept[:4]}, lambda state: reduce_state(state, kept[:4])),
    ]


def random_like(random, array):
    parts = random.normal(size=(2, *np.shape(array)))
    return parts[0] + 1j * parts[1] if np.iscomplexobj(array) else parts[0]


def check_derivatives(p, function, x, keywords, random, options):
    """`x` is a dict, and `function` takes one. Each derivative is compared along random directions."""
    first, second = ({name: random_like(random, x[name]) / 4 for name in x} for _ in range(2))
    values = function(x)
    cotangent = random_like(random, values)

    def at(steps):
        return function({name: x[name] + steps[0] * first[name] + steps[1] * second[name] for name in x})

    def slopes(steps):
        return differences(lambda steps: np.array([np.vdot(cotangent, at(steps)).real]), steps)[0]

    def along(gradient, direction):
        return sum(np.vdot(gradient[name], direction[name]).real for name in x)

    origin = np.zeros(2)
    found, gradient = p.vjp(x, cotangent, **keywords)
    close(found, values, options)
    close([along(gradient, first), along(gradient, second)], slopes(origin), options, loose=True)
    found, change = p.jvp(x, first, **keywords)
    close(found, values, options)
    close(change, differences(at, origin)[..., 0], options, loose=True)
    product = p.hvp(x, cotangent, first, **keywords)
    close(
        [along(product, first), along(product, second)], differences(slopes, origin)[0], options, loose=True
    )


def derivatives(seed, **options):
    qubits = 1 + seed * 5 % 7
    made = WholeOps(seed, qubits, length=4, widest=4)
    sums, kinds = subjects(made.random, qubits)
    p = kj.compile(made.circuit, sums, **options)
    close(p.variance([T, -T]), [variances(made.state(t), sums) for t in (T, -T)], options)
    (name,) = p.parameter_shapes
    for keywords, read in kinds:
        check_derivatives(
            p, lambda x, read=read: read(made.state(x[name])), {name: T}, keywords, made.random, options
        )
        expected = [differences(lambda t, read=read: read(made.state(t)), t) for t in (T, -T)]
        close(p.jacobian([T, -T], **keywords), expected, options, loose=True)


def inputs(seed, **options):
    """A prepared state, and a matrix that is used as it is and then controlled and inverted."""
    random, qubits = np.random.default_rng(seed), 3 + seed % 3
    *targets, control = random.permutation(qubits)[: 2 + seed // 2 % 2].tolist()
    prepared = random.permutation(qubits)[: random.integers(1, qubits + 1)].tolist()
    gate = kj.Circuit(len(targets)).matrix_input("u", range(len(targets)))
    circuit = kj.Circuit(qubits).prepare_input("a", prepared)
    t = circuit.parameters("t", 2)
    circuit.ry(t[0], control).compose(gate, targets).rx(t[0] * t[1], targets[0]).h(control)
    circuit.compose(gate.inverse(), targets).controlled_by(control).ry(t[1], control)

    def state(x):
        column = np.zeros((len(x["a"]),) * 2, complex)
        column[:, 0] = x["a"]
        psi = apply(np.eye(2**qubits, dtype=complex)[0], column, prepared)
        psi = apply(apply(psi, rotation("Y", x["t"][0]), [control]), x["u"], targets)
        psi = apply(psi, rotation("X", x["t"][0] * x["t"][1]), targets[:1])
        psi = apply(psi, np.array([[1, 1], [1, -1]]) / np.sqrt(2), [control])
        return apply(apply(psi, x["u"].conj().T, targets, {control: 1}), rotation("Y", x["t"][1]), [control])

    sums, kinds = subjects(random, qubits)
    p = kj.compile(kj.Circuit.from_qasm(circuit.to_ir()), sums, **options)
    rows = [
        {
            "a": random_state(random, len(prepared)),
            "t": random.normal(size=2),
            "u": random_unitary(random, len(targets)),
        }
        for _ in range(3)
    ]
    batch = {name: np.array([x[name] for x in rows]) for name in rows[0]}
    close(p.state(batch), [state(x) for x in rows], options)
    close(p.expectation(batch), [kinds[0][1](state(x)) for x in rows], options)
    for keywords, read in kinds:
        check_derivatives(p, lambda x, read=read: read(state(x)), rows[0], keywords, random, options)
    weights = random.normal(size=(3, len(sums)))
    each = [p.vjp(x, weight)[1]["u"] for x, weight in zip(rows, weights, strict=True)]
    close(p.vjp(batch, weights)[1]["u"], each, options)


def resumed(seed, **options):
    """A VJP that starts from the final states, of a circuit that may start from an input."""
    qubits, has_input = 1 + seed * 5 % 9, seed % 3 == 0
    made = WholeOps(seed, qubits, length=4, widest=4, prepares=not has_input)
    sums, kinds = subjects(made.random, qubits)
    circuit, rows = kj.Circuit(qubits).compose(made.circuit), T + np.arange(seed % 2 * 8 + 1)[:, None]
    start = random_state(made.random, qubits) if has_input else None
    p = kj.compile(circuit.state_input("psi") if has_input else circuit, sums, **options)
    operands = [rows, start.real, start.imag] if has_input else [rows]
    final = np.array([made.state(t, start) for t in rows], p.dtype)
    for keywords, _ in kinds:
        run = functools.partial(
            evaluation.evaluate, np, evaluation.run_on_host, Primal(p, "adjoint", keywords)
        )
        again = calculus.values(operands, None)
        once = again._replace(final=final)
        close(run(once), run(again), options)
        weights = {0: made.random.normal(size=run(again)[0].shape)}
        slots = range(len(operands))
        for found, wanted in zip(*(run(d.pull(0, slots, weights)) for d in (once, again)), strict=True):
            close(found, wanted, options)


def dynamic(seed, **options):
    program, strings = Program(seed, length=9, loops=seed % 4 == 1, postselects=seed % 3 == 0), strings_on(4)
    p = kj.compile(kj.Circuit.from_qasm(program.text()), strings, **options)
    close(p.expectation(T), program.expectations(strings, T), options)
    close(p.density_matrix(T), program.branches(T).sum(axis=0), options)
    close(p.jacobian(T), differences(lambda t: program.expectations(strings, t), T), options, loose=True)


def conditional_tables(seed, **options):
    qubits = 2 + seed * 3 % 7
    first, chosen, last = (WholeOps(3 * seed + k, qubits, length=3, prepares=not k) for k in range(3))
    measured, strings = seed % qubits, strings_on(qubits)
    circuit = kj.Circuit(qubits).compose(first.circuit).measure(measured, 0)
    with circuit.if_bits([0], 1):
        circuit.compose(chosen.circuit)
    circuit.compose(last.circuit)

    def means(t):
        state, is_one = first.state(t), np.arange(2**qubits) >> measured & 1
        branches = [last.state(t, state * (1 - is_one)), last.state(t, chosen.state(t, state * is_one))]
        return np.array([sum(np.vdot(b, apply_string(b, s)).real for b in branches) for s in strings])

    for disabled in "", "defer":
        p = kj.compile(
            circuit, strings, **options | {"disable": f"{options.get('disable', '')},{disabled}".strip(",")}
        )
        close(p.expectation(T), means(T), options)
        close(p.jacobian(T), differences(means, T), options, loose=True)


def drawn(samples, chances):
    """Each outcome's count is within 5.5 standard deviations of its mean, and an impossible one is absent."""
    shots, chances = len(samples), np.clip(chances, 0, 1)
    counts = np.bincount(samples @ (1 << np.arange(samples.shape[1])), minlength=len(chances))
    slack = 5.5 * np.sqrt(shots * chances * (1 - chances)) + 3 * (chances > 1e-9)
    assert (abs(counts - shots * chances) <= slack + 1e-3).all(), (counts, shots * chances)


def check_shots(program, strings, options, shots=2000):
    """Samples and estimates."""
    if options.get("backend") in ("mpi", "opencl"):  # Each step of a shot waits for the ranks or the device.
        shots = 60
    p = kj.compile(kj.Circuit.from_qasm(program.text()), strings, **options)
    branches, means = program.branches(T), program.expectations(strings, T)
    by_bits = "measure" in program.text() or "observe" in program.text()
    drawn(p.sample(T, shots, 1), np.einsum("bii->b" if by_bits else "bii->i", branches).real)
    assert (abs(p.expectation(T, shots, 1) - means) <= 5.5 * np.sqrt((1.001 - means**2) / shots)).all()


def noisy(seed, **options):
    qubits = 1 + seed * 3 % 4
    program, random = NoisyProgram(seed, qubits, 6 + seed % 3 * 6), np.random.default_rng(seed)
    sums, _ = subjects(random, qubits)
    matrices = np.array([sum(w * program.observable(s) for w, s in terms) for terms in sums])
    p = kj.compile(kj.Circuit.from_qasm(program.text()), sums, **options)
    rho = functools.cache(lambda *t: program.branches(np.array(t))[0])

    def means(x, power=1):
        return np.einsum("mij,ji->m", np.linalg.matrix_power(matrices, power), rho(*x["t"])).real

    close(p.expectation([T, -T]), [means({"t": t}) for t in (T, -T)], options)
    close(p.variance(T), means({"t": T}, 2) - means({"t": T}) ** 2, options)
    close(p.density_matrix(T), rho(*T), options)
    close(p.probabilities(T, [0]), np.diag(rho(*T)).real.reshape(-1, 2).sum(0), options)
    close(p.jacobian(T), differences(lambda t: means({"t": t}), T), options, loose=True)
    if seed % 5 == 0:
        check_derivatives(p, means, {"t": T}, {}, random, options)
    start = random_state(random, qubits)
    close(p.density_matrix(T, initial_state=start), program.branches(T, start)[0], options)
    for engine in "density", "trajectories":
        check_shots(program, strings_on(qubits), options | {"engine": engine}, 2000 if seed % 3 else 300)


def noisy_dynamic(seed, **options):
    loops, strings = seed % 4 == 1, strings_on(3)
    program = NoisyProgram(seed, 3, 10, dynamic=True, loops=loops, postselects=seed % 3 == 0)
    p = kj.compile(kj.Circuit.from_qasm(program.text()), strings, **options)
    close(p.expectation(T), program.expectations(strings, T), options)
    close(p.density_matrix(T), program.branches(T).sum(axis=0), options)
    if not loops:
        close(p.jacobian(T), differences(lambda t: program.expectations(strings, t), T), options, loose=True)
    for engine in "density", "trajectories":
        check_shots(program, strings, options | {"engine": engine}, 300)


def clifford(seed, **options):
    qubits, options = 1 + seed * 3 % 4 + (seed % 3 == 2), options | {"engine": "clifford"}
    kinds = {"dynamic": seed % 3 == 2, "noisy": seed // 3 % 2, "postselects": False}
    program = NoisyProgram(seed, qubits, 8 + seed % 5 * 4, stabilizer=True, **kinds)
    strings, text, random = strings_on(qubits), program.text(), np.random.default_rng(seed)
    p = kj.compile(kj.Circuit.from_qasm(text), strings, **options)
    branches = program.branches(T)
    by_bits = "measure" in text or "observe" in text
    drawn(p.sample(T, 5000, 1), np.einsum("bii->b" if by_bits else "bii->i", branches).real)
    if kinds["dynamic"] and (kinds["noisy"] or "if" in text):
        return
    close(p.expectation([T, -T]), [program.expectations(strings, t) for t in (T, -T)], options)
    close(p.probabilities(T), np.einsum("bii->i", branches).real, options)
    close(p.density_matrix(T), branches.sum(axis=0), options)
    close(p.jacobian(T), differences(lambda t: program.expectations(strings, t), T), options, loose=True)
    if not kinds["noisy"]:
        close(p.variance(T), 1 - program.expectations(strings, T) ** 2, options)
    if seed % 4 == 0:
        check_derivatives(p, lambda x: program.expectations(strings, x["t"]), {"t": T}, {}, random, options)


PROPERTIES = [whole_ops, readouts, derivatives, inputs, resumed, dynamic, conditional_tables]
PROPERTIES += [noisy, noisy_dynamic, clifford]


def check_all(backend, seeds, **options):
    for seed in range(seeds):
        for check in PROPERTIES:
            check(seed, backend=backend, precision=["double", "single"][seed % 2], **options)


if __name__ == "__main__":
    check_all(sys.argv[1], int(sys.argv[2]))
