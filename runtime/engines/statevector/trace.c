/* What outputs.c and rescale.c do round a routine, as a tape. */
#include "runtime/engines/statevector/engine.h"

/* In single precision the cotangent is divided by this, and the gradient multiplied back. */
static kj_traced find_norm(kj_tape *tape, const kj_traced *cotangent, uint32_t count)
{
    kj_tape_sum squares = {.constant = 0x1p-1000};
    for (uint32_t i = 0; i < count; i++)
        kj_tape_add(tape, &squares, cotangent[i], cotangent[i]);
    return kj_tape_apply(tape, KJ_TAPE_ROOT, kj_tape_total(tape, squares));
}

bool kj_trace_outputs(const void *compiled, const kj_run *run, const kj_traced *elements,
                      const kj_traced *cotangent, kj_traced *results)
{
    const kj_linkage *linkage = &((const kj_statevector_code *)compiled)->linkage;
    kj_trace *trace = run->trace;
    kj_tape *tape = &trace->tape;
    uint32_t weights = cotangent ? linkage->strings : 0;
    trace->elements = kj_allocate((size_t)linkage->elements + weights + linkage->outputs, sizeof(kj_traced));
    if (!trace->elements)
        return false;
    trace->outputs = trace->elements + linkage->elements + weights;
    for (uint32_t i = 0; i < linkage->elements; i++)
        trace->elements[i] = elements[i];
    bool rescales = cotangent && run->context->options.settings.single;
    kj_traced norm = rescales ? find_norm(tape, cotangent, weights) : kj_known(1);
    kj_traced inverse = kj_tape_apply(tape, KJ_TAPE_RECIPROCAL, norm);
    for (uint32_t i = 0; i < weights; i++)
        trace->elements[linkage->elements + i] = kj_tape_times(tape, cotangent[i], inverse);

    for (uint32_t i = 0; i < linkage->outputs; i++)
        trace->outputs[i] = kj_tape_declare(tape);
    kj_result wanted = cotangent ? KJ_GRADIENTS : KJ_VALUES;
    size_t first = kj_result_offset(linkage->readout, wanted, linkage->strings, linkage->sites);
    for (uint32_t i = 0; i < (cotangent ? linkage->sites : linkage->strings); i++)
        results[i] = kj_tape_times(tape, trace->outputs[first + i], norm);
    return true;
}
