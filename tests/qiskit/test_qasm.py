"""OpenQASM that passes between Qiskit and ketjit, in both directions."""

import numpy as np
import pytest
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector

import ketjit as kj
from qiskit import qasm2, qasm3


@pytest.mark.parametrize("seed", range(20))
def test_there_and_back(seed):
    circuit = random_circuit(5, 8, max_operands=4, seed=seed)
    wanted = Statevector(circuit).data
    for export in (qasm2.dumps, qasm3.dumps):
        program = kj.compile(kj.Circuit.from_qasm(export(circuit)))
        state = program.state()
        # Qiskit's exporters drop the global phase. Ours keeps it.
        assert abs(np.vdot(wanted, state)) == pytest.approx(1, abs=1e-9)
        np.testing.assert_allclose(Statevector(qasm3.loads(program.emit("qasm"))).data, state, atol=1e-9)


def test_qiskit_reads_our_conditions():
    text = 'include "qelib1.inc"; qreg q[2]; creg c[2]; h q; measure q -> c; if (c == 2) x q[0];'
    circuit = qasm3.loads(kj.compile(kj.Circuit.from_qasm(text)).emit("qasm"))
    assert circuit.data[-1].operation.condition == (circuit.cregs[0], 2)
