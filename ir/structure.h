/* The structure of a circuit: all of it but its numbers and names. */
#ifndef KJ_IR_STRUCTURE_H
#define KJ_IR_STRUCTURE_H

#include "ir/ir.h"

/* Copies `count` ops from `first` into the zeroed `copy`, with only the nodes and numbers that they use, in
 * the order of their first use. Circuits that differ in their numbers alone, however they were built, then
 * differ only in `numbers`. The names of the parameters are left behind. False if memory ran out. */
bool kj_ir_canonical(const kj_ir *ir, size_t first, size_t count, kj_ir *copy);
/* Copies the declared parameters and externs to an IR that has none. */
kj_status kj_ir_copy_parameters(const kj_ir *ir, kj_ir *copy, kj_error **error);
/* Appends the bytes that identify a canonical IR's structure. */
void kj_ir_serialize(const kj_ir *ir, kj_text *bytes);

#endif
