/* A linear circuit: ops on a vector that is not a quantum state, but the coefficients of an operator. Its
 * results are linear in that vector, where an expectation is quadratic. A density matrix is one (density.h).
 *
 * Its qubits are called BITS. Beside unitary ops it has STEPS, which are MAP ops with their entries still to
 * be computed. A step is a product of FACTORS, and each of those is the identity plus a sum of TERMS. So
 * `fault(p) X0` on a density matrix is one factor, with the terms p X and -p I.
 *
 * A run computes one array of VALUES, which serves the ops as both their numbers and their elements. It
 * starts with the numbers of the source circuit. Then come, in the order of the ops, each generic angle or
 * rate and each step's entries. */
#ifndef KJ_PASSES_NOISE_LINEAR_H
#define KJ_PASSES_NOISE_LINEAR_H

#include "passes/derive/parameter_shift.h"

#define KJ_NO_INDEX UINT32_MAX

/* weight x rate x X^flips Z^signs, where the controls pass. The masks are over its step's operands. */
typedef struct kj_linear_term {
    uint32_t flips, signs, controls, ones;
    uint32_t rate; /* a value, or KJ_NO_INDEX for 1 */
    double weight;
} kj_linear_term;

typedef struct kj_linear_factor {
    uint32_t step, first_term, term_count;
} kj_linear_factor;

/* It may have more targets than a MAP, and then has no selectors. If the circuit is `reversible`, the step's
 * entries are followed by those of its inverse, and then those of its adjoint. */
typedef struct kj_linear_step {
    uint32_t op, targets, selects;
    uint32_t entries; /* the first of those values */
    uint32_t kraus,
        kraus_count; /* if it has no factor: the sum of K (x) conj(K), over these of the numbers */
    uint32_t factor, first_site, site_count; /* a step with sites has just one factor */
} kj_linear_step;

/* i^turns times the sum, over each subset j of `free`, of (-1)^|j & signs| vector[base | j]. */
typedef struct kj_functional {
    uint64_t base, free, signs;
    uint64_t flips; /* for a string of a density matrix: the bits of the row that it flips */
    uint8_t turns;
    bool vanishes, is_probability;
} kj_functional;

/* A site is a rate of a step, or else a rotation or a phase. The derivative by the second kind is `scale`
 * times 2 Re <adjoint|i G|vector>, where G is the product of the op's operands. */
typedef struct kj_linear_site {
    uint32_t op; /* or KJ_NO_INDEX, if it changes no result */
    uint32_t value;
    double scale;
} kj_linear_site;

/* A value that is an angle of the source; or else the index of the conjugate of an op's table. */
typedef struct kj_linear_source {
    uint32_t value, origin;
} kj_linear_source;

/* A zeroed one is empty. */
typedef struct kj_linear {
    kj_ir source; /* the circuit, lowered */
    kj_ir ir;     /* the argument of a MAP is its step */
    uint32_t values;
    bool reversible;
    bool failed; /* memory ran out */
    KJ_ARRAY(kj_linear_source) angles, conjugates;
    KJ_ARRAY(kj_linear_step) steps;
    KJ_ARRAY(kj_linear_factor) factors;
    KJ_ARRAY(kj_linear_term) terms;
    KJ_ARRAY(kj_functional) outputs;
    KJ_ARRAY(kj_linear_site) sites;
    kj_shifts shifts; /* of the sites' values, which give the derivatives by the sites exactly */
} kj_linear;

/* Fills a zeroed one with no ops, and a site for each column of the query. Until a site is placed, its
 * `value` is its op in `source`. Release it even after a failure. */
void kj_linear_start(kj_linear *l, const kj_ir *circuit, const kj_query *query);
void kj_linear_release(kj_linear *l);

/* A new value, for an angle or a rate of the source. */
uint32_t kj_linear_value(kj_linear *l, kj_angle angle);
/* The same as an angle of `ir`, which is fixed if the source's is. */
kj_angle kj_linear_angle(kj_linear *l, kj_angle angle);
void kj_linear_append(kj_linear *l, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                      size_t count, uint32_t argument);
/* `target ^= control` */
void kj_linear_xor(kj_linear *l, uint32_t control, uint32_t target);
/* Makes a site of the last op, whose angle is `value`. `op` is the source's. */
void kj_linear_place_site(kj_linear *l, uint32_t site, const kj_op *op, uint32_t value, double scale);

/* Appends a step with no factor yet, and returns its number. The operands are as a MAP's. */
uint32_t kj_linear_add_step(kj_linear *l, const kj_operand *operands, size_t count);
/* Multiplies a step by a new factor, to which the next terms are added. */
void kj_linear_add_factor(kj_linear *l, uint32_t step);
void kj_linear_add_term(kj_linear *l, kj_linear_term term);
/* The values of a channel's rates, which are consecutive. If `site` is not KJ_NO_INDEX, they are the sites
 * from there on, and the last step is the channel's. */
uint32_t kj_linear_add_rates(kj_linear *l, const kj_op *channel, uint32_t site);

/* What one fault of a Pauli channel does. No bit is in both a `flips` and a `signs` of one channel. */
typedef struct kj_linear_fault {
    uint64_t flips, signs;
    bool negated;
} kj_linear_fault;

/* Adds the terms of a Pauli channel of the source, whose masks are over the step's operands. */
void kj_linear_add_faults(kj_linear *l, const kj_op *channel, const kj_linear_fault *faults, uint32_t rates);
/* Appends a whole Pauli channel, whose masks are over `bits`, and overwrites those masks. It changes the
 * basis, so that the step is only as wide as the faults are independent. False if that is still too wide. */
bool kj_linear_add_channel(kj_linear *l, const kj_op *channel, kj_linear_fault *faults, const uint32_t *bits,
                           const kj_words *controls, uint32_t site);

/* entries.c. Computes the steps' entries from the numbers and the rates. If the circuit is reversible,
 * `growth` gets the logarithm of how much each step's inverse may enlarge an error. False if memory ran out.
 */
bool kj_linear_fill(const kj_linear *l, double *values, double *growth);
/* Puts the identity in place of a step's inverse. */
void kj_linear_skip_inverse(const kj_linear_step *step, double *values);

static inline uint32_t kj_step_values(const kj_linear_step *step)
{
    return 2U << (2 * step->targets + step->selects);
}

/* An output of a backward run, of which `weight` is part of the derivative by a site. */
typedef struct kj_contribution {
    uint32_t site;
    double weight;
} kj_contribution;

typedef KJ_ARRAY(kj_contribution) kj_contributions;

/* segments.c. These fill a zeroed IR with ops that a backend takes, for the ops from `first` to `end`. The
 * second undoes them, on the vector and, where a further bit is 1, on its adjoint. If those are the
 * `earliest` that vary, nothing need be left for others. False if memory ran out. */
bool kj_linear_forward(const kj_linear *l, uint32_t first, uint32_t end, kj_ir *ir);
bool kj_linear_backward(const kj_linear *l, uint32_t first, uint32_t end, bool earliest, kj_ir *ir,
                        kj_contributions *contributions);

#endif
