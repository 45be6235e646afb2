/* Building a linear circuit. A failure is noted, and is looked for at the end. */
#include "passes/noise/linear.h"

#include "ir/angles.h"
#include "ir/channels.h"
#include "passes/optimize/lower.h"
#include "support/bits.h"

void kj_linear_start(kj_linear *l, const kj_ir *circuit, const kj_query *query)
{
    uint32_t count = kj_readouts[query->readout].needs_unitary ? query->columns : 0;
    uint32_t *ops = count ? kj_duplicate(query->wrt, count * sizeof *ops) : NULL;
    l->reversible = count;
    l->values = (uint32_t)circuit->numbers.count;
    l->failed = (count && !ops) || !kj_ir_clone(circuit, &l->source) ||
                !kj_lower_with_sites(&l->source, ops, count) || !KJ_RESERVE(l->ir.numbers, l->values + 1);
    for (uint32_t i = 0; !l->failed && i < l->values; i++)
        l->ir.numbers.items[l->ir.numbers.count++] = i + 1;
    for (uint32_t i = 0; !l->failed && i < count; i++)
        l->failed = !KJ_PUSH(l->sites, (kj_linear_site){KJ_NO_INDEX, ops[i], 0});
    kj_free(ops);
}

void kj_linear_release(kj_linear *l)
{
    kj_ir_release(&l->source);
    kj_ir_release(&l->ir);
    void *const owned[] = {l->angles.items, l->conjugates.items, l->steps.items, l->factors.items,
                           l->terms.items,  l->outputs.items,    l->sites.items, l->shifts.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}

uint32_t kj_linear_value(kj_linear *l, kj_angle angle)
{
    l->failed |= !KJ_PUSH(l->angles, (kj_linear_source){l->values, angle});
    return l->values++;
}

kj_angle kj_linear_angle(kj_linear *l, kj_angle angle)
{
    int fixed = kj_angle_class(&l->source, angle);
    return fixed == KJ_GENERIC ? kj_angle_element(&l->ir, kj_linear_value(l, angle))
                               : kj_angle_eighths(&l->ir, fixed);
}

void kj_linear_append(kj_linear *l, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                      size_t count, uint32_t argument)
{
    l->failed = l->failed || argument == KJ_NO_ANGLE ||
                !kj_ir_append(&l->ir, kind, variant, operands, (uint32_t)count, &argument);
}

void kj_linear_xor(kj_linear *l, uint32_t control, uint32_t target)
{
    const kj_operand operands[] = {kj_make_operand(control, KJ_ROLE_IF_ONE),
                                   kj_make_operand(target, KJ_ROLE_X)};
    kj_linear_append(l, KJ_OP_FLIP, 0, operands, 2, 0);
}

void kj_linear_place_site(kj_linear *l, uint32_t site, const kj_op *op, uint32_t value, double scale)
{
    size_t first = l->shifts.count;
    l->sites.items[site] = (kj_linear_site){(uint32_t)l->ir.ops.count - 1, value, scale};
    l->failed |= !kj_add_shift_rule(&l->shifts, &l->source, op, site);
    /* The site of a rotation is minus half its angle. */
    for (size_t i = first; op->kind == KJ_OP_ROTATION && i < l->shifts.count; i++)
        l->shifts.items[i].coefficient *= -2;
}

uint32_t kj_linear_add_step(kj_linear *l, const kj_operand *operands, size_t count)
{
    kj_linear_step step = {.op = (uint32_t)l->ir.ops.count, .entries = l->values};
    for (size_t i = 0; i < count; i++) {
        step.targets += kj_role_of(operands[i]) == KJ_ROLE_TARGET;
        step.selects += kj_role_of(operands[i]) == KJ_ROLE_SELECT;
    }
    uint32_t values = kj_step_values(&step) * (l->reversible ? 3 : 1);
    l->failed |= values > INT32_MAX - l->values;
    l->values += l->failed ? 0 : values;
    kj_linear_append(l, KJ_OP_MAP, KJ_REAL, operands, count, (uint32_t)l->steps.count);
    l->failed |= !KJ_PUSH(l->steps, step);
    return (uint32_t)l->steps.count - 1;
}

void kj_linear_add_factor(kj_linear *l, uint32_t step)
{
    if (l->failed)
        return;
    l->steps.items[step].factor = (uint32_t)l->factors.count;
    l->failed = !KJ_PUSH(l->factors, (kj_linear_factor){step, (uint32_t)l->terms.count, 0});
}

void kj_linear_add_term(kj_linear *l, kj_linear_term term)
{
    l->failed = l->failed || !KJ_PUSH(l->terms, term);
    if (!l->failed)
        l->factors.items[l->factors.count - 1].term_count++;
}

uint32_t kj_linear_add_rates(kj_linear *l, const kj_op *channel, uint32_t site)
{
    uint32_t first = l->values, count = kj_angle_count(channel);
    for (uint32_t i = 0; i < count; i++)
        kj_linear_value(l, kj_arguments(&l->source, channel)[i]);
    if (site == KJ_NO_INDEX || l->failed)
        return first;
    kj_linear_step *step = &l->steps.items[l->steps.count - 1];
    step->first_site = site;
    step->site_count = count;
    for (uint32_t i = 0; i < count; i++)
        kj_linear_place_site(l, site + i, channel, first + i, 1);
    return first;
}

void kj_linear_add_faults(kj_linear *l, const kj_op *channel, const kj_linear_fault *faults, uint32_t rates)
{
    double share, missing = 0;
    for (uint32_t i = 0, count = kj_fault_count(&l->source, channel); i < count; i++) {
        uint32_t rate = kj_fault_rate(&l->source, channel, i, &share);
        if (faults[i].flips | faults[i].signs || faults[i].negated) {
            kj_linear_add_term(l, (kj_linear_term){(uint32_t)faults[i].flips, (uint32_t)faults[i].signs, 0, 0,
                                                   rates + rate, faults[i].negated ? -share : share});
            missing += share;
        }
        if (missing != 0 && (i + 1 == count || kj_fault_rate(&l->source, channel, i + 1, &share) != rate)) {
            kj_linear_add_term(l, (kj_linear_term){.rate = rates + rate, .weight = -missing});
            missing = 0;
        }
    }
}

static uint64_t *mask_of(kj_linear_fault *fault, bool flips)
{
    return flips ? &fault->flips : &fault->signs;
}

/* Gaussian elimination, by cx gates. Returns the pivots, within which all the masks of this kind then lie. */
static uint64_t eliminate(kj_linear *l, kj_linear_fault *faults, uint32_t count, const uint32_t *bits,
                          bool flips)
{
    uint64_t pivots = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t rest = *mask_of(&faults[i], flips) & ~pivots;
        if (!rest)
            continue;
        uint32_t pivot = kj_highest(rest);
        pivots |= kj_bit(pivot);
        rest ^= kj_bit(pivot);
        KJ_EACH_BIT (other, rest)
            kj_linear_xor(l, bits[flips ? pivot : other], bits[flips ? other : pivot]);
        for (uint32_t j = i; j < count; j++)
            *mask_of(&faults[j], flips) ^= *mask_of(&faults[j], flips) >> pivot & 1 ? rest : 0;
    }
    return pivots;
}

bool kj_linear_add_channel(kj_linear *l, const kj_op *channel, kj_linear_fault *faults, const uint32_t *bits,
                           const kj_words *controls, uint32_t site)
{
    uint32_t count = kj_fault_count(&l->source, channel);
    size_t first = l->ir.ops.count;
    uint64_t targets = eliminate(l, faults, count, bits, true),
             selects = eliminate(l, faults, count, bits, false);
    size_t end = l->ir.ops.count;
    if (kj_count_bits(targets | selects) > KJ_MAX_MATRIX_QUBITS)
        return false;
    /* A backward run needs one selector more. */
    bool is_dense =
        kj_count_bits(targets) > KJ_MAX_MAP_TARGETS || kj_count_bits(selects) >= KJ_MAX_MAP_SELECTS;
    kj_words operands = {0};
    KJ_EACH_BIT (bit, targets)
        l->failed |= !KJ_PUSH(operands, kj_make_operand(bits[bit], KJ_ROLE_TARGET));
    KJ_EACH_BIT (bit, selects)
        l->failed |=
            !KJ_PUSH(operands, kj_make_operand(bits[bit], is_dense ? KJ_ROLE_TARGET : KJ_ROLE_SELECT));
    l->failed |= !KJ_APPEND(operands, controls->items, controls->count);
    bool acts = targets | selects;
    for (uint32_t i = 0; i < count; i++) {
        faults[i].flips = kj_extract_bits(faults[i].flips, targets);
        faults[i].signs = kj_extract_bits(faults[i].signs, selects) << kj_count_bits(targets);
        acts |= faults[i].negated;
    }
    if (acts) {
        kj_linear_add_factor(l, kj_linear_add_step(l, operands.items, operands.count));
        kj_linear_add_faults(l, channel, faults, kj_linear_add_rates(l, channel, site));
    }
    kj_free(operands.items);
    while (!l->failed && end-- > first) {
        const kj_operand *pair = kj_operands(&l->ir, &l->ir.ops.items[end]);
        kj_linear_xor(l, kj_qubit_of(pair[0]), kj_qubit_of(pair[1]));
    }
    return true;
}
