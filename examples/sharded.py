"""Each half of an MPI job shards its own state: mpirun -n 4 python3 sharded.py"""

from mpi4py import MPI

import ketjit as kj

QUBITS = 20

circuit = kj.Circuit(QUBITS)
t = circuit.parameter("t")
for qubit in range(QUBITS):
    circuit.ry(t, qubit)
for qubit in range(1, QUBITS):
    circuit.cx(qubit - 1, qubit)

side = MPI.COMM_WORLD.rank % 2
half = MPI.COMM_WORLD.Split(side)
program = kj.compile(circuit, [f"Z0 Z{QUBITS - 1}"], backend="mpi", communicator=half)

# Every rank of a half makes the same calls, and gets the same results.
angle = 0.1 + 0.2 * side
value, slope = program.expectation([angle])[0], program.jacobian([angle])[0, 0]
if half.rank == 0:
    sent = program.stats()["bytes_exchanged"]
    print(f"t = {angle:.1f}: value {value:.6f}, slope {slope:.6f}, {sent} bytes exchanged\n", end="")
