#include "ir/observable.h"

#include <math.h>

#include "ir/verify.h"

kj_status kj_observable_close_term(kj_observable *observable, double coefficient, size_t first,
                                   kj_error **error)
{
    kj_term term = {coefficient, first, (uint32_t)(observable->factors.count - first)};
    observable->factors.count = first;
    if (!isfinite(coefficient))
        return kj_fail(error, KJ_INVALID, "a term's coefficient must be a finite number");
    if (term.factor_count)
        KJ_TRY(kj_verify_distinct(observable->factors.items + first, term.factor_count, "term", error));
    /* One spare factor, so that even a term with none has somewhere to point. */
    if (!KJ_RESERVE(observable->factors, 1) || !KJ_PUSH(observable->terms, term))
        return kj_out_of_memory(error);
    observable->factors.count += term.factor_count;
    return KJ_OK;
}

void kj_observable_release(kj_observable *observable)
{
    kj_free(observable->terms.items);
    kj_free(observable->factors.items);
    *observable = (kj_observable){0};
}
