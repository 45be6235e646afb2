/* The order in which rotations and measurements run. Each waits, PENDING, for as long as it can, since the
 * cost is exponential in the coordinates that are active at once.
 *
 * A rotation runs only when a measurement needs it. A measurement that needs none runs at once. The others
 * are reordered: in a code with coherent noise, it can pay to finish every round on one side before beginning
 * the other. Ops keep their order if they anticommute, or if the sign of one depends on the outcome of the
 * other. */
#ifndef KJ_PASSES_CLIFFORD_AGENDA_H
#define KJ_PASSES_CLIFFORD_AGENDA_H

#include "passes/clifford/coordinates.h"

typedef struct kj_pending_op {
    kj_angle angle; /* KJ_NO_ANGLE for a measurement */
    int fixed;      /* as kj_angle_class */
    kj_wire wire;   /* a rotation's sign, or the promise of an outcome */
} kj_pending_op;

/* The Paulis of its ops are those that the coordinates have pending. Free `ops`. */
typedef struct kj_agenda {
    kj_coordinates *coordinates;
    KJ_ARRAY(kj_pending_op) ops;
    uint32_t measurements;
} kj_agenda;

/* In these, the Pauli is the tableau's scratch. */
void kj_postpone_rotation(kj_agenda *a, const kj_pauli *axis, kj_angle angle, int fixed, kj_wire sign);
kj_wire kj_postpone_measurement(kj_agenda *a, kj_pauli *p);
/* Takes back a rotation by a fixed angle that can join one with this axis and sign, and gives that angle in
 * eighths. 0 if there is none. */
int kj_take_twin(kj_agenda *a, const kj_pauli *axis, kj_wire sign);

void kj_run_measurements(kj_agenda *a);
/* Once those have run: runs the rotations that can change a Pauli's mean, or all if that is NULL. */
void kj_run_pending(kj_agenda *a, const kj_pauli *p);

#endif
