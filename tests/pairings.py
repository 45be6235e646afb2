"""Every kind of circuit, with every readout. Engines and backends are tested on all the pairs."""

import numpy as np

import ketjit as kj

QUBITS = 3
OBSERVABLES = ["Z0 + X2", "Y1 - 2", "Z0 Z1"]
ENGINES = ["auto", "statevector", "density", "trajectories", "clifford"]
SHOTS = 400


def random_states(shape, seed=0):
    states = np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]
    return states / np.linalg.norm(states, axis=-1, keepdims=True)


def random_unitaries(shape, size):
    return np.linalg.qr(random_states((*shape, size, size), seed=1))[0]


def feed_forward(c):
    with c.measure(0, 0).if_bits(0, 1):
        c.rx(0.7, 2)


def repeat(c):
    with c.until_bits(0, 0):
        c.ry(0.2, 1).measure(1, 0).reset(1)


# What stands between two layers of rotations.
MIDDLES = {
    "static": lambda c: c.t(1),
    "tables": lambda c: c.diagonal(np.exp(1j * np.arange(8)), range(3)).permutation([2, 0, 3, 1], [0, 2]),
    "matrix": lambda c: c.unitary(random_unitaries((), 8), range(3)),
    "damped": lambda c: c.amplitude_damp(0.2, 1),
    "depolarized": lambda c: c.depolarize(0.2, 1).depolarize(0.1, 0, 2),
    "reset": lambda c: c.reset(1),
    "feed-forward": feed_forward,
    "noisy feed-forward": lambda c: feed_forward(c.depolarize(0.2, 0)),
    "postselected": lambda c: c.postselect(1, 0),
    "loop": repeat,
    "matrix input": lambda c: c.matrix_input("u", [0, 2]),
    "noisy matrix input": lambda c: c.matrix_input("u", [0, 2]).depolarize(0.2, 0),
}
# What comes before them.
STARTS = {
    "state input": lambda c: c.state_input("psi"),
    "prepare input": lambda c: c.prepare_input("psi", range(3)),
    "prepared": lambda c: c.prepare(random_states((8,)), range(3)),
}
KINDS = [
    *MIDDLES,
    *STARTS,
    *(
        f"{start}, {middle}"
        for start in STARTS
        for middle in ("feed-forward", "loop", "damped", "postselected")
    ),
]


def circuit_and_inputs(kind, batch):
    c = kj.Circuit(QUBITS)
    start, _, middle = kind.rpartition(", ")
    if (start or kind) in STARTS:
        STARTS[start or kind](c)
    w = c.parameters("w", 3)
    c.ry(w[0], 0).h(1).cx(0, 1).rx(w[1], 2).cx(1, 2)
    if middle in MIDDLES:
        MIDDLES[middle](c)
    c.ry(w[2], 1).cx(1, 0).rz(w[0], 0).h(0)
    inputs = {
        "w": np.random.default_rng(2).normal(size=(*batch, 3)),
        "u": random_unitaries(batch, 4),
        "psi": random_states((*batch, 8)),
    }
    return c, {name: inputs[name] for name in c.parameter_shapes}


def like(x, *shape):
    return np.random.default_rng(3).normal(size=x["w"].shape[:-1] + shape)


def mean_signs(samples):
    return 1 - 2 * samples.mean(axis=-2)


def flattened(result):
    if isinstance(result, dict | tuple):
        parts = result.values() if isinstance(result, dict) else result
        return np.concatenate([flattened(part) for part in parts])
    return np.ravel(result)


# The keywords that choose a derivative's values, and the shape of those.
SUBJECTS = {
    "means": ({}, (3,)),
    "variances": ({"variances": True}, (3,)),
    "probabilities": ({"probabilities": [2, 0, 1]}, (8,)),
    "density matrix": ({"density_matrix": [1, 0]}, (4, 4)),
    "state": ({"state": True}, (8,)),
}
DERIVATIVES = {
    "jacobian": lambda p, x, shape, **k: p.jacobian(x, wrt=["w"], **k),
    "shifts": lambda p, x, shape, **k: p.jacobian(x, "parameter-shift", ["w"], **k),
    "vjp": lambda p, x, shape, **k: p.vjp(x, like(x, *shape), **k),
    "jvp": lambda p, x, shape, **k: p.jvp(x, {"w": like(x, 3)}, **k),
    "hvp": lambda p, x, shape, **k: p.hvp(x, like(x, *shape), {"w": like(x, 3)}, **k),
    "hessian": lambda p, x, shape, **k: p.hessian(x, ["w"], **k),
}
# Each takes a program, its inputs, and keywords for the initial state.
EXACT = {
    "state": lambda p, x, **k: p.state(x, **k),
    "amplitudes": lambda p, x, **k: p.amplitudes(x, [5, 0, 7], **k),
    "probabilities": lambda p, x, **k: p.probabilities(x, **k),
    "marginal": lambda p, x, **k: p.probabilities(x, [2, 0], **k),
    "empty marginal": lambda p, x, **k: p.probabilities(x, [], **k),
    "expectation": lambda p, x, **k: p.expectation(x, **k),
    "variance": lambda p, x, **k: p.variance(x, **k),
    "reduced matrix": lambda p, x, **k: p.density_matrix(x, [1], **k),
    "density matrix": lambda p, x, **k: p.density_matrix(x, **k),
    "metric": lambda p, x, **k: p.metric(x, ["w"], **k),
    "finite differences": lambda p, x, **k: p.jacobian(x, "finite-diff", ["w"], step=0.1, **k),
} | {
    f"{name} of {subject}": lambda p, x, f=f, s=s, **k: f(p, x, s[1], **s[0], **k)
    for name, f in DERIVATIVES.items()
    for subject, s in SUBJECTS.items()
}
SAMPLED = {
    "sample": lambda p, x, **k: mean_signs(p.sample(x, SHOTS, seed=4, **k)),
    "estimate": lambda p, x, **k: p.expectation(x, shots=SHOTS, seed=4, **k),
    "state of a shot": lambda p, x, **k: np.linalg.norm(p.state(x, seed=4, **k), axis=-1),
    "shifts with shots": lambda p, x, **k: p.jacobian(x, "parameter-shift", ["w"], shots=SHOTS, seed=4, **k),
}
READOUTS = EXACT | SAMPLED


def answer(program, readout, x, **keywords):
    """The result as one vector, or the message of a refusal."""
    try:
        return flattened(READOUTS[readout](program, x, **keywords))
    except kj.InputError as refusal:
        return str(refusal)


def compare_engines(kind, batch, states, placed, readouts=READOUTS, **options):
    """`placed` is the initial states, where the backend is to find them. Only a named engine may refuse."""
    circuit, x = circuit_and_inputs(kind, batch)
    reference = kj.compile(circuit, OBSERVABLES, backend="reference")
    expected = {name: answer(reference, name, x, initial_state=states) for name in readouts}
    for engine in ENGINES:
        try:
            program = kj.compile(circuit, OBSERVABLES, engine=engine, specialize="never", **options)
        except kj.InputError:
            assert engine != "auto"
            continue
        for name, right in expected.items():
            found, case = answer(program, name, x, initial_state=placed), f"{name} by {engine}"
            if isinstance(found, str):
                assert engine != "auto" or found == right, case
            else:
                assert not isinstance(right, str), case
                np.testing.assert_allclose(
                    found, right, rtol=0, atol=10 / SHOTS**0.5 if name in SAMPLED else 1e-9, err_msg=case
                )
