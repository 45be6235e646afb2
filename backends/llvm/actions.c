/* Emits the arithmetic of a sweep as straight-line vector code, in SSA form.
 *
 * One iteration of a sweep holds up to 8 registers. Each is a vector of amplitudes, as two values: the
 * real parts and the imaginary ones. An action maps the old registers to new ones, and its kj_form says how.
 * The form is known now, so which register meets which is decided here and costs nothing at run time. The
 * coefficients are not: the code loads them from the action's table.
 *
 * Take ry(a) on the qubit that is register bit 0, as a KJ_FORM_TURN with the table entry [s, c]. The partner
 * of register r is r ^ 1, and `negative` has the even registers. With two registers that gives
 *
 *     r0' = c r0 - s r1        a multiply and a multiply-add for each of re and im
 *     r1' = c r1 + s r0
 *
 * For rx the form is `imaginary`, so the partner's re and im change places, and one changes sign. If the
 * qubit is a bit of the lane instead, the partner is the register itself, shuffled so that lane i gets lane i
 * ^ 1.
 *
 * No LLVM optimisation runs afterwards, so this file does the two that matter. Constant propagation: a value
 * that is known to be zero, as r1 is while its qubit is still 0, is NULL, and its terms are never emitted.
 * Common subexpressions: an action loads each coefficient, and makes each shuffle, once. */
#include "backends/llvm/actions.h"

#include <string.h>

#include "support/bits.h"

enum { MAX_LANES = KJ_MAX_VECTOR_BYTES / sizeof(float), MAX_ENTRY_VECTORS = 2 * KJ_MAX_REGISTERS };

static LLVMTypeRef lanes_of(LLVMTypeRef type, kj_layout layout)
{
    return layout.lane_bits ? LLVMVectorType(type, 1U << layout.lane_bits) : type;
}

void kj_emitter_start(kj_emitter *e, LLVMModuleRef module, LLVMBuilderRef builder, kj_layout layout)
{
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMTypeRef real = layout.single ? LLVMFloatTypeInContext(context) : LLVMDoubleTypeInContext(context);
    *e = (kj_emitter){
        .context = context,
        .module = module,
        .builder = builder,
        .layout = layout,
        .byte = LLVMInt8TypeInContext(context),
        .word = LLVMInt32TypeInContext(context),
        .wide = LLVMInt64TypeInContext(context),
        .pointer = LLVMPointerTypeInContext(context, 0),
        .vector = lanes_of(real, layout),
    };
    /* Unlike llvm.fma, this falls back to two instructions, and not to a library call. */
    unsigned intrinsic = LLVMLookupIntrinsicID("llvm.fmuladd", strlen("llvm.fmuladd"));
    e->multiply_add = LLVMGetIntrinsicDeclaration(module, intrinsic, &e->vector, 1);
    e->multiply_add_type = LLVMGlobalGetValueType(e->multiply_add);
}

void kj_emit_attribute(const kj_emitter *e, LLVMValueRef function, const char *name, const char *value)
{
    unsigned length = (unsigned)strlen(name);
    LLVMAddAttributeAtIndex(
        function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
        value ? LLVMCreateStringAttribute(e->context, name, length, value, (unsigned)strlen(value))
              : LLVMCreateEnumAttribute(e->context, LLVMGetEnumAttributeKindForName(name, length), 0));
}

LLVMValueRef kj_emit_intrinsic(const kj_emitter *e, const char *name, LLVMTypeRef type,
                               LLVMValueRef *arguments, unsigned count)
{
    LLVMValueRef function =
        LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), &type, 1);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments, count, "");
}

LLVMValueRef kj_emit_offset(const kj_emitter *e, LLVMValueRef pointer, LLVMValueRef bytes)
{
    return LLVMBuildGEP2(e->builder, e->byte, pointer, &bytes, 1, "");
}

static LLVMValueRef wide_constant(const kj_emitter *e, uint64_t value)
{
    return LLVMConstInt(e->wide, value, false);
}

static LLVMValueRef advance(const kj_emitter *e, LLVMValueRef pointer, uint64_t offset)
{
    return offset ? kj_emit_offset(e, pointer, wide_constant(e, offset)) : pointer;
}

LLVMValueRef kj_emit_load(const kj_emitter *e, LLVMTypeRef type, LLVMValueRef pointer, uint64_t offset,
                          unsigned alignment)
{
    LLVMValueRef value = LLVMBuildLoad2(e->builder, type, advance(e, pointer, offset), "");
    LLVMSetAlignment(value, alignment);
    return value;
}

void kj_emit_store(const kj_emitter *e, LLVMValueRef value, LLVMValueRef pointer, uint64_t offset,
                   unsigned alignment)
{
    LLVMSetAlignment(LLVMBuildStore(e->builder, value, advance(e, pointer, offset)), alignment);
}

LLVMValueRef kj_emit_shuffle(const kj_emitter *e, LLVMValueRef first, LLVMValueRef second,
                             const uint32_t *lanes)
{
    LLVMValueRef indices[MAX_LANES];
    unsigned count = 1U << e->layout.lane_bits;
    for (unsigned i = 0; i < count; i++)
        indices[i] = LLVMConstInt(e->word, lanes[i], false);
    return LLVMBuildShuffleVector(e->builder, first, second, LLVMConstVector(indices, count), "");
}

/* sum + a b, or sum - a b. */
static LLVMValueRef add_product(const kj_emitter *e, LLVMValueRef sum, LLVMValueRef a, LLVMValueRef b,
                                bool subtract)
{
    if (!a || !b)
        return sum;
    a = subtract ? LLVMBuildFNeg(e->builder, a, "") : a;
    if (!sum)
        return LLVMBuildFMul(e->builder, a, b, "");
    return LLVMBuildCall2(e->builder, e->multiply_add_type, e->multiply_add, (LLVMValueRef[]){a, b, sum}, 3,
                          "");
}

kj_complex kj_emit_multiple(const kj_emitter *e, kj_complex sum, LLVMValueRef factor, kj_complex value,
                            bool imaginary, bool subtract)
{
    return (kj_complex){
        add_product(e, sum.real, factor, imaginary ? value.imaginary : value.real, subtract != imaginary),
        add_product(e, sum.imaginary, factor, imaginary ? value.real : value.imaginary, subtract)};
}

/* One action being emitted. It loads each vector, and shuffles each register, at most once. */
typedef struct action {
    kj_emitter *e;
    const kj_form *form;
    LLVMValueRef entries;
    LLVMValueRef loaded[KJ_MAX_REGISTERS][MAX_ENTRY_VECTORS];
    kj_complex before[KJ_MAX_REGISTERS], shuffled[KJ_MAX_REGISTERS][MAX_LANES];
} action;

LLVMValueRef kj_emit_index(const kj_emitter *e, const kj_form *form)
{
    LLVMBuilderRef b = e->builder;
    if (!form->index_bits && !form->predicate_bits)
        return NULL;
    LLVMValueRef field =
        LLVMBuildAnd(b, LLVMBuildLShr(b, e->selector, wide_constant(e, form->shift), ""),
                     wide_constant(e, kj_low_bits(form->index_bits + form->predicate_bits)), "");
    LLVMValueRef idle = wide_constant(e, kj_bit(form->index_bits));
    if (form->predicate_bits > 1 || (form->predicate_bits && form->index_bits))
        field = LLVMBuildSelect(b, LLVMBuildICmp(b, LLVMIntULT, field, idle, ""), field, idle, "");
    return field;
}

static uint64_t index_bytes(const kj_emitter *e, const kj_form *form)
{
    return (uint64_t)kj_entry_vectors(form) * kj_vector_bytes(e->layout) << form->class_bits;
}

/* `field` is the offset of one in kj_action. */
static LLVMValueRef read_action(const kj_emitter *e, uint32_t index, size_t field)
{
    return LLVMBuildZExt(
        e->builder, kj_emit_load(e, e->word, e->actions, index * sizeof(kj_action) + field, 4), e->wide, "");
}

static LLVMValueRef find_entries(const kj_emitter *e, const kj_form *form, uint32_t index)
{
    LLVMBuilderRef b = e->builder;
    LLVMValueRef tables = form->kind == KJ_FORM_EXPECT ? e->sums : e->coefficients;
    if (!tables || form->kind == KJ_FORM_SWAP)
        return NULL;
    LLVMValueRef offset =
        e->actions ? read_action(e, index, offsetof(kj_action, table)) : wide_constant(e, e->table);
    LLVMValueRef field = kj_emit_index(e, form);
    if (field)
        offset = LLVMBuildAdd(
            b, offset, LLVMBuildShl(b, field, wide_constant(e, kj_lowest(index_bytes(e, form))), ""), "");
    return kj_emit_offset(e, tables, offset);
}

static LLVMValueRef coefficient(action *a, uint32_t r, uint32_t which)
{
    uint32_t class = a->form->classes[r], bytes = kj_vector_bytes(a->e->layout);
    uint64_t offset = (uint64_t)(class * kj_entry_vectors(a->form) + which) * bytes;
    /* A GPU loads neighbouring entries together, if it knows them to be aligned. */
    uint64_t strides = a->e->actions ? bytes : (a->e->table + offset) | index_bytes(a->e, a->form) | 16;
    if (!a->loaded[class][which])
        a->loaded[class][which] =
            kj_emit_load(a->e, a->e->vector, a->entries, offset, 1U << kj_lowest(strides));
    return a->loaded[class][which];
}

/* The partner of register r under a subset of the form's masks. */
static kj_complex partner(action *a, uint32_t r, uint32_t subset)
{
    uint32_t flipped = 0, lanes[MAX_LANES];
    KJ_EACH_BIT (target, subset) {
        r ^= a->form->registers[target];
        flipped ^= a->form->lanes[target];
    }
    kj_complex value = a->before[r], *known = &a->shuffled[r][flipped];
    if (!flipped)
        return value;
    if (!known->real && !known->imaginary) {
        for (uint32_t lane = 0; lane < MAX_LANES; lane++)
            lanes[lane] = lane ^ flipped;
        known->real = value.real ? kj_emit_shuffle(a->e, value.real, value.real, lanes) : NULL;
        known->imaginary =
            value.imaginary ? kj_emit_shuffle(a->e, value.imaginary, value.imaginary, lanes) : NULL;
    }
    return *known;
}

static LLVMValueRef select_lanes(const kj_emitter *e, LLVMValueRef mask, LLVMValueRef chosen,
                                 LLVMValueRef otherwise)
{
    if (!chosen && !otherwise)
        return NULL;
    LLVMTypeRef integers = lanes_of(e->layout.single ? e->word : e->wide, e->layout);
    LLVMValueRef zero = LLVMConstNull(e->vector);
    LLVMValueRef set = LLVMBuildICmp(e->builder, LLVMIntSLT, LLVMBuildBitCast(e->builder, mask, integers, ""),
                                     LLVMConstNull(integers), "");
    return LLVMBuildSelect(e->builder, set, chosen ? chosen : zero, otherwise ? otherwise : zero, "");
}

static kj_complex emit_register(action *a, uint32_t r)
{
    const kj_emitter *e = a->e;
    const kj_form *form = a->form;
    kj_complex own = a->before[r], sum = {0};
    switch (form->kind) {
    case KJ_FORM_SWAP: return partner(a, r, 1);
    case KJ_FORM_SELECT:
        return (kj_complex){select_lanes(e, coefficient(a, r, 0), partner(a, r, 1).real, own.real),
                            select_lanes(e, coefficient(a, r, 0), partner(a, r, 1).imaginary, own.imaginary)};
    case KJ_FORM_SHEAR:
    case KJ_FORM_TURN:
        sum = form->kind == KJ_FORM_TURN ? kj_emit_multiple(e, sum, coefficient(a, r, 1), own, false, false)
                                         : own;
        return kj_emit_multiple(e, sum, coefficient(a, r, 0), partner(a, r, 1), form->imaginary,
                                form->negative >> r & 1);
    default:
        /* A diagonal is a matrix with no targets. */
        for (uint32_t term = 0; term < 1U << form->targets; term++)
            for (uint32_t part = 0; part <= form->imaginary; part++)
                sum = kj_emit_multiple(e, sum, coefficient(a, r, 2 * term + part), partner(a, r, term), part,
                                       false);
        return sum;
    }
}

static void emit_mesh(action *a)
{
    kj_emitter *e = a->e;
    const kj_form *form = a->form;
    const uint32_t first = 2U << form->targets;
    for (uint32_t layer = 0; layer < KJ_MESH_LAYERS; layer++) {
        uint32_t target = form->mesh.outer ^ layer % 2, tau = first + 2 * layer;
        memset(a->shuffled, 0, sizeof a->shuffled);
        KJ_EACH_BIT (r, form->mesh.ones[target])
            a->before[r] = kj_emit_multiple(e, a->before[r], coefficient(a, (uint32_t)r, tau), a->before[r],
                                            true, false);
        for (uint32_t r = 0; form->active >> r & 1; r++)
            e->registers[r] = kj_emit_multiple(e, a->before[r], coefficient(a, r, tau + 1),
                                               partner(a, r, 1U << target), false, false);
        memcpy(a->before, e->registers, sizeof a->before);
    }
    for (uint32_t r = 0; form->active >> r & 1; r++) {
        e->registers[r] = (kj_complex){0};
        for (uint32_t part = 0; part <= (form->mesh.phased >> r & 1); part++)
            e->registers[r] =
                kj_emit_multiple(e, e->registers[r], coefficient(a, r, first + KJ_MESH_SCALE + part),
                                 a->before[r], part, false);
    }
}

/* Zeros spread through a mesh, but spare a matrix whole columns. */
static bool has_zeros(const action *a)
{
    bool any = false;
    KJ_EACH_BIT (r, a->form->active)
        any |= !a->before[r].real && !a->before[r].imaginary;
    return any;
}

/* A class is summed before it meets memory, so that the chain from one turn to the next is one addition. */
static void emit_sums(action *a, uint32_t index)
{
    const kj_emitter *e = a->e;
    const kj_form *form = a->form;
    uint32_t bytes = kj_vector_bytes(e->layout);
    LLVMValueRef scale = form->scaled
                             ? kj_emit_load(e, e->vector,
                                            kj_emit_offset(e, e->coefficients,
                                                           read_action(e, index, offsetof(kj_action, scale))),
                                            0, bytes)
                             : NULL;
    for (uint32_t class = 0; class < 1U << form->class_bits; class++) {
        LLVMValueRef sums[2] = {0};
        uint32_t member = 0;
        KJ_EACH_BIT (r, form->active) {
            if (form->classes[r] != class)
                continue;
            kj_complex own = a->before[r], other = partner(a, (uint32_t)r, 1);
            bool negated = form->negative >> r & 1;
            /* A class of more than two registers alternates between two sums, to halve the chain of
             * additions. */
            LLVMValueRef *sum = &sums[kj_count_bits(form->active) >> form->class_bits > 2 && r > member];
            *sum =
                add_product(e, *sum, own.imaginary, form->imaginary ? other.real : other.imaginary, negated);
            *sum = add_product(e, *sum, own.real, form->imaginary ? other.imaginary : other.real,
                               negated != form->imaginary);
            member = sum == sums ? (uint32_t)r : KJ_MAX_REGISTERS;
        }
        LLVMValueRef sum = sums[0] ? sums[0] : sums[1];
        if (sums[0] && sums[1])
            sum = LLVMBuildFAdd(e->builder, sums[0], sums[1], "");
        a->e->class_sums[class] = sum;
        if (!sum || !e->sums)
            continue;
        LLVMValueRef total = kj_emit_load(e, e->vector, a->entries, (uint64_t)class * bytes, bytes);
        total = scale ? add_product(e, total, sum, scale, false) : LLVMBuildFAdd(e->builder, total, sum, "");
        kj_emit_store(e, total, a->entries, (uint64_t)class * bytes, bytes);
    }
}

void kj_emit_action(kj_emitter *e, const kj_form *form, uint32_t index)
{
    action a = {.e = e, .form = form, .entries = find_entries(e, form, index)};
    memcpy(a.before, e->registers, sizeof a.before);
    if (form->kind == KJ_FORM_EXPECT) {
        emit_sums(&a, index);
        return;
    }
    if (form->mesh.used && !has_zeros(&a)) {
        emit_mesh(&a);
        return;
    }
    /* Registers that read each other are emitted together, so that few old values are live at once. A Gray
     * code walks such a set: each step flips one target. */
    for (uint32_t left = form->active; left;) {
        uint32_t r = kj_lowest(left);
        for (uint32_t step = 1; step <= 1U << form->targets; step++) {
            if (left >> r & 1)
                e->registers[r] = emit_register(&a, r);
            left &= ~(1U << r);
            r ^= form->registers[kj_lowest(step) % KJ_MAX_REGISTER_BITS];
        }
    }
}
