/* Observables as text. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    kj_error *error = NULL;
    kj_observable *observable;
    must(kj_observable_create(&observable, &error), &error);
    accepts(kj_observable_add_text(observable, 1, (const char *)data, size, NULL, &error), &error);
    kj_observable_free(observable);
    return 0;
}
