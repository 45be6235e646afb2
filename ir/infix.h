/* Classical ops as OpenQASM expressions, for diagrams and for writing circuits out. */
#ifndef KJ_IR_INFIX_H
#define KJ_IR_INFIX_H

#include "ir/classical.h"

/* Bits are c[0], c[1], ... A variable has two names: v3 for its integer, and r3 for its double. */
typedef struct kj_infix {
    const kj_ir *ir;
    const char *suffix; /* of each of those names */
    kj_text *text;
} kj_infix;

enum { KJ_MAX_INLINED_OPS = 10 };

/* Whether the op is a CONSTANT, a LOAD or a function, on integers alone. */
bool kj_is_integer_expression(const kj_op *op);

/* The value of a CONSTANT (as an integer), a LOAD or a function. */
void kj_infix_value(const kj_infix *infix, const kj_op *op);
/* The variable that an IF reads. The `inlined` ops just before it, which must be integer expressions, are
 * written into it and not named. */
void kj_infix_condition(const kj_infix *infix, const kj_op *op, uint32_t inlined);
void kj_infix_bits(const kj_infix *infix, uint32_t first, uint32_t count);

#endif
