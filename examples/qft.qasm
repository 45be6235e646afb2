// The quantum Fourier transform finds a period. The input is an equal sum over 3, 11, 19, ..., 251,
// which has period 8, so the outcomes are the eight multiples of 256 / 8 = 32.
OPENQASM 2.0;
include "qelib1.inc";

qreg q[8];
creg c[8];

x q[0];
x q[1];
h q[3];
h q[4];
h q[5];
h q[6];
h q[7];

h q[7];
cp(pi/2) q[6], q[7];
cp(pi/4) q[5], q[7];
cp(pi/8) q[4], q[7];
cp(pi/16) q[3], q[7];
cp(pi/32) q[2], q[7];
cp(pi/64) q[1], q[7];
cp(pi/128) q[0], q[7];
h q[6];
cp(pi/2) q[5], q[6];
cp(pi/4) q[4], q[6];
cp(pi/8) q[3], q[6];
cp(pi/16) q[2], q[6];
cp(pi/32) q[1], q[6];
cp(pi/64) q[0], q[6];
h q[5];
cp(pi/2) q[4], q[5];
cp(pi/4) q[3], q[5];
cp(pi/8) q[2], q[5];
cp(pi/16) q[1], q[5];
cp(pi/32) q[0], q[5];
h q[4];
cp(pi/2) q[3], q[4];
cp(pi/4) q[2], q[4];
cp(pi/8) q[1], q[4];
cp(pi/16) q[0], q[4];
h q[3];
cp(pi/2) q[2], q[3];
cp(pi/4) q[1], q[3];
cp(pi/8) q[0], q[3];
h q[2];
cp(pi/2) q[1], q[2];
cp(pi/4) q[0], q[2];
h q[1];
cp(pi/2) q[0], q[1];
h q[0];

swap q[0], q[7];
swap q[1], q[6];
swap q[2], q[5];
swap q[3], q[4];

measure q -> c;
