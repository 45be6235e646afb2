/* Undoing ops. */
#ifndef KJ_IR_INVERSE_H
#define KJ_IR_INVERSE_H

#include "ir/ir.h"

/* Appends the inverse of a unitary op of `source`, global phase included, to another IR that begins with the
 * same nodes and numbers. A BLOCK is only advice, and has none. False if memory ran out. */
bool kj_ir_append_inverse(kj_ir *ir, const kj_ir *source, const kj_op *op);

#endif
