/* A tape is straight-line arithmetic for one row of a batch, in SSA form, for a device to run on every row.
 *
 * A call whose parameters are on a GPU cannot bind its tables on the host, nor sum its results there. So the
 * rules and the binder are traced instead: they compute with numbers that are not known yet, and what they
 * do is recorded. What is known is folded as it goes. For ry(2 * x), the tape that fills the table is
 *
 *     v1 = load x        v2 = turns(v1)        v3 = sine(v2)        v4 = sine(v2 + 1/4)
 *     store v3           store v4
 *
 * Every op takes a sum of products, and applies one function to it. Ops of one level do not depend on each
 * other, so threads share them out. */
#ifndef KJ_EXECUTE_TAPE_H
#define KJ_EXECUTE_TAPE_H

#include "support/array.h"
#include "support/error.h"
#include "support/expression.h"

/* A launch each. The first two come before the plan's stages. A phase loads from the array that it is named
 * for. The second stores to the plan's tables, and the last to the caller's results. */
typedef enum kj_tape_phase {
    KJ_TAPE_PARAMETERS,
    KJ_TAPE_COTANGENTS,
    KJ_TAPE_TOTALS,
    KJ_TAPE_PHASES
} kj_tape_phase;

typedef enum kj_tape_function {
    KJ_TAPE_SUM,
    KJ_TAPE_RECIPROCAL,
    KJ_TAPE_ROOT,
    KJ_TAPE_TURNS, /* x / 2 pi, less the nearest integer */
    KJ_TAPE_SINE,  /* sin(2 pi x) */
    KJ_TAPE_LOAD,  /* the double whose number is `place` */
    /* At the byte `place`. */
    KJ_TAPE_STORE_DOUBLE,
    KJ_TAPE_STORE_FLOAT,
    KJ_TAPE_STORE_ONES, /* 32 bits, all set */
} kj_tape_function;

/* The factor, times the values of two ops. Op 0 is the constant 1. */
typedef struct kj_tape_term {
    double factor;
    uint32_t left, right;
} kj_tape_term;

typedef struct kj_tape_op {
    double constant; /* is added to the terms */
    uint32_t function, place, first_term, term_count;
    uint32_t phase, level;
} kj_tape_op;

typedef struct kj_pending_term {
    kj_tape_term term;
    uint32_t earlier; /* of the same sum, counted from 1 */
} kj_pending_term;

/* After either kind of failure, the functions below go on working, with meaningless numbers. */
typedef struct kj_tape {
    KJ_ARRAY(kj_tape_op) ops;
    KJ_ARRAY(kj_tape_term) terms;
    KJ_ARRAY(kj_pending_term) pending;
    bool out_of_memory;
    const char *obstacle; /* something that cannot be traced, or NULL */
} kj_tape;

/* The factor times an op's value, so constants and scaling need no op. */
typedef struct kj_traced {
    double factor;
    uint32_t op;
} kj_traced;

static inline kj_traced kj_known(double value)
{
    return (kj_traced){value, 0};
}

static inline kj_traced kj_scaled(kj_traced number, double factor)
{
    return (kj_traced){number.factor * factor, number.op};
}

/* One that is being added up. It is zeroed at first. */
typedef struct kj_tape_sum {
    double constant;
    uint32_t last; /* among the pending terms, counted from 1 */
} kj_tape_sum;

kj_tape kj_tape_start(void);
void kj_tape_release(kj_tape *tape);
/* An obstacle is KJ_UNSUPPORTED. */
kj_status kj_tape_check(const kj_tape *tape, kj_error **error);

/* sum += a b */
void kj_tape_add(kj_tape *tape, kj_tape_sum *sum, kj_traced a, kj_traced b);
kj_traced kj_tape_total(kj_tape *tape, kj_tape_sum sum);
kj_traced kj_tape_plus(kj_tape *tape, kj_traced a, kj_traced b);
kj_traced kj_tape_times(kj_tape *tape, kj_traced a, kj_traced b);
/* For the functions up to KJ_TAPE_SINE. */
kj_traced kj_tape_apply(kj_tape *tape, kj_tape_function function, kj_traced x);
kj_traced kj_tape_cosine(kj_tape *tape, kj_traced turns);
kj_traced kj_tape_load(kj_tape *tape, kj_tape_phase phase, uint32_t index);
void kj_tape_store(kj_tape *tape, kj_tape_phase phase, kj_tape_function function, uint32_t place,
                   kj_traced x);

/* An output of a routine, which the runtime uses before the backend has said how it is found. The backend
 * then defines it, as a sum of loads of the last phase. */
kj_traced kj_tape_declare(kj_tape *tape);
void kj_tape_define(kj_tape *tape, kj_traced declared, kj_tape_sum sum);

#define KJ_UNTRACED_FUNCTION "a function of a parameter other than + - * /, sin, cos and sqrt"

/* As kj_function_apply and kj_nodes_evaluate. */
kj_traced kj_tape_function_of(kj_tape *tape, kj_node_kind kind, kj_traced left, kj_traced right);
void kj_tape_nodes(kj_tape *tape, const kj_node *nodes, size_t count, const double *numbers,
                   const kj_traced *elements, kj_traced *values);

/* A call that is being traced. Its arrays are on the device, and have that many doubles in each row. */
typedef struct kj_trace {
    kj_tape tape;
    const double *parameters, *cotangents;
    double *results;
    uint32_t parameter_count, cotangent_count, result_count;
    /* Of the one routine that the call runs. The engine allocates these, as one block. */
    kj_traced *elements, *outputs;
} kj_trace;

#endif
