/* The IR as a diagram for people. Its form may change between versions. */
#ifndef KJ_IR_DRAW_H
#define KJ_IR_DRAW_H

#include "ir/ir.h"

/* Wires times layers. */
enum { KJ_MAX_DRAWN_CELLS = 1 << 22 };

/* Appends the diagram, folded to `columns` characters (0 for no folding). A layer is never split. */
kj_status kj_ir_draw(const kj_ir *ir, uint32_t columns, kj_text *text, kj_error **error);

#endif
