// A circuit with parameters. With theta = 0 the qubits are independent, and <Z0> = cos(phi).
//     ketjit run examples/ansatz.qasm --param theta=0.4 --param phi=pi/3 --observable @examples/ising.txt
//     ketjit run examples/ansatz.qasm --params examples/sweep.csv --observable Z0
OPENQASM 3.0;
include "stdgates.inc";

input float[64] theta;
input float[64] phi;
qubit[3] q;

ry(theta) q[1];
cx q[1], q[0];
cx q[1], q[2];
ry(phi) q;
