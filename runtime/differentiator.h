/* A differentiator gives exact derivatives of one circuit's strings, by the sites of one list of elements.
 * Its chain then relates the sites to those elements. Any number of threads may use it at once. */
#ifndef KJ_RUNTIME_DIFFERENTIATOR_H
#define KJ_RUNTIME_DIFFERENTIATOR_H

#include "passes/derive/adjoint.h"
#include "runtime/evaluator.h"

typedef struct kj_derivation {
    kj_mode mode;
    kj_rows weights, tangents; /* by string and by site, if the mode takes them; strides are not negative */
    /* For each row, the mode's blocks, with two changes: f is not doubled, and the first block of
     * KJ_MODE_METRIC is the finished product of the metric and the tangent. */
    double *outputs;
    kj_summation *summation; /* or NULL. Only the modes REVERSE and TOTAL take one */
} kj_derivation;

typedef struct kj_differentiator kj_differentiator;
struct kj_differentiator {
    kj_status (*run)(kj_differentiator *self, const kj_run *run, const kj_derivation *derivation,
                     kj_error **error);
    void (*release)(kj_differentiator *self);
    const kj_chain *chain;
};

/* Carries whole states, for a circuit whose measurements are all terminal. Elements past the last of `ir` are
 * the imaginary parts of its state input. It borrows `context` and `terms`. */
kj_status kj_adjoint_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            const uint32_t *wrt, uint32_t columns, kj_differentiator **differentiator,
                            kj_error **error);

/* A part of the work that a watch is reporting on, to be divided further. */
typedef struct kj_share {
    kj_watch *watch;
    double start, span;
} kj_share;

static inline kj_share kj_share_take(const kj_run *run)
{
    return (kj_share){run->team.watch, run->team.watch->start, run->team.watch->span};
}

/* What runs next is `amount` of the share's `total`, of which `done` is behind. */
static inline void kj_share_enter(kj_share share, double done, double amount, double total)
{
    share.watch->start = share.start + share.span * done / total;
    share.watch->span = share.span * amount / total;
}

#endif
