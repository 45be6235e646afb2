#ifndef KJ_SUPPORT_FILE_H
#define KJ_SUPPORT_FILE_H

#include "support/error.h"

enum { KJ_MAX_FILE_BYTES = INT32_MAX };

/* Reads a whole file or pipe into the zeroed `bytes`, which is left empty on failure. */
kj_status kj_read_file(const char *path, kj_text *bytes, kj_error **error);

#endif
