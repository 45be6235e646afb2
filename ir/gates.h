/* The built-in gates. Each has Qiskit's matrix, global phase included.
 *
 * A row defines its gate twice: as a matrix, which the reference backend applies, and as a body of primitive
 * ops, which the compiler uses. Comparing the backends therefore checks one against the other. */
#ifndef KJ_IR_GATES_H
#define KJ_IR_GATES_H

#include <complex.h>

#include "ir/ir.h"

enum { KJ_MAX_GATE_QUBITS = 5, KJ_MAX_GATE_TARGETS = 4, KJ_MAX_GATE_ANGLES = 4 };

typedef struct kj_gate_step {
    const char *roles; /* a letter for each target: X, Y, Z, 1 (a control) or - (unused). NULL ends a body */
    kj_op_kind kind;   /* PHASE, ROTATION or FLIP */
    int eighths;       /* the step's angle is this many eighths of pi... */
    int angle; /* ...or, if this is not 0, the gate's angle number abs(angle), from 1, with its sign */
} kj_gate_step;

typedef struct kj_gate {
    const char *name;
    uint32_t controls, targets; /* its qubits: first the controls, then the targets */
    uint32_t angles;
    /* Sets the entries that are not zero, row-major. The first target is the lowest bit. */
    void (*matrix)(const double *angles, double complex *entries);
    const kj_gate_step *body;
} kj_gate;

extern const kj_gate kj_gates[];
extern const uint32_t kj_gate_count;

/* NULL if there is none. */
const kj_gate *kj_gate_find(const char *name, size_t length);
/* Appends the body of a GATE op of `source`, with its controls, to an IR with the same nodes. */
bool kj_gate_expand(kj_ir *ir, const kj_ir *source, const kj_op *op);

#endif
