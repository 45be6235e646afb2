/* One structure for one circuit, by whichever route it came. */
#ifndef KJ_IR_NORMAL_FORM_H
#define KJ_IR_NORMAL_FORM_H

#include "ir/ir.h"

/* As kj_ir_canonical of the whole circuit, and with one spelling of each angle and gate. It reads numbers, so
 * it comes before the structural hash and is not a pass. */
bool kj_ir_normal_form(const kj_ir *ir, kj_ir *normal);

#endif
