/* Drawing histories, and turning one into the elements of the ops. */
#include <math.h>
#include <string.h>

#include "ir/channels.h"
#include "ir/structure.h"
#include "runtime/engines/trajectories/engine.h"
#include "support/bits.h"
#include "support/linear.h"

enum { MAX_SIZE = 1 << KJ_MAX_MAP_TARGETS };
/* The options of a RELAX. Its first operator damps without a jump, and the next is that and a Z. */
enum { DEPHASE, JUMP_DOWN, JUMP_UP };

/* That of a certain event. What it leaves to chance is 2e-22. */
static const double MOST_HAZARD = 50;

static const kj_op *channel_at(const kj_ensemble *e, const kj_cue *cue)
{
    return &e->code->unravelling.source.ops.items[cue->argument];
}

static double rate_of(const kj_ensemble *e, const kj_op *op, uint32_t index)
{
    return e->nodes[kj_arguments(&e->code->unravelling.source, op)[index]];
}

static double largest_squared_singular_value(const double complex *matrix, size_t size)
{
    double complex square[MAX_SIZE * MAX_SIZE] = {0}, vectors[MAX_SIZE * MAX_SIZE] = {0};
    double trace = 0, largest = 0;
    for (size_t i = 0; i < size * size; i++)
        trace += creal(conj(matrix[i]) * matrix[i]);
    for (size_t i = 0; trace > 0 && i < size * size; i++) {
        for (size_t k = 0; k < size; k++)
            square[i] += conj(matrix[k * size + i / size]) * matrix[k * size + i % size] / trace;
        vectors[i] = i % (size + 1) == 0;
    }
    kj_diagonalise(square, vectors, size);
    for (size_t i = 0; i < size; i++)
        largest = fmax(largest, creal(square[i * (size + 1)]));
    return largest * trace;
}

static double inverse_root(double value)
{
    return value > 0 ? 1 / sqrt(value) : 0;
}

/* Gives each option its weight, as its `reach`, and returns that of the first operator. */
static double weigh_options(const kj_ensemble *e, const kj_op *op, kj_chances *chances, kj_option *options)
{
    const kj_ir *source = &e->code->unravelling.source;
    if (op->kind == KJ_OP_RELAX) {
        double down = fmin(fmax(rate_of(e, op, 0), 0), 1), up = fmin(fmax(rate_of(e, op, 1), 0), 1);
        double staying = 1 - fmin(down, up), most = sqrt((1 - down) * (1 - up));
        double dephasing = most > 0 ? fmin(fmax((1 - rate_of(e, op, 2) / most) / 2, 0), 1) : 0;
        chances->scales[0] = sqrt(1 - up) * inverse_root(staying);
        chances->scales[1] = sqrt(1 - down) * inverse_root(staying);
        options[DEPHASE].reach = staying * dephasing;
        options[JUMP_DOWN].reach = down;
        options[JUMP_UP].reach = up;
        return staying * (1 - dephasing);
    }
    double first = 1;
    for (uint32_t i = 0; op->kind == KJ_OP_KRAUS && i < op->variant; i++) {
        size_t size = kj_bit(op->operand_count);
        double weight = largest_squared_singular_value(
            (const double complex *)(e->numbers + *kj_arguments(source, op)) + i * size * size, size);
        *(i ? &options[i - 1].reach : &first) = weight;
        *(i ? &options[i - 1].scale : chances->scales) = inverse_root(weight);
    }
    for (uint32_t i = 0; op->kind != KJ_OP_KRAUS && i < chances->option_count; i++) {
        double share, rate = rate_of(e, op, kj_fault_rate(source, op, i, &share));
        first -= options[i].reach = fmax(rate, 0) * share;
    }
    return fmax(first, 0);
}

static bool add_channel(kj_ensemble *e, uint32_t cue)
{
    const kj_unravelling *u = &e->code->unravelling;
    const kj_op *op = channel_at(e, &u->script.items[cue]);
    kj_chances chances = e->channels.items[e->channels.count - 1];
    chances.cue = cue;
    chances.first_option = (uint32_t)e->options.count;
    chances.option_count = op->kind == KJ_OP_RELAX   ? JUMP_UP + 1
                           : op->kind == KJ_OP_KRAUS ? op->variant - 1U
                                                     : kj_fault_count(&u->source, op);
    if (!KJ_RESERVE(e->options, chances.option_count + 1))
        return false;
    kj_option *options = e->options.items + e->options.count;
    e->options.count += chances.option_count;
    double first = weigh_options(e, op, &chances, options), others = 0;
    for (uint32_t i = 0; i < chances.option_count; i++)
        options[i].reach = others += options[i].reach;
    for (uint32_t i = 0; others > 0 && i < chances.option_count; i++)
        options[i].reach /= others;
    chances.hazard += fmin(-log1p(-others / (first + others)), MOST_HAZARD);
    chances.log_excess += kj_is_pauli_noise(op) ? 0 : fmax(log(first + others), 0);
    return KJ_PUSH(e->channels, chances);
}

kj_status kj_ensemble_start(kj_ensemble *e, const kj_trajectories_code *code, const kj_run *run,
                            kj_error **error)
{
    const kj_unravelling *u = &code->unravelling;
    const kj_ir *source = &u->source;
    *e = (kj_ensemble){.code = code,
                       .numbers = kj_allocate(source->numbers.count + source->nodes.count + source->elements,
                                              sizeof *e->numbers)};
    if (!e->numbers || !KJ_PUSH(e->channels, (kj_chances){0}))
        return kj_out_of_memory(error);
    e->nodes = e->numbers + source->numbers.count;
    kj_evaluate_leaf(source, run, e->numbers, e->nodes);
    for (uint32_t i = 0; i < u->script.count; i++) {
        const kj_cue *cue = &u->script.items[i];
        for (uint32_t k = 0; cue->kind == KJ_CUE_CHANNEL && k < kj_angle_count(channel_at(e, cue)); k++)
            if (!isfinite(rate_of(e, channel_at(e, cue), k)))
                return kj_explain(KJ_INVALID, error);
        if (cue->kind == KJ_CUE_CHANNEL && !add_channel(e, i))
            return kj_out_of_memory(error);
    }
    return KJ_OK;
}

void kj_ensemble_release(kj_ensemble *e)
{
    kj_free(e->numbers);
    kj_free(e->channels.items);
    kj_free(e->options.items);
}

uint32_t kj_channel_before(const kj_ensemble *e, uint32_t cue)
{
    uint32_t channel = (uint32_t)e->channels.count - 1;
    while (channel && e->channels.items[channel].cue >= cue)
        channel--;
    return channel;
}

static uint32_t draw_option(const kj_ensemble *e, const kj_chances *chances, kj_stream *stream)
{
    const kj_option *options = e->options.items + chances->first_option;
    double uniform = kj_stream_take(stream);
    uint32_t option = 0;
    while (option + 1 < chances->option_count && options[option].reach <= uniform)
        option++;
    return option;
}

/* The gap to the next channel that takes an option is exponential in the hazard. So the time follows the
 * faults, and not the channels. */
bool kj_propose(const kj_ensemble *e, uint32_t first, uint32_t last, kj_stream *stream, kj_words *history)
{
    const kj_chances *channels = e->channels.items;
    while (first < last) {
        double hazard = channels[first].hazard - log(1 - kj_stream_take(stream));
        if (hazard >= channels[last].hazard)
            break;
        for (uint32_t high = last; first + 1 < high;) {
            uint32_t middle = first + (high - first) / 2;
            *(channels[middle].hazard > hazard ? &high : &first) = middle;
        }
        first++;
        if (!KJ_PUSH(*history, first) || !KJ_PUSH(*history, draw_option(e, &channels[first], stream)))
            return false;
    }
    return true;
}

static void apply_fault(const kj_ir *source, const kj_op *op, uint32_t fault, kj_pauli_frame *frame)
{
    for (uint32_t i = 0; i < op->operand_count; i++) {
        unsigned letter = kj_fault_letter(source, op, fault, i);
        frame->x ^= letter & KJ_LETTER_X ? kj_bit(kj_qubit_of(kj_operands(source, op)[i])) : 0;
        frame->z ^= letter & KJ_LETTER_Z ? kj_bit(kj_qubit_of(kj_operands(source, op)[i])) : 0;
    }
}

/* `option` is NULL for the first operator. */
static void follow_channel(const kj_ensemble *e, const kj_chances *chances, const uint32_t *option,
                           kj_pauli_frame *frame, double *entries)
{
    const kj_unravelling *u = &e->code->unravelling;
    const kj_cue *cue = &u->script.items[chances->cue];
    const kj_op *op = channel_at(e, cue);
    if (op->kind == KJ_OP_RELAX) {
        bool jumps = option && *option != DEPHASE, flipped = frame->x & cue->x;
        for (size_t value = 0; value < 2; value++) {
            entries[2 * (value ^ flipped)] = jumps ? value == (*option == JUMP_DOWN) : chances->scales[value];
            entries[2 * value + 1] = 0;
        }
        frame->x ^= jumps ? cue->x : 0;
        frame->z ^= option && !jumps ? cue->x : 0;
    } else if (op->kind == KJ_OP_KRAUS) {
        size_t length = 2 * kj_bit(2 * (uint64_t)op->operand_count);
        const double *matrix =
            e->numbers + *kj_arguments(&u->source, op) + (option ? (*option + 1) * length : 0);
        double scale = option ? e->options.items[chances->first_option + *option].scale : *chances->scales;
        for (size_t i = 0; i < length; i++)
            entries[i] = scale * matrix[i];
    } else if (option) {
        apply_fault(&u->source, op, *option, frame);
    }
}

/* X^x Z^z, as a matrix or else as a diagonal. */
static void flush(const kj_cue *cue, kj_pauli_frame *frame, double *entries)
{
    size_t flips = (frame->x & cue->x) != 0, size = cue->x ? 2 : 1;
    memset(entries, 0, 4 * size * sizeof *entries);
    entries[2 * size * flips] = 1;
    entries[cue->x ? 2 * (2 * (1 - flips) + 1) : 2] = frame->z & cue->z ? -1 : 1;
    *frame = (kj_pauli_frame){frame->x & ~cue->x, frame->z & ~cue->z};
}

void kj_follow_script(const kj_ensemble *e, uint32_t first, uint32_t end, const uint32_t *history,
                      size_t length, kj_pauli_frame *frame, double *elements)
{
    const kj_cue *script = e->code->unravelling.script.items;
    uint32_t channel = first ? kj_channel_before(e, first) : 0;
    for (const kj_cue *cue = script + first; cue < script + end; cue++) {
        kj_pauli_frame f = *frame;
        bool anticommutes = kj_parity((f.x & cue->z) ^ (f.z & cue->x));
        double *own = elements + (cue->element - script[first].element);
        switch (cue->kind) {
        case KJ_CUE_CX:
            *frame = (kj_pauli_frame){f.x ^ (f.x & cue->x ? cue->z : 0), f.z ^ (f.z & cue->z ? cue->x : 0)};
            break;
        case KJ_CUE_CZ: frame->z ^= (f.x & cue->x ? cue->z : 0) ^ (f.x & cue->z ? cue->x : 0); break;
        case KJ_CUE_TURN: *frame = anticommutes ? (kj_pauli_frame){f.x ^ cue->x, f.z ^ cue->z} : f; break;
        case KJ_CUE_ANGLE: *own = anticommutes ? -e->nodes[cue->argument] : e->nodes[cue->argument]; break;
        case KJ_CUE_FLUSH: flush(cue, frame, own); break;
        default: {
            channel++;
            bool strikes = length && *history == channel;
            follow_channel(e, &e->channels.items[channel], strikes ? history + 1 : NULL, frame, own);
            if (strikes)
                history += 2, length -= 2;
        }
        }
    }
}

uint64_t kj_disturb(const kj_ensemble *e, uint64_t outcome, kj_stream *stream)
{
    const kj_unravelling *u = &e->code->unravelling;
    for (size_t i = kj_channel_before(e, u->body_cues) + 1; i < e->channels.count; i++) {
        const kj_chances *chances = &e->channels.items[i];
        const kj_cue *cue = &u->script.items[chances->cue];
        const kj_op *op = channel_at(e, cue);
        kj_pauli_frame frame = {0};
        double uniform = kj_stream_take(stream), hazard = chances->hazard - chances[-1].hazard;
        if (op->kind == KJ_OP_RELAX)
            frame.x = uniform < rate_of(e, op, outcome & cue->x ? 0 : 1) ? cue->x : 0;
        else if (uniform < hazard && uniform < -expm1(-hazard))
            apply_fault(&u->source, op, draw_option(e, chances, stream), &frame);
        outcome ^= frame.x;
    }
    return outcome;
}

bool kj_write_cues(const kj_unravelling *u, uint32_t first, uint32_t end, kj_ir *ir)
{
    const kj_cue *script = u->script.items;
    if (!kj_ir_extract(&u->ir, script[first].op, script[end].op - script[first].op, false, NULL, ir))
        return false;
    kj_ir_trim_elements(ir);
    return true;
}
