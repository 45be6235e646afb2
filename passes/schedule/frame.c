/* Turns a stage's items into moves, and folds x, cx and z gates into the addressing.
 *
 * The frame is an affine map over GF(2) that says where each qubit is among the scratch buffer's bits: its
 * row is the test that reads it, and its column the vector that flips it. An x or cx that does not involve a
 * lane only changes the frame, as a register rename does, and so costs nothing. If qubits a and b start at
 * bits 01 and 10:
 *
 *                     row a   row b   column a   column b
 *     at the start    01      10      01         10
 *     cx a, b         01      11      11         10          no move
 *     rz b                                                   a move whose sign is the test 11
 *     rx a                                                   a move that flips by the vector 11
 *
 * The last sweep stores each amplitude where the final frame says. Z gates are put off likewise, as a Pauli
 * frame: they change the signs of later rotations, and are applied together when a flip or a matrix needs it.
 */
#include <string.h>

#include "passes/schedule/planner.h"

typedef struct frame {
    kj_planner *p;
    uint64_t columns[64];
    uint64_t signs; /* the Z gates that are owed, as a test */
} frame;

static void start_frame(frame *f)
{
    kj_planner *p = f->p;
    const kj_subspace *tile = &p->tile;
    memset(p->rows, 0, sizeof p->rows);
    p->space = (kj_space){.origin = KJ_CONSTANT};
    uint64_t bit = p->lanes + 1, pivots = tile->units;
    KJ_EACH_BIT (qubit, p->lanes)
        p->rows[qubit] = f->columns[qubit] = kj_bit(kj_lane_of(p->target.layout, (uint32_t)qubit));
    for (uint32_t i = 0; i < tile->mixed_count; i++)
        pivots |= kj_bit(kj_highest(tile->mixed[i]));

    /* Qubits still to be born take the top bits of the tile, in their order. */
    KJ_EACH_BIT (qubit, pivots & p->live & ~p->lanes) {
        p->space.vectors[p->space.count++] = p->rows[qubit] = f->columns[qubit] = bit;
        bit <<= 1;
    }
    p->space.inner = p->space.count;
    for (size_t i = 0; i < p->taken.count; i++) {
        if (p->taken.items[i].kind == KJ_ITEM_BIRTH) {
            p->rows[kj_lowest(p->taken.items[i].x)] = f->columns[kj_lowest(p->taken.items[i].x)] = bit;
            bit <<= 1;
        }
    }
    p->tile.count = kj_lowest(bit);
    KJ_EACH_BIT (qubit, p->live & ~pivots) {
        p->space.vectors[p->space.count++] = p->rows[qubit] = f->columns[qubit] = bit;
        bit <<= 1;
    }
    /* A vector of several qubits is a ladder of cx gates from its pivot, already applied. */
    for (uint32_t i = 0; i < tile->mixed_count; i++) {
        uint32_t pivot = kj_highest(tile->mixed[i]);
        KJ_EACH_BIT (qubit, tile->mixed[i] & ~kj_bit(pivot)) {
            p->rows[qubit] ^= p->rows[pivot];
            f->columns[pivot] ^= f->columns[qubit];
        }
    }
    memcpy(p->first_rows, p->rows, sizeof p->rows);
}

static uint64_t sum_of(const uint64_t *table, uint64_t qubits)
{
    uint64_t sum = 0;
    KJ_EACH_BIT (qubit, qubits)
        sum ^= table[qubit];
    return sum;
}

/* An angle and its negation share a slot. A weight is not periodic, so it never takes a fixed one. */
static bool find_slot(kj_planner *p, kj_angle angle, bool periodic, uint32_t *slot, bool *negated)
{
    for (; p->ir->nodes.items[angle].kind == KJ_NODE_NEGATE; angle = p->ir->nodes.items[angle].left)
        *negated = !*negated;
    int fixed = periodic ? kj_angle_class(p->ir, angle) : KJ_GENERIC;
    if (fixed == KJ_GENERIC && !p->slots[angle]) {
        p->slots[angle] = KJ_FIXED_ANGLES + (uint32_t)p->plan->angles.count;
        if (!KJ_PUSH(p->plan->angles, angle))
            return false;
    }
    *slot = fixed == KJ_GENERIC ? p->slots[angle] : (uint32_t)fixed;
    return true;
}

/* Defers the global phase exp(i a / 2), which only a caller who sees the state can tell. */
static bool add_phase(kj_planner *p, uint32_t slot, bool negated)
{
    if (!(p->flags & KJ_KEEP))
        return true;
    p->phase = true;
    p->stage.phase_count++;
    return KJ_PUSH(p->plan->phases, 2 * slot + negated);
}

static bool add_test(kj_planner *p, kj_move *move, uint64_t test)
{
    if (!move->test_count++)
        move->first_test = (uint32_t)p->tests.count;
    move->any_test |= test;
    return KJ_PUSH(p->tests, test);
}

static bool pay_signs(frame *f)
{
    kj_move move = {
        .kind = KJ_MEMBER_ROTATION, .imaginary = 1, .targets = 1, .argument = KJ_HALF_TURN, .sign = f->signs};
    f->signs = 0;
    return !move.sign || (KJ_PUSH(f->p->moves, move) && add_phase(f->p, KJ_HALF_TURN, true));
}

static bool add_move(frame *f, const kj_item *item, kj_move move)
{
    kj_planner *p = f->p;
    KJ_EACH_BIT (qubit, item->controls)
        if (!add_test(p, &move, p->rows[qubit] ^ (item->ones >> qubit & 1 ? KJ_CONSTANT : 0)))
            return false;
    for (uint32_t i = 0; i < move.targets; i++) {
        move.any_flip |= move.flips[i];
        if (!kj_parity(move.flips[i] & f->signs))
            continue;
        if (kj_has_angle_slot(move.kind) || move.kind == KJ_MEMBER_EXPECT)
            move.sign ^= KJ_CONSTANT;
        else if (!pay_signs(f))
            return false;
    }
    move.sparse = kj_is_sparse(p, &move);
    return KJ_PUSH(p->moves, move);
}

/* A rotation about Z without controls: cos + i sin where `sign` holds, and its conjugate elsewhere. */
static bool add_turn(frame *f, uint32_t slot, uint64_t sign)
{
    if (sign & ~KJ_CONSTANT && !(slot < KJ_FIXED_ANGLES && slot % KJ_TURN == KJ_HALF_TURN))
        return KJ_PUSH(
            f->p->moves,
            (kj_move){
                .kind = KJ_MEMBER_ROTATION, .imaginary = 1, .targets = 1, .argument = slot, .sign = sign});
    f->signs ^= sign & ~KJ_CONSTANT;
    return add_phase(f->p, slot, sign & KJ_CONSTANT);
}

static bool move_phase(frame *f, const kj_item *item)
{
    uint32_t slot;
    bool negated = false;
    if (!find_slot(f->p, item->argument, true, &slot, &negated))
        return false;
    uint64_t sign = negated ? KJ_CONSTANT : 0;
    if (kj_count_bits(item->controls) > 1)
        return add_move(f, item,
                        (kj_move){.kind = KJ_MEMBER_PHASE, .targets = 1, .argument = slot, .sign = sign});
    sign ^= sum_of(f->p->rows, item->controls) ^ (item->ones ? KJ_CONSTANT : 0);
    return add_phase(f->p, slot, negated) && add_turn(f, slot, sign);
}

/* Amplitude j of P|state> is (-i)^(its Ys) (-1)^(j & z) times amplitude j ^ x. */
static bool move_pauli(frame *f, const kj_item *item)
{
    kj_planner *p = f->p;
    kj_move move = {.targets = 1, .flips = {sum_of(f->columns, item->x | item->targets)}};
    unsigned power = kj_count_bits(item->x & item->z);
    bool negated = false, ok;
    if (item->kind == KJ_OP_EXPECT) {
        move.kind = KJ_MEMBER_EXPECT;
        move.argument = p->stage.result_count++;
        negated = item->variant == KJ_NEGATIVE;
        ok = KJ_PUSH(p->plan->results, item->argument);
    } else {
        bool rotates = item->kind == KJ_OP_ROTATION;
        move.kind = rotates ? KJ_MEMBER_ROTATION : KJ_MEMBER_WEIGHT;
        power += rotates ? 1 : item->variant == KJ_IMAGINARY ? 3 : 0;
        ok = find_slot(p, item->argument, rotates, &move.argument, &negated) &&
             (rotates || add_test(p, &move, sum_of(p->rows, item->targets) ^ KJ_CONSTANT));
    }
    move.imaginary = power % 2;
    move.sign = sum_of(p->rows, item->z) ^ (negated != (power % 4 == 1 || power % 4 == 2) ? KJ_CONSTANT : 0);
    if (kj_item_is_diagonal(item) && !item->controls)
        return ok && add_turn(f, move.argument, move.sign);
    return ok && add_move(f, item, move);
}

static bool move_flip(frame *f, const kj_item *item)
{
    uint32_t target = kj_lowest(item->x);
    if ((item->x | item->controls) & f->p->lanes || kj_count_bits(item->controls) > 1)
        return add_move(f, item,
                        (kj_move){.kind = KJ_MEMBER_FLIP, .targets = 1, .flips = {f->columns[target]}});
    f->p->rows[target] ^= sum_of(f->p->rows, item->controls) ^ (item->ones ? 0 : KJ_CONSTANT);
    if (item->controls)
        f->columns[kj_lowest(item->controls)] ^= f->columns[target];
    return true;
}

/* `low` is the block's first qubit in the IR. */
static uint8_t block_bits(uint64_t qubits, uint64_t low)
{
    return (uint8_t)((qubits & low ? 1 : 0) | (qubits & ~low ? 2 : 0));
}

static bool add_pieces(kj_planner *p, const kj_item *block)
{
    const kj_ir *ir = p->ir;
    uint64_t low = kj_bit(kj_qubit_of(*kj_operands(ir, &ir->ops.items[block->op])));
    for (uint32_t i = 1; i <= block->argument; i++) {
        kj_item item = kj_item_read(ir, block->op + i);
        static const uint8_t kinds[] = {[KJ_OP_PHASE] = KJ_MEMBER_PHASE,
                                        [KJ_OP_ROTATION] = KJ_MEMBER_ROTATION,
                                        [KJ_OP_FLIP] = KJ_MEMBER_FLIP,
                                        [KJ_OP_MATRIX] = KJ_MEMBER_MATRIX};
        kj_piece piece = {kinds[item.kind],           block_bits(item.x, low),
                          block_bits(item.z, low),    block_bits(item.controls, low),
                          block_bits(item.ones, low), .last = i == block->argument,
                          .argument = item.argument};
        const kj_op *op = &ir->ops.items[item.op];
        for (uint32_t j = 0, found = 0; j < op->operand_count; j++)
            if (kj_role_of(kj_operands(ir, op)[j]) == KJ_ROLE_TARGET)
                piece.targets[found++] = block_bits(kj_bit(kj_qubit_of(kj_operands(ir, op)[j])), low);
        bool negated = false;
        if (kj_angle_count(op) && !find_slot(p, item.argument, true, &piece.argument, &negated))
            return false;
        piece.negated = negated;
        if (!KJ_PUSH(p->plan->pieces, piece))
            return false;
    }
    return true;
}

static bool move_matrix(frame *f, const kj_item *item)
{
    kj_planner *p = f->p;
    bool block = item->kind == KJ_OP_BLOCK;
    kj_member_kind map = item->targets ? KJ_MEMBER_MAP : KJ_MEMBER_FACTOR;
    kj_move move = {.kind = (uint8_t)(block                     ? KJ_MEMBER_BLOCK
                                      : item->kind == KJ_OP_MAP ? map
                                                                : KJ_MEMBER_MATRIX),
                    .imaginary = item->variant != KJ_REAL,
                    .takes_gauges = item->takes_gauges,
                    .argument = block ? (uint32_t)p->plan->pieces.count : item->argument};
    const kj_op *op = &p->ir->ops.items[item->op];
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(p->ir, op)[i];
        if (kj_is_control(operand))
            continue;
        uint8_t position = p->positions[kj_qubit_of(operand)];
        if (item->takes_gauges) {
            move.qubits[move.targets] = position;
            move.gauges |= (uint8_t)((item->gauges >> position & 1) << move.targets);
        }
        if (kj_role_of(operand) == KJ_ROLE_SELECT)
            move.selectors++;
        else
            move.flips[move.targets++] = f->columns[position];
        if (!add_test(p, &move, p->rows[position]))
            return false;
    }
    return (!block || add_pieces(p, item)) && add_move(f, item, move);
}

static bool move_item(frame *f, const kj_item *item)
{
    kj_planner *p = f->p;
    switch (item->kind) {
    case KJ_OP_PHASE: return move_phase(f, item);
    case KJ_OP_FLIP: return move_flip(f, item);
    case KJ_OP_MAP:
    case KJ_OP_MATRIX:
    case KJ_OP_BLOCK: return move_matrix(f, item);
    case KJ_ITEM_BIRTH:
    case KJ_OP_DROP:
        p->live ^= item->x;
        return KJ_PUSH(p->moves, (kj_move){.kind = item->kind == KJ_OP_DROP ? KJ_MOVE_DROP : KJ_MOVE_BIRTH,
                                           .sign = sum_of(p->rows, item->x)});
    default: return move_pauli(f, item);
    }
}

bool kj_make_moves(kj_planner *p)
{
    frame f = {.p = p};
    p->moves.count = p->tests.count = 0;
    start_frame(&f);
    for (size_t i = 0; i < p->taken.count; i++)
        if (!move_item(&f, &p->taken.items[i]))
            return false;
    return pay_signs(&f) && KJ_RESERVE(p->local_tests, p->tests.count + 1);
}

static bool disturbs(const kj_planner *p, const kj_move *a, const kj_move *b)
{
    for (uint32_t i = 0; a->any_flip & b->any_test && i < a->targets; i++)
        for (uint32_t j = 0; j < b->test_count; j++)
            if (kj_parity(a->flips[i] & p->tests.items[b->first_test + j]))
                return true;
    return false;
}

bool kj_close_moves_conflict(const kj_planner *p, const kj_move *a, const kj_move *b)
{
    if (a->kind == KJ_MEMBER_WEIGHT || b->kind == KJ_MEMBER_WEIGHT)
        return a->kind != b->kind || p->tests.items[a->first_test] != p->tests.items[b->first_test];
    if (a->kind == KJ_MEMBER_EXPECT && b->kind == KJ_MEMBER_EXPECT)
        return false;
    for (uint32_t i = 0; i < a->targets; i++)
        for (uint32_t j = 0; j < b->targets; j++)
            if (kj_parity((a->flips[i] & b->sign) ^ (b->flips[j] & a->sign)))
                return true;
    return disturbs(p, a, b) || disturbs(p, b, a);
}
