/* The data of the rule `dual`. */
#ifndef KJ_RUNTIME_RULES_DUAL_H
#define KJ_RUNTIME_RULES_DUAL_H

#include "runtime/recipe/recipe.h"

typedef struct kj_dual_data {
    kj_span parts; /* uint32_t: for each column, its part of the initial state, or KJ_NO_PART */
    bool postselects;
} kj_dual_data;

#endif
