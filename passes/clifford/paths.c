/* Entry j of the vector is the coefficient of (the generators in j) P. In that product, generators with no X
 * come first, so that at the start of the circuit they are 1. Multiplying by a generator on the left is then
 * a Pauli on the bits, whose Zs are the generators that it must pass and anticommutes with. */
#include "passes/clifford/paths.h"

#include "ir/channels.h"
#include "ir/structure.h"
#include "passes/clifford/coordinates.h"
#include "passes/clifford/rotations.h"

enum { MAX_IMAGE_WORDS = 1 << 27 };
/* In a mask of the generators that something anticommutes with, this stands for P. */
static const uint32_t STRING = 1U << 31;

static uint32_t count_images(const kj_op *op)
{
    return op->kind == KJ_OP_ROTATION || op->kind == KJ_OP_FAULT ? 1 : 2 * op->operand_count;
}

kj_status kj_path_finder_start(kj_path_finder *f, const kj_ir *ir, kj_error **error)
{
    *f = (kj_path_finder){.ir = ir};
    bool ok = kj_tableau_start(&f->tableau, ir->qubits);
    f->images.length = f->tableau.length;
    for (uint32_t i = 0; ok && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        const kj_operand *operands = kj_operands(ir, op);
        if (op->kind == KJ_OP_ROTATION && kj_is_clifford(ir, op)) {
            kj_tableau_turn(&f->tableau, operands, op->operand_count,
                            kj_angle_class(ir, *kj_arguments(ir, op)));
        } else if (kj_is_unitary(op) && op->kind != KJ_OP_ROTATION) {
            kj_tableau_couple(&f->tableau, operands);
        } else if (f->images.memory.count > MAX_IMAGE_WORDS) {
            return kj_fail(error, KJ_TOO_LARGE, "the circuit has too many channels for an exact result");
        } else {
            size_t first = f->images.count, count = count_images(op);
            ok = KJ_PUSH(f->ops, i) && kj_paulis_grow(&f->images, count);
            for (size_t k = 0; ok && k < count; k++)
                kj_pauli_copy(kj_pauli_at(&f->images, first + k),
                              count == 1 ? kj_tableau_map(&f->tableau, operands, op->operand_count)
                                         : kj_image_of(&f->tableau, kj_qubit_of(operands[k / 2]), k % 2));
        }
    }
    return ok ? KJ_OK : kj_out_of_memory(error);
}

void kj_path_finder_release(kj_path_finder *f)
{
    kj_free(f->tableau.memory.items);
    kj_free(f->images.memory.items);
    kj_free(f->ops.items);
}

/* i^turns X^x Z^z, on the bits. */
typedef struct bit_pauli {
    uint32_t x, z, turns;
} bit_pauli;

/* An op that the string feels. `first_mask` is that of its first image. */
typedef struct path_step {
    uint32_t op, first_mask;
    bit_pauli left; /* what multiplying by a rotation's Pauli does */
} path_step;

typedef struct path_walker {
    const kj_pauli *string;
    kj_paulis generators;   /* in echelon form; then one for scratch */
    uint32_t count, have_x; /* the second is a mask of them */
    uint32_t pivots[KJ_MAX_ACTIVE + 1], passed[KJ_MAX_ACTIVE + 1];
    KJ_ARRAY(path_step) steps; /* the last op first */
    kj_words masks;
} path_walker;

static uint32_t find_mask(const path_walker *w, const kj_pauli *p)
{
    uint32_t mask = kj_anticommute(p, w->string) ? STRING : 0;
    for (uint32_t i = 0; i < w->count; i++)
        mask |= (uint32_t)kj_anticommute(p, kj_pauli_at(&w->generators, i)) << i;
    return mask;
}

/* Divides generators out of p, which it leaves in the scratch, and says which. */
static uint32_t reduce(const path_walker *w, const kj_pauli *p, uint32_t allowed)
{
    kj_pauli *rest = kj_pauli_at(&w->generators, w->count);
    uint32_t used = 0;
    kj_pauli_copy(rest, p);
    KJ_EACH_BIT (i, allowed & kj_low_bits(w->count)) {
        if ((w->have_x >> i & 1 ? kj_pauli_x : kj_pauli_z)(rest, w->pivots[i])) {
            kj_pauli_multiply(kj_pauli_at(&w->generators, i), rest);
            used |= 1U << i;
        }
    }
    return used;
}

/* The first X, or else the first Z, as `is_x` then says. False for the identity. */
static bool find_pivot(const kj_pauli *p, uint32_t *pivot, bool *is_x)
{
    for (uint32_t i = 0; i < 2 * p->length; i++) {
        *is_x = i < p->length;
        uint64_t word = *is_x ? p->words[i].x : p->words[i - p->length].z;
        *pivot = word ? i % p->length * 64 + kj_lowest(word) : 0;
        if (word)
            return true;
    }
    return *is_x = false;
}

/* Adds a generator, if the axis needs one. There is room for it. */
static bit_pauli express(path_walker *w, const kj_pauli *axis)
{
    uint32_t used = reduce(w, axis, UINT32_MAX), own = 1U << w->count;
    kj_pauli *rest = kj_pauli_at(&w->generators, w->count);
    bit_pauli left = {.turns = rest->turns - kj_plain_turns(rest)};
    bool is_x;
    if (find_pivot(rest, &w->pivots[w->count], &is_x)) {
        uint32_t mask = find_mask(w, rest) & ~STRING;
        rest->turns = kj_plain_turns(rest);
        w->passed[w->count++] = is_x ? mask : 0;
        KJ_EACH_BIT (i, is_x ? 0 : mask)
            w->passed[i] |= own;
        w->have_x |= is_x ? own : 0;
        used |= own;
    }
    KJ_EACH_BIT (i, used)
        left = (bit_pauli){left.x ^ 1U << i, left.z ^ w->passed[i], left.turns + 2 * (left.z >> i & 1)};
    return left;
}

/* A channel adds no generator, so a first walk can leave them out. */
static kj_status walk(path_walker *w, const kj_path_finder *f, bool with_channels, uint32_t limit,
                      kj_error **error)
{
    w->count = w->have_x = 0;
    w->steps.count = w->masks.count = 0;
    for (size_t i = f->ops.count, image = f->images.count; i--;) {
        const kj_op *op = &f->ir->ops.items[f->ops.items[i]];
        uint32_t count = count_images(op), felt = 0;
        path_step step = {.op = f->ops.items[i], .first_mask = (uint32_t)w->masks.count};
        image -= count;
        if (kj_is_noise(op) && !with_channels)
            continue;
        if (!KJ_RESERVE(w->masks, count) || !KJ_RESERVE(w->steps, 1))
            return kj_out_of_memory(error);
        for (uint32_t k = 0; k < count; k++)
            felt |= w->masks.items[step.first_mask + k] = find_mask(w, kj_pauli_at(&f->images, image + k));
        if (!felt)
            continue;
        if (!kj_is_noise(op)) {
            step.left = express(w, kj_pauli_at(&f->images, image));
            w->masks.items[step.first_mask] = find_mask(w, kj_pauli_at(&f->images, image));
        }
        w->masks.count += count;
        w->steps.items[w->steps.count++] = step;
        if (w->count > limit)
            return kj_fail(
                error, KJ_TOO_LARGE,
                "an exact result would need over 2^%u Pauli strings, since the circuit is far from a "
                "Clifford circuit; ask for samples",
                limit);
    }
    return KJ_OK;
}

/* Only the products with no X have a mean. */
static kj_functional find_output(const path_walker *w)
{
    uint32_t base = reduce(w, w->string, w->have_x), pivot;
    kj_pauli *product = kj_pauli_at(&w->generators, w->count);
    kj_pauli_copy(product, w->string);
    for (uint32_t i = w->count; i--;)
        if (base >> i & 1)
            kj_pauli_multiply(kj_pauli_at(&w->generators, i), product);
    bool has_x;
    find_pivot(product, &pivot, &has_x);
    return (kj_functional){.base = base,
                           .free = kj_low_bits(w->count) & ~w->have_x,
                           .turns = product->turns % 4,
                           .vanishes = has_x};
}

/* Appends exp(-i angle p / 2), and says whether p is minus a plain product. */
static bool write_rotation(kj_linear *l, bit_pauli p, kj_angle angle)
{
    kj_operand operands[KJ_MAX_ACTIVE];
    bool negated = (p.turns - kj_count_bits(p.x & p.z)) & 2;
    kj_linear_append(l, KJ_OP_ROTATION, 0, operands, kj_spell_pauli((kj_small_pauli){p.x, p.z}, operands),
                     negated ? kj_angle_negated(&l->ir, angle) : angle);
    return negated;
}

/* On the right, R is the same as on the left, but for the sign of commuting it past. */
static void write_turn(kj_linear *l, const kj_op *op, bit_pauli left, uint32_t mask, uint32_t site)
{
    kj_angle angle = kj_linear_angle(l, *kj_arguments(&l->source, op));
    bool negated = write_rotation(l, (bit_pauli){left.x, left.z, left.turns + 2}, angle);
    if (site != KJ_NO_INDEX && !l->failed)
        kj_linear_place_site(l, site, op, l->values - 1, negated ? -1 : 1);
    write_rotation(l, (bit_pauli){left.x, left.z ^ (mask & ~STRING), left.turns + (mask & STRING ? 2 : 0)},
                   angle);
}

/* Channels that only scale the whole share the step `scalar`. */
static void write_channel(kj_linear *l, const kj_op *op, const uint32_t *masks, uint32_t site,
                          uint32_t *scalar)
{
    uint32_t count = kj_fault_count(&l->source, op), bits[KJ_MAX_ACTIVE], all = 0;
    kj_linear_fault *faults = kj_allocate(count, sizeof *faults);
    for (uint32_t i = 0; faults && i < count; i++) {
        uint32_t mask = op->kind == KJ_OP_FAULT ? *masks : 0;
        for (uint32_t k = 0; op->kind != KJ_OP_FAULT && k < 2 * op->operand_count; k++)
            mask ^= kj_fault_letter(&l->source, op, i, k / 2) >> k % 2 & 1 ? masks[k] : 0;
        faults[i] = (kj_linear_fault){.signs = mask & ~STRING, .negated = mask & STRING};
        all |= mask & ~STRING;
    }
    for (uint32_t i = 0; i < KJ_MAX_ACTIVE; i++)
        bits[i] = i;
    if (faults && (all || site != KJ_NO_INDEX)) {
        l->failed |= !kj_linear_add_channel(l, op, faults, bits, &(kj_words){0}, site);
    } else if (faults) {
        *scalar = *scalar == KJ_NO_INDEX ? kj_linear_add_step(l, NULL, 0) : *scalar;
        kj_linear_add_factor(l, *scalar);
        kj_linear_add_faults(l, op, faults, kj_linear_add_rates(l, op, site));
    }
    l->failed |= !faults;
    kj_free(faults);
}

/* The linear circuit's source has only the ops that are felt, so that its size follows those. */
static void start_linear(const path_walker *w, const kj_ir *ir, const kj_query *query, kj_linear *l,
                         kj_words *columns)
{
    kj_ir felt = {.qubits = ir->qubits, .elements = ir->elements}, source = {0};
    kj_words wrt = {0};
    bool ok = true;
    for (uint32_t i = 0, column = 0; ok && i < w->steps.count; i++) {
        uint32_t op = w->steps.items[w->steps.count - 1 - i].op;
        ok = kj_ir_append_copy(&felt, ir, &ir->ops.items[op]);
        for (; ok && column < query->columns && query->wrt[column] <= op; column++)
            ok = query->wrt[column] < op || (KJ_PUSH(wrt, i) && KJ_PUSH(*columns, column));
    }
    kj_ir view = *ir;
    view.ops = felt.ops;
    view.words = felt.words;
    if (ok && kj_ir_canonical(&view, 0, view.ops.count, &source))
        kj_linear_start(
            l, &source,
            &(kj_query){.readout = query->readout, .wrt = wrt.items, .columns = (uint32_t)wrt.count});
    else
        l->failed = true;
    kj_ir_release(&source);
    kj_ir_release(&felt);
    kj_free(wrt.items);
}

static void write_linear(const path_walker *w, kj_linear *l)
{
    uint32_t sites = (uint32_t)l->sites.count, scalar = KJ_NO_INDEX;
    l->ir.qubits = KJ_MAX(w->count, 1);
    for (size_t i = 0; !l->failed && i < w->steps.count; i++) {
        size_t index = w->steps.count - 1 - i;
        const kj_op *op = &l->source.ops.items[index];
        const uint32_t *masks = w->masks.items + w->steps.items[i].first_mask;
        bool is_site = sites && l->sites.items[sites - 1].value == index;
        sites -= is_site ? kj_angle_count(op) : 0;
        if (kj_is_noise(op))
            write_channel(l, op, masks, is_site ? sites : KJ_NO_INDEX, &scalar);
        else
            write_turn(l, op, w->steps.items[i].left, *masks, is_site ? sites : KJ_NO_INDEX);
    }
    l->failed |= !KJ_PUSH(l->outputs, find_output(w));
}

kj_status kj_find_path(const kj_path_finder *f, const kj_query *query, size_t string, uint32_t limit,
                       kj_path_size *size, kj_linear *l, kj_words *columns, kj_error **error)
{
    size_t count;
    const kj_operand *operands = kj_list_at(query->strings, string, &count);
    path_walker w = {.string = kj_tableau_map(&f->tableau, operands, count),
                     .generators = {.length = f->images.length}};
    limit = KJ_MIN(limit, KJ_MAX_ACTIVE - 1);
    kj_status status =
        kj_paulis_grow(&w.generators, limit + 2) ? walk(&w, f, false, limit, error) : kj_out_of_memory(error);
    bool vanishes = status != KJ_OK || find_output(&w).vanishes;
    if (!vanishes)
        status = walk(&w, f, true, limit, error);
    *size = (kj_path_size){w.count, w.steps.count, vanishes};
    if (status == KJ_OK && l && !vanishes) {
        start_linear(&w, f->ir, query, l, columns);
        write_linear(&w, l);
        status = l->failed ? kj_out_of_memory(error) : KJ_OK;
    }
    kj_free(w.generators.memory.items);
    kj_free(w.steps.items);
    kj_free(w.masks.items);
    return status;
}
