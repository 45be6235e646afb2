#include "ir/observable.h"

#include <math.h>

#include "ir/verify.h"

kj_status kj_observable_append(kj_observable *observable, double coefficient, const kj_operand *factors,
                               uint32_t factor_count, kj_error **error)
{
    if (!isfinite(coefficient))
        return kj_fail(error, KJ_INVALID, "a term's coefficient must be a finite number");
    KJ_TRY(kj_verify_distinct(factors, factor_count, "term", error));
    kj_term term = {coefficient, observable->factors.count, factor_count};
    if (!KJ_RESERVE(observable->factors, (size_t)factor_count + 1) || !KJ_PUSH(observable->terms, term) ||
        !KJ_APPEND(observable->factors, factors, factor_count))
        return kj_out_of_memory(error);
    return KJ_OK;
}

void kj_observable_release(kj_observable *observable)
{
    kj_free(observable->terms.items);
    kj_free(observable->factors.items);
    *observable = (kj_observable){0};
}
