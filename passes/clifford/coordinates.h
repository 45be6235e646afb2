/* What is left of a circuit once its Clifford gates are in a tableau: Pauli rotations and measurements. The
 * method is that of Clifft (arXiv 2604.27058).
 *
 * The tableau's columns are COORDINATES, and in them the state is V (phi x |0...0>). The dense vector phi is
 * on the ACTIVE ones, and the rest are DORMANT. V is a Pauli that differs by shot, so it is wires. An op's
 * Pauli with
 *
 *                                     is, as a rotation                 and as a measurement
 *     an X on a dormant coordinate    one that activates that           a coin, which goes into V
 *     else any active part            one of phi                        one of phi, which loses a coordinate
 *     only dormant Zs                 a global phase                    a parity of V
 *
 * The first two rows change the basis, by conjugating the tableau, so that the Pauli is on one coordinate. */
#ifndef KJ_PASSES_CLIFFORD_COORDINATES_H
#define KJ_PASSES_CLIFFORD_COORDINATES_H

#include "execute/active/active.h"
#include "ir/channels.h"
#include "passes/clifford/tableau.h"
#include "passes/clifford/wires.h"

enum { KJ_MAX_ACTIVE = 30 };

/* Writes its operands, and gives their number. */
static inline uint32_t kj_spell_pauli(kj_small_pauli p, kj_operand *operands)
{
    uint32_t count = 0;
    KJ_EACH_BIT (i, p.x | p.z)
        operands[count++] = kj_make_operand((uint32_t)i, kj_letter_role((p.x >> i & 1) + 2 * (p.z >> i & 1)));
    return count;
}

/* Part of the angle of a step. It is negated if its bit of a shot's signs differs from `negated`. */
typedef struct kj_active_term {
    uint32_t step, sign_mask;
    kj_angle angle;
    bool negated;
} kj_active_term;

/* A rotation. If its axis is past the `width` before it, it activates that coordinate. For shots, the axis is
 * then Z and the coordinate starts as |->. With none, it starts as |0>. */
typedef struct kj_active_step {
    kj_small_pauli axis;
    uint32_t width;
} kj_active_step;

/* Steps with at most 32 different signs, and then a measurement unless that is the identity. */
typedef struct kj_active_stage {
    uint32_t first_step, end_step, first_term, end_term;
    uint32_t width; /* after the steps */
    kj_small_pauli measured;
} kj_active_stage;

typedef struct kj_active_part {
    KJ_ARRAY(kj_active_term) terms;
    KJ_ARRAY(kj_active_step) steps;
    KJ_ARRAY(kj_active_stage) stages;
    uint32_t peak;
} kj_active_part;

void kj_active_part_release(kj_active_part *part);

static inline bool kj_step_activates(const kj_active_step *step)
{
    return step->axis.z >> step->width;
}

static inline bool kj_stage_measures(const kj_active_stage *stage)
{
    return stage->measured.x | stage->measured.z;
}

/* Running out of memory is noted in the wires. */
typedef struct kj_coordinates {
    kj_tableau tableau;
    kj_wires *wires;
    kj_active_part part;
    uint32_t limit; /* of the active coordinates. It does nothing more once it is `too_wide` */
    bool too_wide;

    uint32_t width, active[KJ_MAX_ACTIVE];
    kj_paulis scratch;     /* the first has an X on each active coordinate */
    kj_wire *frame;        /* V: its X and its Z on each coordinate */
    kj_paulis pending;     /* the Paulis of ops that are yet to run */
    kj_active_stage stage; /* that is open */
    kj_wire signs[32];
    uint32_t sign_count;
    double branches; /* a bound on the different phis so far */
    double shots, work;
} kj_coordinates;

/* Release it in any case. `work` adds up about the amplitudes that so many shots will update. */
void kj_coordinates_start(kj_coordinates *c, uint32_t qubits, kj_wires *wires, uint32_t limit, double shots);
void kj_coordinates_release(kj_coordinates *c);

/* A copy for trying an order of the pending ops. It has no tableau, and its wires must have failed. False if
 * memory ran out. Release it in any case. */
bool kj_coordinates_try(kj_coordinates *trial, const kj_coordinates *c, kj_wires *wires);

/* The Xs of a Pauli, in one word, that are on dormant coordinates. */
static inline uint64_t kj_dormant_xs(const kj_coordinates *c, const kj_pauli *p, uint32_t word)
{
    return p->words[word].x & ~kj_pauli_at(&c->scratch, 0)->words[word].x;
}

/* Whether it is only a sign; and whether it has an X on a dormant coordinate. */
bool kj_is_dormant(const kj_coordinates *c, const kj_pauli *p);
bool kj_wakes(const kj_coordinates *c, const kj_pauli *p);

/* In these, the Pauli is pending, or is the tableau's scratch. */
void kj_rotate_pauli(kj_coordinates *c, kj_pauli *p, kj_angle angle, kj_wire negated);
kj_wire kj_measure_pauli(kj_coordinates *c, kj_pauli *p);
/* Leaves it with no X on a dormant coordinate. */
void kj_activate(kj_coordinates *c, kj_pauli *p);
/* Its active part, as a plain product, and the sign that the rest gives that. False if it has a dormant X. */
bool kj_restrict_pauli(kj_coordinates *c, const kj_pauli *p, kj_small_pauli *part, kj_wire *sign);

#endif
