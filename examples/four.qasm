// The circuit that docs/architecture.md follows from text to kernel.
OPENQASM 3;
include "stdgates.inc";
input float[64] t;
qubit[4] q;

reset q[0];
ry(0.3) q;
cx q[0], q[1];
rz(t) q[1];
cx q[0], q[1];
cx q[1], q[2];
swap q[2], q[3];
rx(t) q[1];
rx(0.5) q[1];
