/* Checks the rules of ir.h. A fault is KJ_INVALID, in words fit for whoever wrote the op. */
#ifndef KJ_IR_VERIFY_H
#define KJ_IR_VERIFY_H

#include "ir/ir.h"

kj_status kj_verify_op(const kj_ir *ir, const kj_op *op, kj_error **error);
/* Every node and op, and the rules between ops. */
kj_status kj_verify(const kj_ir *ir, kj_error **error);
/* The ops within the BLOCK at `index`. */
kj_status kj_verify_block(const kj_ir *ir, size_t index, kj_error **error);
/* Finds a qubit that is named twice. `subject` begins the message. */
kj_status kj_verify_distinct(const kj_operand *operands, uint32_t count, const char *subject,
                             kj_error **error);

#endif
