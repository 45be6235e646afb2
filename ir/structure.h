/* The structure of a circuit: all of it but its numbers and names. */
#ifndef KJ_IR_STRUCTURE_H
#define KJ_IR_STRUCTURE_H

#include "ir/ir.h"
#include "support/hash.h"
#include "support/lists.h"

/* Copies `count` ops from `first` into the zeroed `copy`, with only the nodes and numbers that they use, in
 * the order of their first use. Circuits that differ in their numbers alone, however they were built, then
 * differ only in `numbers`. The names of the parameters are left behind. False if memory ran out. */
bool kj_ir_canonical(const kj_ir *ir, size_t first, size_t count, kj_ir *copy);
/* Appends the other's detectors and observables, or else none. False if memory ran out. */
bool kj_ir_add_parities(kj_ir *ir, const kj_ir *other);
/* Copies those, the declared parameters and externs, and `zero_bits`, to an IR that has none. */
kj_status kj_ir_copy_parameters(const kj_ir *ir, kj_ir *copy, kj_error **error);
/* The same for the ops alone, or for those of them that are unitary. To take many short ranges in linear
 * time, pass a zero for each node as `scratch`, which is left so; otherwise NULL. */
bool kj_ir_extract(const kj_ir *ir, size_t first, size_t count, bool only_gates, kj_angle *scratch,
                   kj_ir *copy);
/* A copy without names, in which every node and number keeps its index. Release it even if memory ran out. */
bool kj_ir_clone(const kj_ir *ir, kj_ir *copy);
/* The same, but with no op. */
bool kj_ir_copy_data(const kj_ir *ir, kj_ir *copy);

/* Replaces each number by a tag: its index plus 1. Passes only copy numbers, and negate them to conjugate a
 * matrix. So in whatever they make of this IR, a tag of -3 says "minus the third number of the original", and
 * the result serves every circuit of this structure. The tables go too. */
void kj_ir_tag_numbers(kj_ir *ir);

/* Numbers the elements from the lowest that the ops of a canonical IR read, which it returns, up to the
 * highest.
 */
uint32_t kj_ir_trim_elements(kj_ir *ir);

/* About the memory that it takes. */
static inline size_t kj_ir_bytes(const kj_ir *ir)
{
    return ir->ops.count * sizeof(kj_op) + ir->words.count * sizeof(uint32_t) +
           ir->nodes.count * sizeof(kj_node) + (ir->numbers.items ? ir->numbers.count * sizeof(double) : 0);
}

/* The structural hash of a canonical IR, with the strings that are measured on it. */
kj_digest kj_ir_digest(const kj_ir *ir, const kj_lists *strings);

/* The elements that a derivative may name: those of the parameters, which include the real parts of a state
 * input, and then its imaginary parts. */
uint32_t kj_differentiable_elements(const kj_ir *ir);
/* Which real number of the initial state an element is: twice the amplitude, plus 1 if it is imaginary. */
#define KJ_NO_PART UINT32_MAX
uint32_t kj_state_input_part(const kj_ir *ir, uint32_t element);

#endif
