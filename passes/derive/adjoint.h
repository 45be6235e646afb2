/* Differentiation, from IR to IR. The results are ordinary ops, and are optimised and scheduled as such. */
#ifndef KJ_PASSES_DERIVE_ADJOINT_H
#define KJ_PASSES_DERIVE_ADJOINT_H

#include "passes/derive/dependence.h"
#include "support/table.h"

/* What to compute. f is the sum of the strings times their weights, and t is a tangent of the sites. The
 * outputs are two blocks, one after the other. */
typedef enum kj_mode {
    KJ_MODE_REVERSE,  /* the strings; the gradient of f by the sites */
    KJ_MODE_TOTAL,    /* f; its gradient */
    KJ_MODE_FORWARD,  /* the strings; their change along t */
    KJ_MODE_SECOND,   /* the gradient of f; its change along t */
    KJ_MODE_METRIC,   /* 2 Re <state along t|state along each site>; the mean of each site's generator */
    KJ_MODE_VARIANCE, /* f; the mean of its operator's square */
    KJ_MODES
} kj_mode;

static inline bool kj_takes_weights(kj_mode mode)
{
    return mode != KJ_MODE_FORWARD && mode != KJ_MODE_METRIC;
}

static inline bool kj_takes_tangents(kj_mode mode)
{
    return mode >= KJ_MODE_FORWARD && mode <= KJ_MODE_METRIC;
}

/* The qubits added above the circuit's: each doubles the states that are carried. */
static inline uint32_t kj_mode_qubits(kj_mode mode)
{
    return mode == KJ_MODE_SECOND ? 2 : 1;
}

typedef struct kj_blocks {
    uint32_t first, second;
    bool first_by_site, second_by_site;
} kj_blocks;

kj_blocks kj_mode_blocks(kj_mode mode, uint32_t strings, uint32_t sites);

typedef struct kj_derivative_shape {
    const kj_sited *circuit;
    uint32_t sites;          /* those that are ops */
    const kj_table *strings; /* each is its operands */
    kj_mode mode;
    bool given;    /* the run starts from the caller's state */
    bool to_start; /* undo every op, so that the final state holds the gradient by the initial one */
} kj_derivative_shape;

/* Fills a zeroed IR. After the circuit's elements, it has one for each weight and then one for each site's
 * tangent, if the mode takes them. An output that is f itself comes out doubled. False if memory ran out. */
bool kj_differentiate(const kj_derivative_shape *shape, kj_ir *ir);

/* The parameter-shift rule: the derivative by a site is the sum of `coefficient` times the circuit's value
 * with `shift` added to the site's angle. */
typedef struct kj_shift {
    uint32_t site;
    double shift, coefficient;
} kj_shift;
typedef KJ_ARRAY(kj_shift) kj_shifts;

/* Fills a zeroed IR with the circuit, and one more element for each site, which is added to its angle.
 * False if memory ran out. */
bool kj_expand_shifts(const kj_sited *circuit, kj_ir *ir, kj_shifts *shifts);

#endif
