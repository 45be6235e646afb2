/* What the parts of the scheduler share. schedule.c drives them, in this order:
 *
 *   items.c      reads ops as masks of qubits, called items
 *   growth.c     orders the items so that the state is small for as long as it can be
 *   wide.c       gives an item that has many numbers a stage of its own; or else:
 *   stages.c     tiling: chooses the tile of the next stage, and the items that fit it
 *   frame.c      turns those into moves, which are items on the bits of the scratch buffer
 *   sweeps.c     register allocation and list scheduling: the registers of each sweep, and its moves
 *   merge.c      instruction selection: which moves share an action, and of what form
 *   tables.c     lays out an action's form and table
 *   meshes.c     factors general matrices on two qubits, and passes phases from one to the next
 *   guards.c     narrows a sweep's loop to the amplitudes that pass its controls
 *   addresses.c  settles addresses and shapes, when the stage is complete
 *
 * execute/plan.h explains what they make. Index bits are treated as a vector space over GF(2). A vector is a
 * mask to exclusive-or an index with. A test is a mask whose parity with an index says something of it, such
 * as the value of a qubit; it holds where that parity is even. So the string X0 Z1 X2 flips by the vector
 * 101, and changes sign where the test 010 fails. */
#ifndef KJ_PASSES_SCHEDULE_PLANNER_H
#define KJ_PASSES_SCHEDULE_PLANNER_H

#include "passes/schedule/items.h"
#include "passes/schedule/schedule.h"
#include "support/table.h"

enum { KJ_MOVE_BIRTH = KJ_MEMBER_MAP + 1, KJ_MOVE_DROP };
enum { KJ_MAX_STAGE_ITEMS = 2048, KJ_MAX_POOLED = 128, KJ_MAX_MERGED_TESTS = 4 };

/* Every index has this bit, so a test with it is inverted. */
#define KJ_CONSTANT ((uint64_t)1 << 63)

/* A basis in which no vector has another's pivot. */
typedef struct kj_subspace {
    uint64_t units; /* the vectors of one bit */
    uint32_t count, mixed_count;
    uint64_t mixed[32]; /* the others; the pivot is the highest bit */
} kj_subspace;

/* An item, on the bits of the scratch buffer: the lanes, then the rest of the tile, then the tile's number.
 */
typedef struct kj_move {
    uint8_t kind; /* a kj_member_kind, or one of the two above */
    uint8_t imaginary, targets, selectors;
    bool sparse; /* it is worth a sweep that visits only what passes its controls */
    bool takes_gauges;
    uint8_t gauges, qubits[2]; /* if it does: by target, where it may leave one, and the qubit */
    uint32_t argument;
    uint32_t first_test, test_count; /* as a member's */
    uint32_t stamp;                  /* the geometry for which its local tests were made */
    uint64_t flips[KJ_MAX_REGISTER_BITS], sign, local_sign;
    uint64_t any_flip, any_test; /* unions, for a quick answer */
} kj_move;

/* The live amplitudes: the origin, plus any sum of the vectors. The first `inner` stay within a tile. */
typedef struct kj_space {
    uint64_t origin, vectors[64];
    uint32_t inner, count;
} kj_space;

/* A sweep's loop: a space, and at each point of it the registers. */
typedef struct kj_geometry {
    kj_space loop;
    uint64_t registers[KJ_MAX_REGISTER_BITS];
    uint32_t register_bits, births;
    const kj_move *sparse; /* if the sweep is for sparse moves, the first of them */
} kj_geometry;

/* A local test has a bit for each lane bit, register bit and vector of the loop, from these places. */
enum { KJ_LOCAL_REGISTERS = 4, KJ_LOCAL_LOOP = KJ_LOCAL_REGISTERS + KJ_MAX_REGISTER_BITS };

/* A sweep before its places are known. Its cursors hold vectors as their sources. */
typedef struct kj_draft {
    kj_sweep sweep;
    kj_shape shape; /* whose forms are the planner's */
    uint32_t selector_bits, work;
    bool writes, shears;
    bool sparse, narrowed; /* it is for sparse moves; its loop leaves out what fails its guard */
} kj_draft;

typedef struct kj_planner {
    const kj_ir *ir;
    const kj_settings *settings;
    uint32_t flags;
    kj_target target;
    kj_plan *plan;
    uint64_t lanes, live;
    uint8_t positions[KJ_MAX_ITEM_QUBITS]; /* of the IR's qubits in the state */
    uint32_t *slots;                       /* for each node, or 0 */
    kj_table shapes;
    kj_items items;
    size_t next_item;
    bool half_done; /* that item is wide, and has had the first of its two stages */
    /* What the binder is deferring: this many cosines, and perhaps a phase. */
    uint32_t cosines;
    bool phase;
    uint32_t gauges[KJ_MAX_ITEM_QUBITS]; /* that is waiting on each qubit, or 0 */

    /* The stage being planned. */
    kj_stage stage;
    kj_subspace tile;
    kj_items taken;
    KJ_ARRAY(kj_move) moves;
    KJ_ARRAY(uint64_t) tests, local_tests;
    uint64_t first_rows[64], rows[64]; /* the test for each qubit, at the start and at the end */
    kj_space space;
    kj_geometry geometry;
    uint32_t stamp;
    KJ_ARRAY(kj_draft) drafts;
    KJ_ARRAY(kj_form) forms;
    uint64_t guard_tests[64];     /* of the last draft: the local test that each bit of its guard follows */
    kj_move *pool[KJ_MAX_POOLED]; /* diagonal moves that are due, but that nothing has needed yet */
    uint32_t pooled, coefficient_bytes, sum_bytes;
} kj_planner;

/* To defer. A float holds the product of about 45 typical cosines, and a double of 400. */
static inline uint32_t kj_most_cosines(const kj_planner *planner)
{
    return planner->target.layout.single ? 16 : 200;
}

/* Functions that return a bool return false if memory ran out. */

bool kj_order_items(kj_planner *planner);

static inline bool kj_is_wide(const kj_item *item)
{
    if (item->kind == KJ_OP_MATRIX)
        return kj_count_bits(item->targets) > KJ_MAX_REGISTER_BITS;
    return item->kind < KJ_OP_KINDS && kj_op_kinds[item->kind].tail == KJ_TAIL_TABLE;
}

/* Fills the next stage of a wide item, and moves past the item after its last. */
bool kj_plan_wide(kj_planner *planner, const kj_item *item);

/* Fills `tile` and `taken`. The next item, if there is one, is not wide. */
bool kj_choose_stage(kj_planner *planner);
/* Fills the moves, their tests, the rows and the space. */
bool kj_make_moves(kj_planner *planner);
bool kj_close_moves_conflict(const kj_planner *planner, const kj_move *a, const kj_move *b);

/* Whether it may change the norm, and so an expectation on any qubits. */
static inline bool kj_move_scales(const kj_move *move)
{
    return move->kind == KJ_MEMBER_FACTOR || move->kind == KJ_MEMBER_MAP;
}

/* Most pairs are settled by their masks, and there are many pairs. */
static inline bool kj_moves_conflict(const kj_planner *planner, const kj_move *a, const kj_move *b)
{
    if ((kj_move_scales(a) && b->kind == KJ_MEMBER_EXPECT) ||
        (kj_move_scales(b) && a->kind == KJ_MEMBER_EXPECT))
        return true;
    uint64_t touches = (a->any_flip & (b->any_test | b->sign)) | (b->any_flip & (a->any_test | a->sign));
    return (touches || a->kind == KJ_MEMBER_WEIGHT || b->kind == KJ_MEMBER_WEIGHT) &&
           kj_close_moves_conflict(planner, a, b);
}

/* `stores` is false if nothing will read the state again; `last`, if no stage follows. */
bool kj_plan_sweeps(kj_planner *planner, bool stores, bool last);
bool kj_finish_stage(kj_planner *planner, bool stores);

static inline bool kj_move_is_diagonal(const kj_move *move)
{
    return (move->kind == KJ_MEMBER_ROTATION || move->kind == KJ_MEMBER_PHASE ||
            move->kind == KJ_MEMBER_FACTOR) &&
           !move->any_flip;
}

static inline bool kj_move_is_matrix(const kj_move *move)
{
    return move->kind == KJ_MEMBER_MATRIX || move->kind == KJ_MEMBER_BLOCK || move->kind == KJ_MEMBER_MAP;
}

/* A matrix's first tests read its targets, and the next any selectors. The rest of any move's are conditions.
 */
static inline uint32_t kj_first_condition(const kj_move *move)
{
    return (kj_move_is_matrix(move) ? move->targets : 0U) + move->selectors;
}

static inline bool kj_move_resizes(const kj_move *move)
{
    return move->kind == KJ_MOVE_BIRTH || move->kind == KJ_MOVE_DROP;
}

bool kj_is_sparse(const kj_planner *planner, const kj_move *move);
/* Whether two moves have the same controls, apart from those in the lanes. */
bool kj_same_guard(const kj_planner *planner, const kj_move *a, const kj_move *b);
/* Keeps in the last draft's guard only what is in the predicate of the action that is about to join it. */
void kj_meet_guard(kj_planner *planner, const kj_form *form, const uint64_t *predicate);
/* Narrows the drafts' loops, and decides whether the stage is in place. `moved`: the frame has changed. */
void kj_narrow_sweeps(kj_planner *planner, bool moved);

/* Marks the items that take gauges, and that may leave them. */
void kj_link_matrices(kj_items *items);
/* For a move that takes gauges. `ones` has the registers in which each target may be 1. */
void kj_choose_mesh(kj_planner *planner, const kj_move *move, const uint8_t ones[2], kj_form *form,
                    kj_action *action);

/* Gives a move an action of its own. */
bool kj_add_alone(kj_planner *planner, kj_move *move);
bool kj_pool_add(kj_planner *planner, kj_move *move);
bool kj_pool_hinders(const kj_planner *planner, const kj_move *move);
/* Applies moves that commute, after whatever they need from the pool. It may reorder the list. */
bool kj_add_round(kj_planner *planner, kj_move **moves, uint32_t count);
/* Empties the pool. To `settle` is also to apply all that the binder has deferred. */
bool kj_pool_flush(kj_planner *planner, bool settle);

/* The bits that choose a table's entry, as tests that have no lane and no constant. */
typedef struct kj_axes {
    uint64_t classes[KJ_MAX_REGISTER_BITS], indices[16];
    uint32_t class_count, index_count;
} kj_axes;

/* Adds the axes that a local test needs, and returns it as a member's test, but with its index bits as if
 * there were KJ_MAX_REGISTER_BITS class bits. */
uint32_t kj_axes_add(kj_axes *axes, uint64_t test);
void kj_localize(kj_planner *planner, kj_move *move);
/* Starts a sweep with the planner's geometry. */
bool kj_open_sweep(kj_planner *planner);
/* The moves are local. To `settle` is to act on every register, even with no moves. */
bool kj_add_action(kj_planner *planner, kj_form_kind kind, kj_move **moves, uint32_t count, bool settle);
/* The registers, as a mask of register bits, whose sum is the vector without its lanes; or -1. */
int kj_find_registers(const kj_planner *planner, const kj_geometry *geometry, uint64_t vector);

#endif
