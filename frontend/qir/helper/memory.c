/* The module's memory: its globals and allocas. An address is an object's number, from 1, above 32 bits of
 * offset, so no qubit's number is one. A scalar is held in the cell of its first byte, and is only ever read
 * whole. */
#include "frontend/qir/helper/translator.h"

enum { INTERIOR = 0xFF }; /* the shape of a scalar's other bytes */

static uint64_t size_of(const translator *t, LLVMTypeRef type)
{
    return LLVMABISizeOfType(t->data, type);
}

static bool is_aggregate(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMArrayTypeKind || LLVMGetTypeKind(type) == LLVMStructTypeKind;
}

value new_object(translator *t, uint64_t bytes)
{
    if (bytes >= CELLS_OF_A_KIND - t->shapes.count)
        refuse(t, KJ_TOO_LARGE, "the program has more than %d MiB of memory", CELLS_OF_A_KIND >> 20);
    have(t, KJ_PUSH(t->objects, (memory_object){(uint32_t)t->shapes.count, (uint32_t)bytes}) &&
                KJ_RESERVE(t->shapes, bytes + 1));
    /* A function that has returned may have left its values there. */
    for (size_t i = t->shapes.count; i < t->shapes.count + bytes; i++) {
        if (i < t->most_bytes && !is_same(read_cell(t->now.cells, MEMORY_CELLS + (uint32_t)i), constant(0)))
            write_cell(t, &t->now.cells, MEMORY_CELLS + (uint32_t)i, constant(0));
        t->shapes.items[i] = 0;
    }
    t->steps += bytes / 8;
    t->shapes.count += bytes;
    t->most_bytes = KJ_MAX(t->most_bytes, t->shapes.count);
    return constant((uint64_t)t->objects.count << 32);
}

/* The index of the first of these bytes. */
static uint32_t locate(translator *t, uint64_t address, uint64_t bytes)
{
    uint64_t number = (address >> 32) - 1, offset = (uint32_t)address;
    if (number >= t->objects.count || bytes > t->objects.items[number].size ||
        offset > t->objects.items[number].size - bytes)
        refuse(t, KJ_INVALID, "memory is used outside any object");
    return t->objects.items[number].first_cell + (uint32_t)offset;
}

static uint32_t scalar_cell(translator *t, uint64_t address, uint64_t bytes)
{
    uint32_t first = locate(t, address, bytes);
    uint8_t *shape = t->shapes.items + first;
    for (uint64_t i = 0; i < bytes && shape[0] != bytes; i++)
        if (shape[i])
            refuse(t, KJ_UNSUPPORTED, "the same memory is used as numbers of different sizes");
    memset(shape, INTERIOR, bytes);
    shape[0] = (uint8_t)bytes;
    return MEMORY_CELLS + first;
}

void copy_bytes(translator *t, value to, value from, uint64_t bytes)
{
    uint32_t first = locate(t, known(t, from, "an address"), bytes);
    store before = share(t, &t->now.cells);
    clear_bytes(t, to, bytes);
    for (uint32_t i = 0; i < bytes; i++) {
        uint8_t size = t->shapes.items[first + i];
        if (size == INTERIOR ? i == 0 : i + size > bytes)
            refuse(t, KJ_UNSUPPORTED, "part of a number is copied");
        if (size && size != INTERIOR)
            write_cell(t, &t->now.cells, scalar_cell(t, to.bits + i, size),
                       read_cell(before, MEMORY_CELLS + first + i));
    }
}

void clear_bytes(translator *t, value to, uint64_t bytes)
{
    uint32_t first = locate(t, known(t, to, "an address"), bytes);
    t->steps += bytes / 8;
    for (uint32_t i = first; i < first + bytes; i++)
        if (t->shapes.items[i] && t->shapes.items[i] != INTERIOR)
            write_cell(t, &t->now.cells, MEMORY_CELLS + i, constant(0));
}

/* Reads a scalar, after writing it if `stored` is given. An address that varies is tested against each
 * element of its object. */
static value access_scalar(translator *t, value address, uint64_t bytes, const value *stored)
{
    uint64_t first = address.varies ? t->pointees.items[address.bits] : address.bits, end = first + 1;
    if (!first)
        known(t, address, "an address");
    if (address.varies) {
        locate(t, first, bytes);
        end = first + t->objects.items[(first >> 32) - 1].size - bytes + 1;
    }
    value found = constant(0);
    for (uint64_t at = first; at < end; at += bytes, t->steps++) {
        uint32_t cell = scalar_cell(t, at, bytes);
        value is_here = apply(t, KJ_COMPUTE_EQUAL, address, constant(at)),
              held = read_cell(t->now.cells, cell);
        if (stored)
            write_cell(t, &t->now.cells, cell, choose(t, is_here, *stored, held));
        else
            found = choose(t, is_here, held, found);
    }
    return found;
}

value load(translator *t, value address, LLVMTypeRef type)
{
    if (!is_aggregate(type))
        return access_scalar(t, address, size_of(t, type), NULL);
    value copy = new_object(t, size_of(t, type));
    copy_bytes(t, copy, address, size_of(t, type));
    return copy;
}

void save(translator *t, value address, LLVMTypeRef type, value v)
{
    if (is_aggregate(type))
        copy_bytes(t, address, v, size_of(t, type));
    else
        access_scalar(t, address, size_of(t, type), &v);
}

/* Steps `type` to its member, and gives that member's offset. */
static uint64_t enter_member(const translator *t, LLVMTypeRef *type, uint64_t index)
{
    LLVMTypeRef whole = *type;
    bool is_structure = LLVMGetTypeKind(whole) == LLVMStructTypeKind;
    *type = is_structure ? LLVMStructGetTypeAtIndex(whole, (unsigned)index) : LLVMGetElementType(whole);
    return is_structure ? LLVMOffsetOfElement(t->data, whole, (unsigned)index) : index * size_of(t, *type);
}

static void fill(translator *t, uint64_t address, LLVMValueRef initial)
{
    LLVMTypeRef type = LLVMTypeOf(initial);
    if (LLVMIsNull(initial) || LLVMIsUndef(initial))
        return;
    if (!is_aggregate(type)) {
        save(t, constant(address), type, evaluate(t, initial));
        return;
    }
    LLVMValueRef member;
    for (unsigned i = 0; (member = LLVMGetAggregateElement(initial, i)); i++) {
        LLVMTypeRef inner = type;
        fill(t, address + enter_member(t, &inner, i), member);
    }
}

value materialise(translator *t, LLVMValueRef aggregate)
{
    value address = new_object(t, size_of(t, LLVMTypeOf(aggregate)));
    fill(t, address.bits, aggregate);
    return address;
}

void initialise_globals(translator *t)
{
    for (LLVMValueRef g = LLVMGetFirstGlobal(t->module); g; g = LLVMGetNextGlobal(g)) {
        number_of(t, &t->globals, g);
        new_object(t, LLVMGetInitializer(g) ? size_of(t, LLVMGlobalGetValueType(g)) : 0);
    }
    for (LLVMValueRef g = LLVMGetFirstGlobal(t->module); g; g = LLVMGetNextGlobal(g))
        if (LLVMGetInitializer(g))
            fill(t, address_of_global(t, g).bits, LLVMGetInitializer(g));
}

value address_of_global(translator *t, LLVMValueRef global)
{
    return constant(((uint64_t)number_of(t, &t->globals, global) + 1) << 32);
}

value element_address(translator *t, LLVMValueRef instruction)
{
    LLVMTypeRef type = LLVMGetGEPSourceElementType(instruction);
    value address = operand(t, instruction, 0);
    uint64_t object = address.varies ? t->pointees.items[address.bits] : address.bits >> 32 << 32;
    for (unsigned i = 1; i < (unsigned)LLVMGetNumOperands(instruction); i++) {
        value index = signed_operand(t, instruction, i);
        uint64_t bytes = i == 1 ? size_of(t, type) : enter_member(t, &type, index.varies ? 1 : index.bits);
        value offset =
            i == 1 || index.varies ? apply(t, KJ_COMPUTE_MULTIPLY, index, constant(bytes)) : constant(bytes);
        address = apply(t, KJ_COMPUTE_ADD, address, offset);
    }
    if (address.varies)
        t->pointees.items[address.bits] = object;
    return address;
}

value access_member(translator *t, LLVMValueRef instruction)
{
    LLVMTypeRef whole = LLVMTypeOf(LLVMGetOperand(instruction, 0)), type = whole;
    value aggregate = operand(t, instruction, 0);
    uint64_t offset = 0;
    for (unsigned i = 0; i < LLVMGetNumIndices(instruction); i++)
        offset += enter_member(t, &type, LLVMGetIndices(instruction)[i]);
    if (LLVMGetInstructionOpcode(instruction) == LLVMExtractValue)
        return load(t, constant(known(t, aggregate, "the choice of an array") + offset), type);
    value copy = load(t, aggregate, whole);
    save(t, constant(copy.bits + offset), type, operand(t, instruction, 1));
    return copy;
}
