"""Whatever the circuit, the readout and the engine, a call gives the one right answer or is refused."""

import numpy as np
import pytest

import ketjit as kj
import pairings
from pairings import KINDS, OBSERVABLES, answer, circuit_and_inputs, like

PLAIN_READOUTS = {
    "means": lambda p, x: p.expectation(x),
    "variances": lambda p, x: p.variance(x),
    "probabilities": lambda p, x: p.probabilities(x, [2, 0, 1]),
    "density matrix": lambda p, x: p.density_matrix(x, [1, 0]),
    "state": lambda p, x: p.state(x),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch", [(), (2,), (0,)])
def test_every_engine_answers_as_the_reference_does_or_refuses(kind, batch):
    for states in (None, pairings.random_states((*batch, 8))):
        pairings.compare_engines(kind, batch, states, states)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("disabled", ["weigh", "defer"])
def test_so_it_does_in_pieces_and_in_branches(kind, disabled):
    pairings.compare_engines(kind, (2,), None, None, disable=disabled)


@pytest.mark.parametrize("kind", KINDS)
def test_derivatives_are_the_slopes_of_the_plain_readouts(kind):
    circuit, x = circuit_and_inputs(kind, ())
    program, step, taken = kj.compile(circuit, OBSERVABLES), 1e-5 * like(x, 3), 0
    for subject, read in PLAIN_READOUTS.items():
        found = answer(program, f"jvp of {subject}", x)
        if isinstance(found, str):
            continue
        ahead, behind = (read(program, x | {"w": x["w"] + sign * step}) for sign in (1, -1))
        expected = np.concatenate([read(program, x), (ahead - behind) / 2e-5], axis=None)
        np.testing.assert_allclose(found, expected, atol=1e-7, err_msg=subject)
        taken += 1
    assert taken


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (start, {"engine": engine})
        for start in ("state input", "prepare input")
        for engine in ("auto", "trajectories")
    ]
    + [
        (kind, {})
        for kind in ("state input, feed-forward", "state input, loop", "prepare input, feed-forward")
    ],
)
@pytest.mark.parametrize("values", ["density_matrix", "probabilities"])
@pytest.mark.parametrize("qubits", [[], [1, 0]])
def test_a_derivative_by_a_state_may_change_its_norm(kind, options, values, qubits):
    """These values are quadratic in the state, so along the state itself both derivatives are twice them."""
    circuit, x = circuit_and_inputs(kind, ())
    program, along, subject = kj.compile(circuit, **options), {"psi": x["psi"]}, {values: qubits}
    found, changes = program.jvp(x, along, **subject)
    np.testing.assert_allclose(changes, 2 * found, atol=1e-9)
    curve = program.hvp(x, found, along, ["psi"], **subject)["psi"]
    assert np.vdot(curve, x["psi"]).real == pytest.approx(2 * np.vdot(found, found).real)
