/* A kernel is one loop, whose body is one basic block: load the registers, apply the actions, store them.
 *
 * No address is in the code. A cursor holds the offsets of register 0, and every other offset differs from it
 * by the XOR of some steps, which the launch supplies. So one kernel serves any choice of qubits. After
 * iteration n - 1 the cursor takes the step that belongs to the lowest set bit of n. With two bits in the
 * counter:
 *
 *     iteration   0        1            2                 3
 *     cursor      start    start ^ s0   start ^ s0 ^ s1   start ^ s1
 *
 * and register 3 of each iteration is at the cursor XOR the steps of register bits 0 and 1.
 *
 * In the state, real and imaginary parts alternate; in registers and the scratch buffer they are apart. So
 * only the sweeps that read or write the state shuffle them. */
#include "backends/llvm/cpu/sweep.h"

#include <stdio.h>
#include <string.h>

#include "support/bits.h"

/* The words of a kj_cursor. */
enum { SOURCE, DESTINATION, SELECTOR, AHEAD, CURSOR_WORDS };

typedef struct loop {
    kj_emitter *e;
    const kj_shape *shape;
    LLVMValueRef launch, steps, turn, cursor[CURSOR_WORDS];
    LLVMValueRef bases[2], register_steps[2][KJ_MAX_REGISTER_BITS]; /* by SOURCE and DESTINATION */
    LLVMValueRef offsets[2][KJ_MAX_REGISTERS];
    bool used[CURSOR_WORDS];
} loop;

static LLVMValueRef declare(const kj_emitter *e, const char *name)
{
    LLVMTypeRef pointer = e->pointer;
    LLVMValueRef function = LLVMAddFunction(
        e->module, name, LLVMFunctionType(LLVMVoidTypeInContext(e->context), &pointer, 1, false));
    /* Without this, LLVM splits 512-bit vectors on processors that it tunes for 256. */
    char bits[16];
    snprintf(bits, sizeof bits, "%u", 8 * kj_vector_bytes(e->layout));
    kj_emit_attribute(e, function, "min-legal-vector-width", bits);
    kj_emit_attribute(e, function, "nounwind", NULL);
    return function;
}

/* The two shuffles between alternating parts and separate ones. Each stays within 128 bits. */
static kj_complex rearrange(const kj_emitter *e, kj_complex value, bool separate)
{
    uint32_t count = 1U << e->layout.lane_bits, group = e->layout.single ? 4 : 2, half = group / 2;
    uint32_t lanes[2][KJ_MAX_VECTOR_BYTES / sizeof(float)];
    for (uint32_t part = 0; part < 2; part++) {
        for (uint32_t lane = 0; lane < count; lane++) {
            uint32_t place = lane % group;
            lanes[part][lane] = lane - place +
                                (separate ? place / half * count + place % half * 2 + part
                                          : place % 2 * count + place / 2 + part * half);
        }
    }
    return (kj_complex){kj_emit_shuffle(e, value.real, value.imaginary, lanes[0]),
                        kj_emit_shuffle(e, value.real, value.imaginary, lanes[1])};
}

static LLVMValueRef register_address(loop *l, int side, uint32_t r)
{
    /* In the scratch buffer, a register is stored where it was loaded. */
    int word = side == DESTINATION && !l->used[DESTINATION] ? SOURCE : side;
    l->offsets[word][0] = l->cursor[word];
    for (uint32_t part = 0, rest = r; rest; rest &= rest - 1) {
        uint32_t next = part | 1U << kj_lowest(rest);
        if (!l->offsets[word][next])
            l->offsets[word][next] = LLVMBuildXor(l->e->builder, l->offsets[word][part],
                                                  l->register_steps[word][kj_lowest(rest)], "");
        part = next;
    }
    return kj_emit_offset(l->e, l->bases[word], l->offsets[word][r]);
}

/* The caller's state need be aligned only as its numbers are. */
static unsigned alignment_in(const kj_emitter *e, kj_place place)
{
    return place == KJ_STATE ? kj_real_bytes(e->layout) : kj_vector_bytes(e->layout);
}

static void load_registers(loop *l)
{
    kj_emitter *e = l->e;
    unsigned alignment = alignment_in(e, l->shape->source);
    memset(e->registers, 0, sizeof e->registers);
    for (uint32_t r = 0; r < 1U << l->shape->register_bits; r += 1U << l->shape->births) {
        LLVMValueRef address = register_address(l, SOURCE, r);
        kj_complex value = {kj_emit_load(e, e->vector, address, 0, alignment),
                            kj_emit_load(e, e->vector, address, kj_vector_bytes(e->layout), alignment)};
        e->registers[r] = l->shape->source == KJ_STATE ? rearrange(e, value, true) : value;
    }
}

static void store_registers(loop *l)
{
    const kj_emitter *e = l->e;
    unsigned alignment = alignment_in(e, l->shape->destination);
    LLVMValueRef zero = LLVMConstNull(e->vector);
    for (uint32_t r = 0; l->shape->destination != KJ_NOWHERE && r < 1U << l->shape->register_bits; r++) {
        kj_complex value = e->registers[r];
        value = (kj_complex){value.real ? value.real : zero, value.imaginary ? value.imaginary : zero};
        value = l->shape->destination == KJ_STATE ? rearrange(e, value, false) : value;
        LLVMValueRef address = register_address(l, DESTINATION, r);
        kj_emit_store(e, value.real, address, 0, alignment);
        kj_emit_store(e, value.imaginary, address, kj_vector_bytes(e->layout), alignment);
    }
}

static LLVMValueRef read_launch(const loop *l, LLVMTypeRef type, size_t offset)
{
    return kj_emit_load(l->e, type, l->launch, offset, sizeof(uint64_t));
}

static void emit_prefetch(const loop *l)
{
    const kj_emitter *e = l->e;
    enum { READ = 0, SECOND_LEVEL = 2, DATA = 1 };
    LLVMValueRef address =
        kj_emit_offset(e, read_launch(l, e->pointer, offsetof(kj_launch, ahead)), l->cursor[AHEAD]);
    for (uint32_t line = 0; line < 4 * kj_vector_bytes(e->layout); line += KJ_CACHE_LINE) {
        LLVMValueRef arguments[] = {kj_emit_offset(e, address, LLVMConstInt(e->wide, line, false)),
                                    LLVMConstInt(e->word, READ, false),
                                    LLVMConstInt(e->word, SECOND_LEVEL, false),
                                    LLVMConstInt(e->word, DATA, false)};
        kj_emit_intrinsic(e, "llvm.prefetch", e->pointer, arguments, KJ_LENGTH(arguments));
    }
}

static void emit_entry(loop *l, LLVMValueRef *starts)
{
    kj_emitter *e = l->e;
    l->bases[SOURCE] = read_launch(l, e->pointer, offsetof(kj_launch, source));
    l->bases[DESTINATION] = read_launch(l, e->pointer, offsetof(kj_launch, destination));
    l->steps = read_launch(l, e->pointer, offsetof(kj_launch, steps));
    e->coefficients = read_launch(l, e->pointer, offsetof(kj_launch, coefficients));
    e->sums = read_launch(l, e->pointer, offsetof(kj_launch, sums));
    e->actions = read_launch(l, e->pointer, offsetof(kj_launch, actions));
    for (size_t word = 0; word < CURSOR_WORDS; word++) {
        if (!l->used[word])
            continue;
        starts[word] = read_launch(l, e->wide, offsetof(kj_launch, start) + word * sizeof(uint64_t));
        for (size_t bit = 0; word <= DESTINATION && bit < l->shape->register_bits; bit++)
            l->register_steps[word][bit] = kj_emit_load(
                e, e->wide, l->steps, bit * sizeof(kj_cursor) + word * sizeof(uint64_t), sizeof(uint64_t));
    }
}

/* Returns the number of the next turn. */
static LLVMValueRef emit_step(loop *l, LLVMBasicBlockRef body)
{
    const kj_emitter *e = l->e;
    LLVMValueRef next = LLVMBuildAdd(e->builder, l->turn, LLVMConstInt(e->wide, 1, false), "");
    LLVMAddIncoming(l->turn, &next, &body, 1);
    LLVMValueRef never_zero = LLVMConstInt(LLVMInt1TypeInContext(e->context), 1, false);
    LLVMValueRef bit = kj_emit_intrinsic(e, "llvm.cttz", e->wide, (LLVMValueRef[]){next, never_zero}, 2);
    LLVMValueRef step = kj_emit_offset(
        e, l->steps, LLVMBuildMul(e->builder, bit, LLVMConstInt(e->wide, sizeof(kj_cursor), false), ""));
    for (size_t word = 0; word < CURSOR_WORDS; word++) {
        if (!l->used[word])
            continue;
        size_t offset = l->shape->register_bits * sizeof(kj_cursor) + word * sizeof(uint64_t);
        LLVMValueRef moved = LLVMBuildXor(e->builder, l->cursor[word],
                                          kj_emit_load(e, e->wide, step, offset, sizeof(uint64_t)), "");
        LLVMAddIncoming(l->cursor[word], &moved, &body, 1);
    }
    return next;
}

void kj_emit_sweep(kj_emitter *e, const kj_kernel_source *source)
{
    const kj_shape *shape = &source->shape;
    LLVMValueRef function = declare(e, source->name), starts[CURSOR_WORDS] = {0},
                 zero = LLVMConstNull(e->wide);
    LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(e->context, function, "entry");
    LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(e->context, function, "turn");
    LLVMBasicBlockRef done = LLVMAppendBasicBlockInContext(e->context, function, "done");
    loop l = {.e = e,
              .shape = shape,
              .launch = LLVMGetParam(function, 0),
              .used[SOURCE] = true,
              .used[AHEAD] = shape->prefetches};
    l.used[DESTINATION] =
        shape->destination == KJ_STATE || (shape->destination == KJ_SCRATCH && shape->source == KJ_STATE);
    for (uint32_t i = 0; i < shape->form_count; i++)
        l.used[SELECTOR] |= source->forms[i].index_bits || source->forms[i].predicate_bits;

    LLVMPositionBuilderAtEnd(e->builder, entry);
    emit_entry(&l, starts);
    LLVMBuildBr(e->builder, body);

    LLVMPositionBuilderAtEnd(e->builder, body);
    l.turn = LLVMBuildPhi(e->builder, e->wide, "");
    LLVMAddIncoming(l.turn, &zero, &entry, 1);
    for (size_t word = 0; word < CURSOR_WORDS; word++) {
        if (l.used[word]) {
            l.cursor[word] = LLVMBuildPhi(e->builder, e->wide, "");
            LLVMAddIncoming(l.cursor[word], &starts[word], &entry, 1);
        }
    }
    e->selector = l.cursor[SELECTOR];
    if (shape->prefetches)
        emit_prefetch(&l);
    load_registers(&l);
    for (uint32_t i = 0; i < shape->form_count; i++)
        kj_emit_action(e, &source->forms[i], i);
    store_registers(&l);
    LLVMValueRef next = emit_step(&l, body), count = read_launch(&l, e->wide, offsetof(kj_launch, count));
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntEQ, next, count, ""), done, body);

    LLVMPositionBuilderAtEnd(e->builder, done);
    LLVMBuildRetVoid(e->builder);
}
