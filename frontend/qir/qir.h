/* Reads QIR. LLVM's readers can end or hang a process on a damaged file, so all the work is done by a helper
 * program (helper/), which answers with saved IR. */
#ifndef KJ_FRONTEND_QIR_QIR_H
#define KJ_FRONTEND_QIR_QIR_H

#include "ir/ir.h"

#define KJ_QIR_HELPER "ketjit-qir"

/* The helper's input is a file that holds the module. Its output is this, and then `length` bytes: saved IR,
 * or else the cause of the failure. */
typedef struct kj_qir_answer {
    kj_status status;
    uint32_t line, column; /* of a fault in the text, from 1; or 0 */
    uint32_t length;
} kj_qir_answer;

/* What the helper may take for a module of this size. */
static inline uint64_t kj_qir_seconds(size_t bytes)
{
    return 10 + (bytes >> 20);
}

static inline uint64_t kj_qir_bytes(size_t bytes)
{
    return (1U << 30) + 100 * (uint64_t)bytes;
}

bool kj_qir_is_bitcode(const char *bytes, size_t length);
/* Of text: by the name's ending, or else by how it begins. */
bool kj_qir_detect(const kj_source *source);
/* `source` is bitcode or decoded text, and `helper` a path. Fills an empty IR. Release that even after a
 * failure. */
kj_status kj_qir_parse(const kj_source *source, const char *helper, kj_ir *ir, kj_error **error);

#endif
