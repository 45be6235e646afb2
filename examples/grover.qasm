// Grover's search for 101 among eight strings. Two rounds find it with probability 121/128.
OPENQASM 2.0;
include "qelib1.inc";

// Negates the amplitude of 111.
gate mark a, b, c { h c; ccx a, b, c; h c; }

gate oracle a, b, c { x b; mark a, b, c; x b; }

gate diffuse a, b, c {
    h a; h b; h c;
    x a; x b; x c;
    mark a, b, c;
    x a; x b; x c;
    h a; h b; h c;
}

qreg q[3];
creg found[3];

h q;
oracle q[0], q[1], q[2];
diffuse q[0], q[1], q[2];
oracle q[0], q[1], q[2];
diffuse q[0], q[1], q[2];
measure q -> found;
