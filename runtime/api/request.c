/* What a call says about derivatives. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/api/options.h"
#include "runtime/differences.h"

enum { MAX_DIRECTIONS = 1 << 24 };

void kj_call_set_wrt(kj_call *call, const uint32_t *elements, uint32_t count)
{
    call->request.wrt = elements;
    call->request.columns = elements ? count : 0;
}

void kj_call_set_marginal(kj_call *call, const uint32_t *qubits, uint32_t count)
{
    call->request.marginal = qubits;
    call->request.marginal_qubits = qubits ? count : 0;
}

static kj_status set_integer(const char *name, const char *value, uint64_t most, uint64_t *field,
                             kj_error **error)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(value, &end, 10);
    if (*value < '0' || *value > '9' || *end || errno || number > most)
        return kj_fail(error, KJ_INVALID, "%s must be a whole number up to %" PRIu64 ", not '%s'", name, most,
                       value);
    *field = number;
    return KJ_OK;
}

static kj_status set_step(const char *value, double *step, kj_error **error)
{
    char *end;
    double number = kj_parse_number(value, &end);
    if (end == value || *end || number < 0 || (number != 0 && !isnormal(number)))
        return kj_fail(error, KJ_INVALID, "step must be a positive number, not '%s'", value);
    *step = number;
    return KJ_OK;
}

kj_status kj_call_set_option(kj_call *call, const char *name, const char *value, kj_error **error)
{
    static const char *const methods[] = {"adjoint", "parameter-shift", "finite-diff", "spsa", NULL};
    static const char *const stencils[] = {"central", "forward", "backward", NULL};
    kj_request *request = &call->request;
    if (strcmp(name, "method") == 0)
        return kj_choose(name, value, strlen(value), methods, &request->method, error);
    if (strcmp(name, "stencil") == 0)
        return kj_choose(name, value, strlen(value), stencils, &request->stencil, error);
    if (strcmp(name, "shots") == 0)
        return set_integer(name, value, UINT64_MAX, &request->shots, error);
    if (strcmp(name, "order") == 0)
        return set_integer(name, value, KJ_MAX_ORDER, &request->order, error);
    if (strcmp(name, "directions") == 0)
        return set_integer(name, value, MAX_DIRECTIONS, &request->directions, error);
    if (strcmp(name, "step") == 0)
        return set_step(value, &request->step, error);
    return kj_fail(error, KJ_INVALID, "a derivative has no option called '%s'", name);
}

kj_status kj_check_request(const kj_request *request, kj_error **error)
{
    if (request->method == KJ_ADJOINT && request->shots)
        return kj_fail(error, KJ_INVALID, "the adjoint method is exact; with shots, use parameter-shift");
    if (request->method < KJ_FINITE_DIFFERENCES && (request->step != 0 || request->order || request->stencil))
        return kj_fail(error, KJ_INVALID, "step, order and stencil are only for finite-diff and spsa");
    if (request->method != KJ_SPSA && request->directions)
        return kj_fail(error, KJ_INVALID, "directions is only for spsa");
    if (request->stencil == KJ_CENTRAL && request->order % 2)
        return kj_fail(error, KJ_INVALID, "a central difference has an even order, not %" PRIu64,
                       request->order);
    return KJ_OK;
}
