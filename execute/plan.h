/* A plan: how to run a list of ops on one kind of machine. Its arrays hold no pointers and no angles' values.
 *
 * One gate does little arithmetic on each amplitude, so a pass over the state for each gate would wait for
 * memory. A plan is a loop nest that is tiled twice, for the cache and for the registers:
 *
 *     for each STAGE                      one pass over the state
 *         the BINDER fills the TABLES     from this call's angles
 *         for each TILE                   as much of the state as a cache holds; threads share these out
 *             for each SWEEP              one call of a kernel, or of the interpreter
 *                 for each turn of its loop
 *                     load up to 8 REGISTERS
 *                     for each ACTION     arithmetic, with coefficients from its table
 *                     store the registers
 *
 *                  sweep 0                sweep 1                sweep 2
 *     state tile ----------> scratch ----------------> scratch ----------> state tile
 *                  shear shear            shear diagonal         matrix
 *
 * A register is a vector of real parts and a vector of imaginary parts, whose LANES are the lowest qubits. In
 * the state itself the parts alternate, and the order is always the natural one. An op that flips a qubit
 * needs both amplitudes of each pair at hand, so that qubit must vary within the tile, and among the
 * registers or lanes. A qubit that is only read, by a control or a Z, may be anywhere: it just picks a
 * table's entry.
 *
 * Code and data are kept apart. The FORM of an action says what arithmetic it does, and on which registers.
 * The SHAPE of a sweep is its list of forms, and is all that a kernel is compiled for. Addresses, counts and
 * coefficients are arguments, so one kernel serves many sweeps, qubits and circuits.
 *
 * A table's MEMBERS are the ops that share its action. Diagonal ops multiply into one table, so rz(a) q5 and
 * cp(b) q5, q9 can be one complex multiplication, by an entry that the values of the two qubits pick:
 *
 *     q9 q5     00          01          10          11
 *     entry     e^(-ia/2)   e^(ia/2)    e^(-ia/2)   e^(ia/2) e^(ib)
 *
 * A SHEAR is a rotation without its cosine. ry(t) takes (a, b) to cos(t/2) (a - tan(t/2) b, b + tan(t/2) a),
 * and the part in brackets is one multiply-add for each vector. The binder multiplies up the cosines that are
 * left out, and the global phases, and folds them into a later table that scales every amplitude.
 *
 * A qubit that nothing has flipped is 0, and takes no memory. Its BIRTH doubles the live part of the state: a
 * sweep starts the registers in which it is 1 as zero, and does not load them.
 *
 * A sweep's GUARD is the controls that all its actions have. Its loop visits only the amplitudes that pass
 * them. If all the sweeps of a stage are guarded, they work on the state itself: see
 * passes/schedule/guards.c.
 *
 * A plan knows nothing of derivatives. A SITE, which is an op whose angle is being differentiated, reaches it
 * as that op and an EXPECT or an ADD beside it: see passes/derive/adjoint.c.
 *
 * Every address is linear over GF(2) in the loop's counter, so a CURSOR advances by one exclusive-or. */
#ifndef KJ_EXECUTE_PLAN_H
#define KJ_EXECUTE_PLAN_H

#include "support/array.h"
#include "support/expression.h"

enum {
    KJ_MAX_REGISTER_BITS = 3,
    KJ_MAX_REGISTERS = 1 << KJ_MAX_REGISTER_BITS,
    KJ_MAX_VECTOR_BYTES = 64,
    KJ_CACHE_LINE = 64,
    KJ_MAX_WIDE_TARGETS = 10, /* of a matrix */
    KJ_MAX_WIDE_QUBITS = 26,
    KJ_MAX_SELECTORS = 6, /* of a member */
    KJ_FIXED_ANGLES = 32, /* the first angle slots are the multiples of pi/8 */
};

/* What an action does to register a. Its partner b is the register, and the lanes, that differ from it by the
 * form's first masks, times i if the form is `imaginary`. The vectors of a table's entry are in brackets. */
typedef enum kj_form_kind {
    KJ_FORM_SHEAR,    /* a += t b [t, unused]. A rotation leaves out its cosine, which the binder defers */
    KJ_FORM_TURN,     /* a = c a + s b [s, c] */
    KJ_FORM_DIAGONAL, /* a *= d [re, im] */
    KJ_FORM_MATRIX,   /* a = the sum of m times the partner, over each subset of the masks [re, im, ...]. The
                         partner is not times i; without `imaginary`, the entries are real */
    KJ_FORM_SELECT,   /* a = b in the lanes where a mask is set [mask] */
    KJ_FORM_SWAP,     /* a = b [] */
    KJ_FORM_EXPECT,   /* sum += Re(conj(a) b) [sum]. Its table is among the sums, not the coefficients */
} kj_form_kind;

/* A MATRIX on two qubits that a kernel applies in factors: see execute/bind/mesh.c. Each layer multiplies by
 * 1 + i tau where its target is 1, and then shears across that target. Last comes a diagonal. An entry has
 * the matrix's vectors, for the interpreters, and then [tau, t] for each layer and [re, im]. */
typedef struct kj_mesh {
    uint8_t used;
    uint8_t outer;   /* the target of the first and last layers */
    uint8_t ones[2]; /* the registers in which each target may be 1 */
    uint8_t phased;  /* and those in which the diagonal is not real */
} kj_mesh;

enum { KJ_MESH_LAYERS = 3, KJ_MESH_SCALE = 2 * KJ_MESH_LAYERS, KJ_MESH_VECTORS = KJ_MESH_SCALE + 2 };

/* The part of an action that a kernel is compiled for, which includes how it finds its table's entry.
 *
 * An entry depends on the values of the qubits that the members read. Those that vary among the registers are
 * known when the kernel is compiled, and give each register its `class`. The others vary with the loop, so
 * the cursor carries them in its `selector`, where each action of a sweep has two fields:
 *
 *     selector:   ... | predicate_bits | index_bits | `shift` bits of earlier actions
 *     entry   =   index << class_bits | class
 *
 * The predicate has a bit for each control that does not pick an entry. If any is set, a control has failed,
 * and the index is 1 << index_bits: an extra row of entries, which leave the register as it is. So a gate
 * with 20 controls has no table of 2^20 entries, and no branch. */
typedef struct kj_form {
    uint8_t kind, imaginary, targets;
    uint8_t registers[KJ_MAX_REGISTER_BITS], lanes[KJ_MAX_REGISTER_BITS]; /* the masks of each target */
    uint8_t active, negative; /* the registers that it acts on; those for which b is negated */
    uint8_t class_bits, classes[KJ_MAX_REGISTERS];
    uint8_t shift, index_bits, predicate_bits;
    uint8_t scaled; /* an EXPECT applies its own scale, so its sums can run on from state to state */
    kj_mesh mesh;
} kj_form;

static inline uint32_t kj_entry_vectors(const kj_form *form)
{
    switch (form->kind) {
    case KJ_FORM_MATRIX: return (2U << form->targets) + form->mesh.used * KJ_MESH_VECTORS;
    case KJ_FORM_SHEAR:
    case KJ_FORM_TURN:
    case KJ_FORM_DIAGONAL: return 2;
    default: return 1;
    }
}

typedef enum kj_place { KJ_SCRATCH, KJ_STATE, KJ_NOWHERE } kj_place;

/* All that a kernel is compiled for. */
typedef struct kj_shape {
    uint8_t register_bits;
    uint8_t births; /* registers with any of this many low bits set start as zero */
    uint8_t source, destination;
    uint16_t prefetches; /* each turn asks for two registers' worth of the next tile */
    uint16_t form_count;
    uint32_t first_form;
} kj_shape;

/* A test is a mask over the bits of an entry and, below them, of a lane. It holds where their parity is even.
 * This bit counts as always set. */
#define KJ_TEST_CONSTANT ((uint32_t)1 << 31)

typedef enum kj_member_kind {
    KJ_MEMBER_ROTATION, /* the argument is an angle slot, as for the next two */
    KJ_MEMBER_PHASE,
    KJ_MEMBER_WEIGHT,
    KJ_MEMBER_EXPECT, /* the argument is a result of the stage */
    KJ_MEMBER_FLIP,
    KJ_MEMBER_MATRIX, /* the argument is in the numbers. The first tests fail where each target is 1 */
    KJ_MEMBER_BLOCK,  /* the same, but the argument is the first of its pieces */
    KJ_MEMBER_FACTOR, /* a MAP with no target. The argument is an element. The first tests read its selectors
                       */
    KJ_MEMBER_MAP,    /* the same, but tests that read its targets come before those */
} kj_member_kind;

static inline bool kj_has_angle_slot(uint32_t kind)
{
    return kind == KJ_MEMBER_ROTATION || kind == KJ_MEMBER_PHASE || kind == KJ_MEMBER_WEIGHT;
}

/* An op's share of an action's table. It acts where all its tests hold, negated where `sign` fails. */
typedef struct kj_member {
    uint8_t kind;
    uint8_t bits; /* it depends on only this many low bits of the entry. Members are in this order */
    uint8_t test_count, selectors;
    uint32_t first_test, sign, argument;
} kj_member;

/* An op within a block, on the block's own qubits 0 and 1. */
typedef struct kj_piece {
    uint8_t kind; /* of member */
    uint8_t x, z, controls, ones;
    uint8_t targets[2]; /* a matrix's, as masks; 0 for none */
    uint8_t negated, last;
    uint32_t argument;
} kj_piece;

typedef struct kj_action {
    uint32_t table; /* in bytes */
    uint32_t scale; /* for EXPECT, where the coefficients hold the factor for its results */
    uint32_t first_member, member_count;
    uint16_t entry_bits;        /* of the entries in use; a form may allow for more */
    uint16_t absorbs;           /* it multiplies every amplitude, so it can carry the deferred scale */
    uint32_t taken[2], left[2]; /* a matrix's GAUGES by target, from 1: see passes/schedule/meshes.c */
} kj_action;

/* Offsets in bytes, and the bits that choose entries. */
typedef struct kj_cursor {
    uint64_t source, destination, selector;
    uint64_t ahead; /* in the state, for the tile after this one */
} kj_cursor;

static inline void kj_cursor_add(kj_cursor *sum, const kj_cursor *step)
{
    sum->source ^= step->source;
    sum->destination ^= step->destination;
    sum->selector ^= step->selector;
    sum->ahead ^= step->ahead;
}

/* Its cursors are the origin; then a step for each register bit; for each bit of the loop's counter, the step
 * to take when that becomes its lowest set bit; and a step for each bit of the tile's number. */
typedef struct kj_sweep {
    uint32_t shape, first_action, first_cursor, loop_bits;
    uint64_t expectations; /* a mask of the actions that are EXPECT */
    uint64_t guard;        /* it skips a tile whose first selector has any of these bits */
} kj_sweep;

/* What a wide op does at each POINT, which is a value of its `others` and its selectors. The selectors give
 * the point an index i into the op's table, and the targets give it a COLUMN of amplitudes. */
typedef enum kj_wide_kind {
    KJ_WIDE_MATRIX, /* multiplies the column by matrix i */
    KJ_WIDE_GATHER, /* takes the column to its product with the table, and then zeros */
    /* The rest have no targets. */
    KJ_WIDE_SCALE,  /* multiplies the amplitude by entry i */
    KJ_WIDE_SPREAD, /* sets it, unless i is 0, to entry i times the amplitude at which i is 0 */
    KJ_WIDE_SWAP,   /* exchanges it with the one whose index is entry i, which leads back to i */
} kj_wide_kind;

/* An op whose numbers are too many for an action's table is a stage of its own, or two. It works in place. */
typedef struct kj_wide {
    uint64_t others, ones; /* the live qubits that it does not name; its controls that must be 1 */
    uint32_t numbers;      /* where its matrix is or, if it `has_table`, the index of that */
    uint32_t first_entry;  /* of a SWAP's, in the table */
    uint8_t kind, has_table;
    uint8_t adjoint, is_real; /* entries are conjugated and matrices transposed; no entry is complex */
    uint8_t task_bits;        /* a task has 2^this points */
    uint8_t target_count, selector_count;
    uint8_t qubits[KJ_MAX_WIDE_QUBITS]; /* the targets, and then the selectors */
} kj_wide;

static inline uint64_t kj_wide_selectors(const kj_wide *wide)
{
    uint64_t mask = 0;
    for (uint32_t i = 0; i < wide->selector_count; i++)
        mask |= (uint64_t)1 << wide->qubits[wide->target_count + i];
    return mask;
}

static inline const void *kj_wide_table(const kj_wide *wide, const double *numbers, const void *const *tables)
{
    return wide->has_table ? tables[(size_t)numbers[wide->numbers]] : numbers + wide->numbers;
}

typedef struct kj_stage {
    uint32_t first_sweep, sweep_count;
    uint32_t wide;                       /* if it is a wide op, which one, counted from 1 */
    uint32_t first_phase, phase_count;   /* each is a slot times 2, plus 1 to negate: exp(i a / 2) */
    uint32_t first_result, result_count; /* each is the output to add to */
    uint32_t tile_count_bits, coefficient_bytes;
    uint16_t writes;          /* it leaves every live amplitude in the state */
    uint16_t in_place;        /* it stores only those that it changes, so the others must be there already */
    uint64_t live, tile;      /* masks of qubits, for display */
    double work, work_before; /* operations on vectors */
} kj_stage;

#define KJ_PLAN_ARRAYS(EACH) \
    EACH(kj_stage, stages) \
    EACH(kj_sweep, sweeps) \
    EACH(kj_shape, shapes) \
    EACH(kj_form, forms) \
    EACH(kj_action, actions) \
    EACH(kj_member, members) \
    EACH(uint32_t, tests) \
    EACH(kj_piece, pieces) \
    EACH(kj_cursor, cursors) \
    EACH(kj_wide, wides) \
    EACH(uint32_t, phases) \
    EACH(uint32_t, results) \
    EACH(kj_node, nodes) \
    EACH(uint32_t, angles) /* the node of each slot after the fixed ones */

typedef struct kj_layout {
    uint32_t single, lane_bits;
    uint32_t rows_in_lanes; /* each lane is a row of the batch, and the circuit's qubits lie above them */
} kj_layout;

typedef struct kj_plan {
    kj_layout layout;
    uint32_t qubits;       /* of the circuit */
    uint32_t state_qubits; /* of the state as it is run: at least the lanes */
    uint32_t elements, outputs, gauges;
    /* The most that any stage needs. */
    uint32_t tile_qubits, tile_count_bits, sweeps_at_once, results_at_once, coefficient_bytes, sum_bytes;
    uint32_t panel_bytes;
    double work;
#define KJ_PLAN_ARRAY(type, name) KJ_ARRAY(type) name;
    KJ_PLAN_ARRAYS(KJ_PLAN_ARRAY)
} kj_plan;

static inline uint32_t kj_real_bytes(kj_layout layout)
{
    return layout.single ? 4 : 8;
}

static inline uint32_t kj_vector_bytes(kj_layout layout)
{
    return kj_real_bytes(layout) << layout.lane_bits;
}

/* A group is the rows that share one state. */
static inline uint32_t kj_group_rows(kj_layout layout)
{
    return layout.rows_in_lanes ? 1U << layout.lane_bits : 1;
}

/* The lane bit of a low qubit. Real and imaginary parts are separated by shuffles that stay within 128 bits,
 * which are the cheapest, and this is the order that those leave. */
static inline uint32_t kj_lane_of(kj_layout layout, uint32_t qubit)
{
    uint32_t within = layout.single ? 1 : 0;
    return qubit < within ? qubit : qubit + 1 == layout.lane_bits ? within : qubit + 1;
}

/* Whether a wide matrix is multiplied by panels of columns, in vectors: see execute/interpret/dense.h. */
static inline bool kj_has_panels(const kj_wide *wide, kj_layout layout)
{
    return wide->kind == KJ_WIDE_MATRIX && wide->target_count >= 2 &&
           (uint32_t)__builtin_popcountll(wide->others) >= layout.lane_bits;
}

/* For the three planes of the matrix, and a panel and its product. */
static inline uint32_t kj_panel_bytes(const kj_wide *wide, kj_layout layout)
{
    return (3 * kj_real_bytes(layout) << 2 * wide->target_count) +
           (10 * kj_vector_bytes(layout) << wide->target_count);
}

enum { KJ_MOST_RESIDENT_FORMS = 32, KJ_LEAST_RESIDENT_TURNS = 8 };

/* Whether the interpreter keeps a sweep's amplitudes in registers, and so comes near a kernel: see
 * execute/interpret/resident.h. That is built only for x86's wide vectors. */
static inline bool kj_stays_resident(const kj_plan *plan, const kj_shape *shape, uint64_t turns)
{
    uint32_t bytes = kj_vector_bytes(plan->layout);
    bool fits = bytes >= 32 && shape->register_bits >= 2 && 8U << shape->register_bits <= bytes &&
                turns >= KJ_LEAST_RESIDENT_TURNS && shape->form_count <= KJ_MOST_RESIDENT_FORMS &&
                shape->destination != KJ_NOWHERE;
    for (uint32_t i = 0; fits && i < shape->form_count; i++) {
        const kj_form *form = &plan->forms.items[shape->first_form + i];
        fits = form->kind != KJ_FORM_TURN && form->kind != KJ_FORM_EXPECT &&
               !(form->kind == KJ_FORM_SHEAR && form->predicate_bits);
        if (form->kind != KJ_FORM_MATRIX)
            continue;
        fits = form->targets <= 2 && form->active == (1U << (1U << shape->register_bits)) - 1;
        for (uint32_t j = 0; j < form->targets; j++)
            fits &= __builtin_popcount(form->registers[j]) == !form->lanes[j];
    }
    return fits;
}

/* The arguments of a sweep on one tile. */
typedef struct kj_launch {
    const char *source;
    char *destination;
    const char *coefficients;
    char *sums;
    const char *ahead;
    const kj_action *actions;
    const kj_cursor *steps; /* from the first register bit's */
    uint64_t count;
    kj_cursor start;
} kj_launch;

typedef void (*kj_kernel)(const kj_launch *launch);

#endif
