#include "passes/clifford/detectors.h"

#include "ir/classical.h"
#include "ir/dynamic.h"
#include "support/bits.h"

static bool compute(kj_ir *ir, kj_computation function, uint32_t variable, uint32_t a, uint32_t b)
{
    return kj_ir_append(ir, KJ_OP_COMPUTE, function, NULL, 0, (uint32_t[]){variable, a, b});
}

bool kj_write_parities(kj_ir *ir)
{
    uint32_t detectors = kj_list_count(&ir->detectors), count = detectors + kj_list_count(&ir->observables);
    uint32_t scratch = ir->variables, first = scratch + 1, gap = kj_first_observable(ir) - detectors;
    bool ok = kj_remove_stops(ir);
    ir->qubits = KJ_MAX(ir->qubits, 1);
    ir->variables = first + count;
    ir->bits = KJ_MAX(KJ_MAX(ir->bits, count + gap), 1);
    /* Without a measurement, the sample would be the qubits. */
    if (ok && !kj_samples_bits(ir))
        ok = kj_ir_append(ir, KJ_OP_OBSERVE, 0, &(kj_operand){kj_make_operand(0, KJ_ROLE_TARGET)}, 1,
                          &scratch);
    for (uint32_t i = 0; ok && i < count; i++) {
        size_t length;
        const uint32_t *bits = i < detectors ? kj_list_at(&ir->detectors, i, &length)
                                             : kj_list_at(&ir->observables, i - detectors, &length);
        for (size_t k = 0; ok && k < length; k++)
            ok = compute(ir, KJ_COMPUTE_LOAD, k ? scratch : first + i, bits[k], 1) &&
                 (!k || compute(ir, KJ_COMPUTE_XOR, first + i, first + i, scratch));
    }
    ok = ok && compute(ir, KJ_COMPUTE_CONSTANT, scratch, 0, 0);
    for (uint32_t bit = detectors; ok && bit < ir->bits; bit += 64)
        ok = compute(ir, KJ_COMPUTE_STORE, scratch, bit, KJ_MIN(64, ir->bits - bit));
    for (uint32_t i = 0; ok && i < count; i++)
        ok = compute(ir, KJ_COMPUTE_STORE, first + i, i < detectors ? i : i + gap, 1);
    return ok;
}

void kj_drop_noise(kj_ir *ir)
{
    size_t kept = 0;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (!kj_is_noise(&ir->ops.items[i]))
            ir->ops.items[kept++] = ir->ops.items[i];
    ir->ops.count = kept;
}
