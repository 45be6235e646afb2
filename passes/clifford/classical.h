/* A circuit's classical code, as wires. Every shot goes through every op, and `live` says which feel it. */
#ifndef KJ_PASSES_CLIFFORD_CLASSICAL_H
#define KJ_PASSES_CLIFFORD_CLASSICAL_H

#include "ir/ir.h"
#include "passes/clifford/wires.h"

/* Some of `pool`: the low bits of a value. The rest are 0. */
typedef struct kj_wired_value {
    uint32_t first, count;
} kj_wired_value;

/* The shots that wait for its ELSE, and those that wait for its END. */
typedef struct kj_wired_structure {
    kj_wire otherwise, done;
} kj_wired_structure;

typedef struct kj_wired_code {
    kj_wires *wires;
    kj_wire live, *bits;
    kj_wired_value *variables;
    kj_words pool;
    KJ_ARRAY(kj_wired_structure) open;
} kj_wired_code;

/* Running out of memory is noted in the wires. Release it in any case. */
void kj_wired_start(kj_wired_code *c, const kj_ir *ir, kj_wires *wires);
void kj_wired_release(kj_wired_code *c);

/* For a COMPUTE or a CONTROL op. KJ_INVALID if it is a loop, a STOP, or arithmetic that has no small Boolean
 * circuit. */
kj_status kj_wired_follow(kj_wired_code *c, const kj_ir *ir, const kj_op *op, kj_error **error);
/* For a MEASURE or an OBSERVE op. */
void kj_wired_record(kj_wired_code *c, const kj_ir *ir, const kj_op *op, kj_wire outcome);

#endif
