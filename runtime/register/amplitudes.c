#include "runtime/register/amplitudes.h"

#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

/* A smaller buffer is not worth giving back. */
enum { KEPT_BYTES = 1 << 20 };

/* From the top down, so that it works in place. The qubits below the first new one move as runs. */
static void spread(const kj_amplitudes *from, const kj_amplitudes *to, uint64_t added, uint64_t ones)
{
    size_t size = kj_amplitudes_size(from) >> from->qubits, end = kj_amplitudes_size(to);
    size_t run = size << kj_lowest(added);
    uint64_t moving = kj_low_bits(to->qubits) & ~added & ~kj_low_bits(kj_lowest(added)), index = 0;
    for (size_t source = kj_amplitudes_size(from); source; source -= run) {
        index = (index - 1) & moving;
        size_t target = (index | ones) * size;
        memset(to->bytes + target + run, 0, end - target - run);
        memmove(to->bytes + target, from->bytes + source - run, run);
        end = target;
    }
    memset(to->bytes, 0, end);
}

kj_status kj_amplitudes_insert(kj_amplitudes *state, uint64_t added, uint64_t ones, bool fills,
                               kj_error **error)
{
    kj_amplitudes grown = *state;
    grown.qubits += kj_count_bits(added);
    if (kj_amplitudes_size(&grown) > state->capacity) {
        grown.capacity = kj_amplitudes_size(&grown);
        KJ_TRY(kj_check_states(grown.qubits, (uint32_t)(grown.capacity >> grown.qubits), 1, error));
        grown.bytes = kj_buffer_acquire(grown.capacity);
        if (!grown.bytes)
            return kj_out_of_memory(error);
    }
    if (added && fills)
        spread(state, &grown, added, ones);
    if (grown.bytes != state->bytes)
        kj_buffer_release(state->bytes);
    *state = grown;
    return KJ_OK;
}

void kj_amplitudes_remove(kj_amplitudes *state, uint32_t position, bool value, double scale)
{
    char *from = state->bytes;
    state->qubits--;
    if (state->capacity > KEPT_BYTES && state->capacity > 4 * kj_amplitudes_size(state)) {
        char *smaller = kj_buffer_acquire(kj_amplitudes_size(state));
        state->bytes = smaller ? smaller : from;
        state->capacity = smaller ? kj_amplitudes_size(state) : state->capacity;
    }
    uint64_t count = kj_bit(state->qubits), high = ~kj_low_bits(position),
             chosen = (uint64_t)value << position;
    if (state->single)
        for (uint64_t i = 0; i < count; i++)
            ((float complex *)state->bytes)[i] =
                (float)scale * ((float complex *)from)[i + (i & high) + chosen];
    else
        for (uint64_t i = 0; i < count; i++)
            ((double complex *)state->bytes)[i] = scale * ((double complex *)from)[i + (i & high) + chosen];
    if (from != state->bytes)
        kj_buffer_release(from);
}

void kj_amplitudes_scale(const kj_amplitudes *state, double complex factor, void *to)
{
    if (factor == 1)
        memmove(to, state->bytes, kj_amplitudes_size(state));
    else if (state->single)
        for (uint64_t i = 0; i < kj_bit(state->qubits); i++)
            ((float complex *)to)[i] = (float complex)(factor * ((float complex *)state->bytes)[i]);
    else
        for (uint64_t i = 0; i < kj_bit(state->qubits); i++)
            ((double complex *)to)[i] = factor * ((double complex *)state->bytes)[i];
}
