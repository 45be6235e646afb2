/* The kernel that runs any stage, by reading it as data. A GPU's registers cannot be indexed, so a register's
 * partner is found by exchanges, one for each bit of the mask. Every branch on the stage is taken by the
 * whole block. */
#include "backends/llvm/gpu/generate.h"
#include "support/bits.h"

enum { SOURCE, DESTINATION, SELECTOR, CURSOR_WORDS };

typedef struct interpreter {
    kj_gpu *g;
    kj_tile tile;
    LLVMValueRef sweep, steps, has_work, cursor[CURSOR_WORDS];
    kj_registers now;
    /* Of the action. */
    LLVMValueRef action, kind, imaginary, index, classes, entry_bytes, first_entry;
} interpreter;

static LLVMValueRef read_word(const interpreter *in, LLVMValueRef record, size_t offset)
{
    return kj_emit_load(&in->g->e, in->g->e.word, record, offset, sizeof(uint32_t));
}

/* As a word. */
static LLVMValueRef read_form(const interpreter *in, size_t offset)
{
    offset += offsetof(kj_gpu_action, form);
    LLVMValueRef bytes = read_word(in, in->action, offset / 4 * 4);
    return kj_gpu_op_by(in->g, LLVMAnd, kj_gpu_op_by(in->g, LLVMLShr, bytes, offset % 4 * 8), UINT8_MAX);
}

static kj_registers find_partners(const interpreter *in, LLVMValueRef mask)
{
    kj_registers partners = in->now;
    for (uint32_t bit = 1; bit < KJ_MAX_REGISTERS; bit *= 2) {
        kj_registers before = partners;
        LLVMValueRef flips = kj_gpu_has(in->g, mask, bit);
        for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++)
            partners.of[r] = kj_gpu_choose(in->g, flips, before.of[r ^ bit], before.of[r]);
    }
    return partners;
}

/* The partners of kj_form_kind: times i and negated, as the form says. */
static kj_registers find_signed_partners(const interpreter *in)
{
    const kj_gpu *g = in->g;
    kj_registers partners = find_partners(in, read_form(in, offsetof(kj_form, registers)));
    LLVMValueRef negative = read_form(in, offsetof(kj_form, negative));
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++) {
        kj_complex b = kj_gpu_turn(g, partners.of[r], in->imaginary), negated;
        negated.real = LLVMBuildFNeg(g->e.builder, b.real, "");
        negated.imaginary = LLVMBuildFNeg(g->e.builder, b.imaginary, "");
        partners.of[r] = kj_gpu_choose(g, kj_gpu_has(g, negative, kj_bit(r)), negated, b);
    }
    return partners;
}

static void keep_active(interpreter *in, const kj_registers *results)
{
    LLVMValueRef active = read_form(in, offsetof(kj_form, active));
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++)
        in->now.of[r] =
            kj_gpu_choose(in->g, kj_gpu_has(in->g, active, kj_bit(r)), results->of[r], in->now.of[r]);
}

static LLVMValueRef find_class(const interpreter *in, uint32_t r)
{
    LLVMValueRef shifted = kj_gpu_op_by(in->g, LLVMLShr, in->classes, r * KJ_MAX_REGISTER_BITS);
    return kj_gpu_op_by(in->g, LLVMAnd, shifted, KJ_MAX_REGISTERS - 1);
}

/* `entry_reals` is a word. */
static void find_entries(interpreter *in, LLVMValueRef entry_reals)
{
    const kj_gpu *g = in->g;
    LLVMValueRef class_bits = read_form(in, offsetof(kj_form, class_bits));
    LLVMValueRef first = kj_gpu_op(g, LLVMShl, kj_gpu_cast(g, in->index, g->e.word), class_bits);
    in->entry_bytes = kj_gpu_op_by(g, LLVMMul, entry_reals, kj_real_bytes(g->e.layout));
    in->first_entry = kj_gpu_op(g, LLVMAdd, read_word(in, in->action, offsetof(kj_gpu_action, table)),
                                kj_gpu_op(g, LLVMMul, first, in->entry_bytes));
}

/* It is worked out at each use, since eight addresses would crowd the amplitudes out of the registers. */
static LLVMValueRef find_entry(const interpreter *in, uint32_t r)
{
    const kj_gpu *g = in->g;
    LLVMValueRef offset = kj_gpu_op(g, LLVMMul, find_class(in, r), in->entry_bytes);
    return kj_gpu_element(g, in->tile.tables, kj_gpu_op(g, LLVMAdd, in->first_entry, offset), 1);
}

/* A table is aligned only as its reals are. */
static kj_complex read_pair(const kj_gpu *g, LLVMValueRef entry)
{
    uint32_t bytes = kj_real_bytes(g->e.layout);
    LLVMValueRef first = kj_emit_load(&g->e, g->e.vector, entry, 0, bytes);
    return (kj_complex){first, kj_emit_load(&g->e, g->e.vector, entry, bytes, bytes)};
}

static void run_turn(interpreter *in)
{
    const kj_gpu *g = in->g;
    kj_registers results = find_signed_partners(in);
    find_entries(in, LLVMConstInt(g->e.word, 2, false));
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++) {
        kj_complex entry = read_pair(g, find_entry(in, r));
        kj_complex own =
            kj_emit_multiple(&g->e, (kj_complex){0}, entry.imaginary, in->now.of[r], false, false);
        results.of[r] = kj_emit_multiple(&g->e, own, entry.real, results.of[r], false, false);
    }
    keep_active(in, &results);
}

static void run_swap(interpreter *in)
{
    kj_registers results = find_partners(in, read_form(in, offsetof(kj_form, registers)));
    keep_active(in, &results);
}

static void run_select(interpreter *in)
{
    const kj_gpu *g = in->g;
    kj_registers results = find_partners(in, read_form(in, offsetof(kj_form, registers)));
    find_entries(in, LLVMConstInt(g->e.word, 1, false));
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++)
        results.of[r] = kj_gpu_choose(g, kj_gpu_has(g, read_word(in, find_entry(in, r), 0), 1), results.of[r],
                                      in->now.of[r]);
    keep_active(in, &results);
}

/* A diagonal is a matrix with no targets. */
static void run_matrix(interpreter *in)
{
    const kj_gpu *g = in->g;
    LLVMValueRef terms = kj_gpu_power(g, read_form(in, offsetof(kj_form, targets))),
                 masks[KJ_MAX_REGISTER_BITS];
    for (size_t i = 0; i < KJ_MAX_REGISTER_BITS; i++)
        masks[i] = read_form(in, offsetof(kj_form, registers) + i);
    LLVMValueRef factors =
        kj_gpu_op_by(g, LLVMMul, read_form(in, offsetof(kj_form, mesh.used)), KJ_MESH_VECTORS);
    find_entries(in, kj_gpu_op(g, LLVMAdd, kj_gpu_op_by(g, LLVMShl, terms, 1), factors));
    kj_registers results = kj_gpu_zeros(g);
    kj_gpu_flow loop = kj_gpu_loop(g, terms, results.parts, KJ_MAX_CARRIED);
    LLVMValueRef none = LLVMConstNull(g->e.word), mask = none;
    for (size_t i = 0; i < KJ_MAX_REGISTER_BITS; i++)
        mask = kj_gpu_op(g, LLVMXor, mask,
                         kj_gpu_select(g, kj_gpu_has(g, loop.index, kj_bit(i)), masks[i], none));
    kj_registers partners = find_partners(in, mask);
    in->first_entry =
        kj_gpu_op(g, LLVMAdd, in->first_entry, kj_gpu_op_by(g, LLVMMul, loop.index, g->amplitude_bytes));
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++) {
        kj_complex entry = read_pair(g, find_entry(in, r));
        entry.imaginary = kj_gpu_select(g, in->imaginary, entry.imaginary, LLVMConstNull(g->e.vector));
        results.of[r] = kj_gpu_add_product(g, results.of[r], entry, partners.of[r]);
    }
    kj_gpu_end_loop(g, &loop);
    keep_active(in, &results);
}

/* Any other action has no results, so the barriers that a sum may have are in no branch. */
static void run_expect(interpreter *in)
{
    kj_gpu *g = in->g;
    LLVMValueRef zero = LLVMConstNull(g->e.vector);
    kj_summands s = {.index = in->index};
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++) {
        s.sums[r] = zero;
        s.classes[r] = find_class(in, r);
    }
    kj_gpu_flow guard =
        kj_gpu_if(g, kj_gpu_is_by(g, LLVMIntEQ, in->kind, KJ_FORM_EXPECT), s.sums, KJ_MAX_REGISTERS);
    kj_registers partners = find_signed_partners(in);
    LLVMValueRef active = read_form(in, offsetof(kj_form, active));
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++) {
        LLVMValueRef product = kj_gpu_dot(g, in->now.of[r], partners.of[r]);
        s.sums[r] = kj_gpu_select(g, kj_gpu_has(g, active, kj_bit(r)), product, zero);
    }
    kj_gpu_end_if(g, &guard);
    s.table = kj_gpu_field(in->g, in->action, offsetof(kj_gpu_action, table));
    s.weights = kj_gpu_field(in->g, in->action, offsetof(kj_gpu_action, weights));
    s.first_result = kj_gpu_field(in->g, in->action, offsetof(kj_gpu_action, first_result));
    s.results = kj_gpu_field(in->g, in->action, offsetof(kj_gpu_action, results));
    s.indices = kj_gpu_field(in->g, in->action, offsetof(kj_gpu_action, indices));
    kj_emit_results(g, &in->tile, &s);
}

static void read_action(interpreter *in)
{
    const kj_gpu *g = in->g;
    in->kind = read_form(in, offsetof(kj_form, kind));
    in->imaginary = kj_gpu_has(g, read_form(in, offsetof(kj_form, imaginary)), 1);
    in->classes = read_word(in, in->action, offsetof(kj_gpu_action, classes));
    LLVMValueRef shift = kj_gpu_cast(g, read_form(in, offsetof(kj_form, shift)), g->e.wide);
    LLVMValueRef bits = kj_gpu_cast(g, read_form(in, offsetof(kj_form, index_bits)), g->e.wide);
    LLVMValueRef idle = kj_gpu_power(g, bits);
    bits = kj_gpu_op(g, LLVMAdd, bits,
                     kj_gpu_cast(g, read_form(in, offsetof(kj_form, predicate_bits)), g->e.wide));
    LLVMValueRef field = kj_gpu_op(g, LLVMLShr, in->cursor[SELECTOR], shift);
    field = kj_gpu_op(g, LLVMAnd, field, kj_gpu_op_by(g, LLVMSub, kj_gpu_power(g, bits), 1));
    in->index = kj_gpu_select(g, kj_gpu_is(g, LLVMIntULT, field, idle), field, idle);
}

static void run_actions(interpreter *in)
{
    static const struct {
        uint32_t kinds;
        void (*run)(interpreter *in);
    } cases[] = {{1 << KJ_FORM_SHEAR | 1 << KJ_FORM_TURN, run_turn},
                 {1 << KJ_FORM_DIAGONAL | 1 << KJ_FORM_MATRIX, run_matrix},
                 {1 << KJ_FORM_SELECT, run_select},
                 {1 << KJ_FORM_SWAP, run_swap}};
    const kj_gpu *g = in->g;
    LLVMValueRef actions =
        kj_gpu_element(g, in->tile.stage, read_word(in, in->sweep, offsetof(kj_gpu_sweep, actions)), 1);
    kj_gpu_flow loop = kj_gpu_loop(g, read_word(in, in->sweep, offsetof(kj_gpu_sweep, action_count)),
                                   in->now.parts, KJ_MAX_CARRIED);
    in->action = kj_gpu_element(g, actions, loop.index, sizeof(kj_gpu_action));
    read_action(in);
    for (size_t i = 0; i < KJ_LENGTH(cases); i++) {
        kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_has(g, kj_gpu_power(g, in->kind), cases[i].kinds),
                                      in->now.parts, KJ_MAX_CARRIED);
        cases[i].run(in);
        kj_gpu_end_if(g, &guard);
    }
    run_expect(in);
    kj_gpu_end_loop(g, &loop);
}

static void find_cursor(interpreter *in, LLVMValueRef tile_count_bits)
{
    const kj_gpu *g = in->g;
    LLVMValueRef thread_bits = kj_gpu_field(in->g, in->sweep, offsetof(kj_gpu_sweep, thread_bits));
    in->steps = kj_gpu_element(g, in->tile.stage, read_word(in, in->sweep, offsetof(kj_gpu_sweep, steps)), 1);
    in->has_work = kj_gpu_is(g, LLVMIntULT, g->thread, kj_gpu_power(g, thread_bits));
    for (size_t word = 0; word < CURSOR_WORDS; word++)
        in->cursor[word] =
            kj_emit_load(&g->e, g->e.wide, in->steps, word * sizeof(uint64_t), sizeof(uint64_t));
    /* A thread with no work spills into the tile's bits, but any point's entries are there to be read. */
    LLVMValueRef point = kj_gpu_op(g, LLVMOr, kj_gpu_op(g, LLVMShl, in->tile.number, thread_bits), g->thread);
    LLVMValueRef first = kj_gpu_element(g, in->steps, kj_gpu_number(g, KJ_THREAD_STEPS), sizeof(kj_gpu_step));
    kj_gpu_add_steps(g, first, kj_gpu_op(g, LLVMAdd, thread_bits, tile_count_bits), point, in->cursor,
                     CURSOR_WORDS);
}

static void move_registers(interpreter *in, int word)
{
    const kj_gpu *g = in->g;
    bool loads = word == SOURCE;
    LLVMValueRef offsets[KJ_MAX_REGISTERS] = {in->cursor[word]};
    for (uint32_t bit = 0; bit < KJ_MAX_REGISTER_BITS; bit++) {
        size_t place = (KJ_REGISTER_STEPS + bit) * sizeof(kj_gpu_step) + (size_t)word * sizeof(uint64_t);
        LLVMValueRef step = kj_emit_load(&g->e, g->e.wide, in->steps, place, sizeof(uint64_t));
        for (uint32_t r = 0; r < 1U << bit; r++)
            offsets[r | 1U << bit] = kj_gpu_op(g, LLVMXor, offsets[r], step);
    }
    LLVMValueRef where = read_word(
        in, in->sweep, loads ? offsetof(kj_gpu_sweep, source) : offsetof(kj_gpu_sweep, destination));
    LLVMValueRef wanted =
        read_word(in, in->sweep, loads ? offsetof(kj_gpu_sweep, loaded) : offsetof(kj_gpu_sweep, stored));
    LLVMValueRef none = LLVMConstNull(g->e.word);
    wanted = kj_gpu_select(g, in->has_work, wanted, none);
    for (uint32_t place = KJ_SCRATCH; place <= KJ_STATE; place++) {
        LLVMValueRef here = kj_gpu_select(g, kj_gpu_is_by(g, LLVMIntEQ, where, place), wanted, none);
        for (size_t r = 0; r < KJ_MAX_REGISTERS; r++) {
            kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_has(g, here, kj_bit(r)), &in->now.parts[2 * r], 2);
            LLVMValueRef address =
                kj_emit_offset(&g->e, place == KJ_STATE ? in->tile.state : in->tile.scratch, offsets[r]);
            if (loads)
                in->now.of[r] = kj_gpu_load(g, address);
            else
                kj_gpu_store(g, in->now.of[r], address);
            kj_gpu_end_if(g, &guard);
        }
    }
}

void kj_emit_interpreter(kj_gpu *g)
{
    interpreter in = {.g = g};
    LLVMValueRef tile_count_bits = kj_gpu_field(g, g->pointers[1], offsetof(kj_gpu_stage, tile_count_bits));
    in.tile = kj_emit_tile(g, tile_count_bits, g->amplitude_bytes << g->target.tile_qubits);
    LLVMValueRef sweeps = kj_emit_offset(&g->e, in.tile.stage, kj_gpu_number(g, sizeof(kj_gpu_stage)));
    kj_gpu_flow loop =
        kj_gpu_loop(g, read_word(&in, in.tile.stage, offsetof(kj_gpu_stage, sweep_count)), NULL, 0);
    in.sweep = kj_gpu_element(g, sweeps, loop.index, sizeof(kj_gpu_sweep));
    in.now = kj_gpu_zeros(g);
    find_cursor(&in, tile_count_bits);
    move_registers(&in, SOURCE);
    run_actions(&in);
    find_cursor(&in, tile_count_bits); /* again, which frees its registers for the actions */
    /* Only a sweep that moves needs this one, but beside the interpreter's other costs it is small. */
    kj_gpu_barrier(g);
    move_registers(&in, DESTINATION);
    kj_gpu_barrier(g);
    kj_gpu_end_loop(g, &loop);
}
