#include "ir/tables.h"

#include <math.h>
#include <string.h>

#include "ir/unitarity.h"
#include "ir/verify.h"
#include "support/bits.h"
#include "support/lru.h"

/* The widest diagonal that merges with its neighbours into one action, and the widest permutation that fits
 * the registers. Each matrix of a multiplexer is an action, so few pay; but one too wide for the registers
 * visits only the amplitudes that select it. */
enum { BODY_DIAGONAL = 4, BODY_TARGETS = 3, BODY_SELECTORS = 2, WIDE_BODY_SELECTORS = 6, BODY_BITS = 20 };

typedef struct stored_table {
    kj_shared shared; /* its `bytes` are those of the entries */
    double entries[];
} stored_table;

static kj_shared *header_of(const void *table)
{
    return (kj_shared *)((const char *)table - offsetof(stored_table, entries));
}

static void destroy(kj_shared *shared)
{
    kj_free(shared);
}

size_t kj_table_bytes(const void *table)
{
    return header_of(table)->bytes;
}

bool kj_ir_share_tables(const kj_ir *ir, kj_ir *copy)
{
    if (!KJ_APPEND(copy->tables, ir->tables.items, ir->tables.count))
        return false;
    for (size_t i = 0; i < ir->tables.count; i++)
        header_of(ir->tables.items[i])->references++;
    return true;
}

void kj_ir_release_tables(kj_ir *ir)
{
    for (size_t i = 0; i < ir->tables.count; i++)
        kj_shared_release(header_of(ir->tables.items[i]));
    kj_free((void *)ir->tables.items);
    memset(&ir->tables, 0, sizeof ir->tables);
}

const void *kj_op_table(const kj_ir *ir, const kj_op *op)
{
    uint32_t first = *kj_arguments(ir, op);
    double index = ir->tables.count && first < ir->numbers.count ? ir->numbers.items[first] : -1;
    return index >= 0 && index < (double)ir->tables.count ? ir->tables.items[(size_t)index] : NULL;
}

static uint32_t count_role(const kj_ir *ir, const kj_op *op, kj_role role)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        count += kj_role_of(kj_operands(ir, op)[i]) == role;
    return count;
}

uint64_t kj_table_length(const kj_ir *ir, const kj_op *op)
{
    uint32_t targets = count_role(ir, op, KJ_ROLE_TARGET), selectors = count_role(ir, op, KJ_ROLE_SELECT);
    if (op->kind == KJ_OP_PERMUTATION)
        return kj_bit(targets);
    return 2 * kj_bit(op->kind == KJ_OP_PREPARE ? targets : selectors + 2 * targets);
}

/* Bodies */

uint64_t kj_body_numbers(const kj_ir *ir, const kj_op *op)
{
    uint32_t targets = count_role(ir, op, KJ_ROLE_TARGET), selectors = count_role(ir, op, KJ_ROLE_SELECT);
    if (op->kind == KJ_OP_DIAGONAL)
        return selectors <= BODY_DIAGONAL ? kj_bit(selectors) : 0;
    bool wide = targets > BODY_TARGETS, few = selectors <= (wide ? WIDE_BODY_SELECTORS : BODY_SELECTORS);
    bool has_body = op->kind == KJ_OP_PERMUTATION
                        ? !wide
                        : op->kind == KJ_OP_MULTIPLEX && few && selectors + 2 * targets <= BODY_BITS;
    return has_body ? 2 * kj_bit(selectors + 2 * targets) : 0;
}

/* An angle has no modulus, so the entries of a diagonal with a body lose what theirs is off by. */
static void write_body(const kj_ir *ir, const kj_op *op, void *table, double *body)
{
    uint64_t count = kj_body_numbers(ir, op), size = kj_bit(count_role(ir, op, KJ_ROLE_TARGET));
    double *entry = table;
    memset(body, 0, count * sizeof *body);
    if (op->kind == KJ_OP_MULTIPLEX)
        memcpy(body, table, count * sizeof *body);
    for (uint64_t i = 0; op->kind == KJ_OP_PERMUTATION && count && i < size; i++)
        body[2 * (((const uint32_t *)table)[i] * size + i)] = 1;
    for (uint64_t i = 0; op->kind == KJ_OP_DIAGONAL && i < count; i++, entry += 2) {
        double modulus = kj_has_unit_modulus(entry) ? 1 : hypot(entry[0], entry[1]);
        entry[0] /= modulus;
        entry[1] /= modulus;
        body[i] = atan2(entry[1], entry[0]);
    }
}

bool kj_table_expand(kj_ir *ir, const kj_ir *source, const kj_op *op)
{
    uint64_t cases = kj_bit(count_role(source, op, KJ_ROLE_SELECT));
    uint32_t step = (uint32_t)(kj_body_numbers(source, op) / cases), first = *kj_arguments(source, op) + 1;
    bool is_phase = op->kind == KJ_OP_DIAGONAL;
    for (uint32_t value = 0; value < cases; value++, first += step) {
        uint32_t argument = is_phase ? (uint32_t)ir->nodes.count : first;
        if ((is_phase && !KJ_PUSH(ir->nodes, (kj_node){KJ_NODE_NUMBER, first, 0})) ||
            !kj_ir_append(ir, is_phase ? KJ_OP_PHASE : KJ_OP_MATRIX,
                          op->kind == KJ_OP_PERMUTATION ? KJ_REAL : 0, kj_operands(source, op),
                          op->operand_count, &argument))
            return false;
        kj_operand *operands = kj_operands(ir, &ir->ops.items[ir->ops.count - 1]);
        for (uint32_t i = 0, place = 0; i < op->operand_count; i++)
            if (kj_role_of(operands[i]) == KJ_ROLE_SELECT)
                operands[i] = kj_make_operand(kj_qubit_of(operands[i]),
                                              value >> place++ & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
    }
    return true;
}

/* Adding */

/* The cycle (c0 c1 c2 ...) is the reflection of each c[i] to c[-i], followed by that to c[1 - i]. */
static void factor_permutation(uint32_t *images, size_t size)
{
    uint32_t *first = images + size, *second = first + size, *sources = second;
    memset(first, 0xFF, size * sizeof *first);
    for (uint32_t i = 0; i < size; i++)
        sources[images[i]] = i;
    for (uint32_t i = 0; i < size; i++)
        for (uint32_t ahead = i, behind = i; first[ahead] == UINT32_MAX;
             ahead = images[ahead], behind = sources[behind])
            first[ahead] = behind;
    for (uint32_t i = 0; i < size; i++)
        second[i] = images[first[i]];
}

/* Gives the last op its table and its numbers. */
static bool attach_table(kj_ir *ir, const void *table)
{
    const kj_op *op = &ir->ops.items[ir->ops.count - 1];
    size_t first = ir->numbers.count, count = 1 + kj_body_numbers(ir, op);
    bool permutes = op->kind == KJ_OP_PERMUTATION;
    size_t given = kj_table_length(ir, op) * (permutes ? sizeof(uint32_t) : sizeof(double));
    size_t bytes = permutes ? 3 * given : given;
    if (first + count >= UINT32_MAX || !KJ_RESERVE(ir->numbers, count) || !KJ_RESERVE(ir->tables, 1))
        return false;
    stored_table *stored = kj_resize(NULL, sizeof *stored + bytes);
    if (!stored)
        return false;
    stored->shared = (kj_shared){1, bytes, destroy};
    memcpy(stored->entries, table, given);
    if (permutes)
        factor_permutation((uint32_t *)stored->entries, kj_table_length(ir, op));
    *kj_arguments(ir, op) = (uint32_t)first;
    ir->numbers.items[first] = (double)ir->tables.count;
    write_body(ir, op, stored->entries, ir->numbers.items + first + 1);
    ir->numbers.count += count;
    ir->tables.items[ir->tables.count++] = stored->entries;
    if (op->variant == KJ_INVERSE)
        kj_invert_numbers(ir, op, ir->numbers.items + first);
    return true;
}

bool kj_ir_append_table(kj_ir *ir, kj_op_kind kind, uint32_t variant, const void *table,
                        const kj_operand *operands, uint32_t operand_count)
{
    return kj_ir_append(ir, kind, variant, operands, operand_count, &(uint32_t){0}) &&
           attach_table(ir, table);
}

static bool ends_with_resets(const kj_ir *ir, const kj_operand *operands, uint32_t count)
{
    for (uint32_t i = 0; count <= ir->ops.count && i < count; i++) {
        const kj_op *op = &ir->ops.items[ir->ops.count - count + i];
        if (op->kind != KJ_OP_RESET || *kj_operands(ir, op) != operands[i])
            return false;
    }
    return count <= ir->ops.count;
}

static kj_status add_table(kj_ir *ir, kj_op_kind kind, uint32_t variant, const void *table, uint64_t length,
                           const kj_operand *operands, uint32_t count, kj_error **error)
{
    uint32_t resets = kind == KJ_OP_PREPARE && !ends_with_resets(ir, operands, count) ? count : 0;
    if (ir->ops.count + resets >= KJ_MAX_OPS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d operations", KJ_MAX_OPS);
    if (kind == KJ_OP_PREPARE && variant)
        return kj_fail(error, KJ_INVALID, "'prepare' has no inverse");
    bool ok = true;
    for (uint32_t i = 0; ok && i < resets; i++)
        ok = kj_ir_append(ir, KJ_OP_RESET, 0, &operands[i], 1, NULL);
    if (!ok || !kj_ir_append(ir, kind, variant, operands, count, &(uint32_t){0}))
        return kj_out_of_memory(error);
    const kj_op *op = &ir->ops.items[ir->ops.count - 1];
    KJ_TRY(kj_verify_operands(ir, op, error));
    KJ_TRY(kj_check_table(kind, count_role(ir, op, KJ_ROLE_TARGET), count_role(ir, op, KJ_ROLE_SELECT), table,
                          length, error));
    return attach_table(ir, table) ? KJ_OK : kj_out_of_memory(error);
}

kj_status kj_ir_add_table(kj_ir *ir, kj_op_kind kind, uint32_t variant, const void *table, uint64_t length,
                          const kj_operand *operands, uint32_t operand_count, kj_error **error)
{
    size_t ops = ir->ops.count, words = ir->words.count;
    kj_status status = add_table(ir, kind, variant, table, length, operands, operand_count, error);
    if (status != KJ_OK) {
        ir->ops.count = ops;
        ir->words.count = words;
    }
    return status;
}
