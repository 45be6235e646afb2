/* The pass `lower`. A rewrite that takes only primitive ops calls it first, whatever is switched off. */
#ifndef KJ_PASSES_OPTIMIZE_LOWER_H
#define KJ_PASSES_OPTIMIZE_LOWER_H

#include "ir/ir.h"

/* `flags` are those of settings.h. False if memory ran out. */
bool kj_lower(kj_ir *ir, uint32_t flags);
/* The same, and renumbers a list of primitive ops, which is in order. */
bool kj_lower_with_sites(kj_ir *ir, uint32_t *sites, uint32_t count);

#endif
