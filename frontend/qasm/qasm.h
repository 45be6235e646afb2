/* OpenQASM 2 and 3, as docs/openqasm.md describes them. */
#ifndef KJ_FRONTEND_QASM_QASM_H
#define KJ_FRONTEND_QASM_QASM_H

#include "ir/ir.h"

/* What reading finds besides the circuit. */
typedef struct kj_qasm_notes {
    kj_text warnings; /* each in the form of an error, with a final newline */
    kj_text includes; /* the path of each file that was included, with a final NUL */
} kj_qasm_notes;

static inline void kj_qasm_notes_release(kj_qasm_notes *notes)
{
    kj_text_release(&notes->warnings);
    kj_text_release(&notes->includes);
}

/* Fills a zeroed IR, which the caller releases even after a failure. The source is decoded text followed by a
 * NUL. Includes are relative to `path`, or to the working directory if it is NULL. */
kj_status kj_qasm_parse(const kj_source *source, const char *path, kj_ir *ir, kj_qasm_notes *notes,
                        kj_error **error);

/* Appends OpenQASM 3 for a verified IR that has its names. Gates outside stdgates.inc are expanded in place.
 */
kj_status kj_qasm_write(kj_ir *ir, kj_text *text, kj_error **error);

#endif
