"""General two-qubit gates, which kernels apply as meshes of rotations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense_programs
import ketjit as kj

QUBITS = 16
TOLERANCES = {"double": 2e-14, "single": 3e-6}  # of the whole state's norm


@pytest.mark.parametrize("specialize", ["never", "now"])
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("kind", dense_programs.KINDS)
def test_states_agree_with_numpy(kind, precision, specialize):
    circuit, state = dense_programs.layers(kind, QUBITS, 6)
    program = kj.compile(circuit, precision=precision, specialize=specialize, engine="statevector")
    assert "mesh" in program.emit("plan", "state")
    for found, t in zip(program.state([[0.7], [np.pi]]), (0.7, np.pi), strict=True):
        assert np.linalg.norm(found - state(t)) < TOLERANCES[precision]


@pytest.mark.parametrize("vector_bits", [128, 256])
def test_narrower_vectors_and_small_tiles(vector_bits):
    circuit, state = dense_programs.layers("nearly singular", 15, 5, seed=vector_bits)
    program = kj.compile(circuit, specialize="now", vector_bits=vector_bits, tile_qubits=7)
    assert "mesh" in program.emit("plan", "state")
    assert np.linalg.norm(program.state([0.3]) - state(0.3)) < TOLERANCES["double"]


def test_expectations_and_gradients():
    circuit, state = dense_programs.layers("general", QUBITS, 8)
    signs = 1 - 2 * (np.arange(1 << QUBITS) & 1)

    def mean(t):
        return (signs * abs(state(t)) ** 2).sum()

    program = kj.compile(circuit, ["Z0"], specialize="now", engine="statevector", disable="cones")
    assert "mesh" in program.emit("plan", "gradient")
    assert_allclose(program.expectation([0.4]), [mean(0.4)], atol=1e-14)
    assert_allclose(program.jacobian([0.4]), [[(mean(0.4 + 1e-5) - mean(0.4 - 1e-5)) / 2e-5]], atol=1e-9)
