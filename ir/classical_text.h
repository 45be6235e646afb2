/* COMPUTE and CONTROL ops as text, for ir/text.h. Each is one line. */
#ifndef KJ_IR_CLASSICAL_TEXT_H
#define KJ_IR_CLASSICAL_TEXT_H

#include "ir/classical.h"
#include "support/scanner.h"

/* Without indentation or a line end. */
void kj_classical_print(const kj_ir *ir, const kj_op *op, kj_text *text);
/* Adds the op at the cursor, if that is one of these. */
kj_status kj_classical_parse(kj_scanner *in, kj_ir *ir, kj_nesting *nesting, bool *found, kj_error **error);

#endif
