/* Reads Stim's circuit format, with the gates that Clifft adds to it. */
#ifndef KJ_FRONTEND_STIM_STIM_H
#define KJ_FRONTEND_STIM_STIM_H

#include "ir/ir.h"

/* By the name's ending, or else by the first instruction. */
bool kj_stim_detect(const kj_source *source);
/* Fills an empty IR. Release that even after a failure. */
kj_status kj_stim_parse(const kj_source *source, kj_ir *ir, kj_error **error);

#endif
