/* The sizes that suit a processor. None depends on the number of threads, so no result does. */
#include <unistd.h>

#include "backends/cpu/cpu.h"
#include "support/bits.h"

enum { USUAL_CACHE_BYTES = 1 << 19, ONE_THREAD_BYTES = 1 << 16, CACHED_BYTES = 1 << 23, RUN_BYTES = 256 };

/* Half of the second-level cache, which leaves room for the tables and for the state as it streams by. */
static uint32_t tile_byte_bits(void)
{
    static atomic_uint known;
    if (!known) {
        long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
        known =
            kj_highest(bytes >= ONE_THREAD_BYTES ? KJ_MIN((uint64_t)bytes, 1 << 21) : USUAL_CACHE_BYTES) - 1;
    }
    return known;
}

static uint32_t lane_bits(const kj_settings *settings, uint32_t vector_bits)
{
    return kj_lowest((settings->vector_bits ? settings->vector_bits : vector_bits) /
                     (settings->single ? 32 : 64));
}

bool kj_cpu_schedule(const kj_fragment *fragment, uint32_t vector_bits, bool rows_in_lanes, kj_plan *plan)
{
    const kj_settings *settings = &fragment->settings;
    kj_target target = {.layout = {settings->single, lane_bits(settings, vector_bits), rows_in_lanes}};
    target.absent = fragment->absent;
    target.defers = target.narrows = true;
    target.mesh_bits = 12;
    uint32_t lanes = target.layout.lane_bits, amplitude_bits = kj_lowest(kj_amplitude_bytes(settings));
    /* Eight registers are sixteen vectors, and x86 has room for more than those only with AVX-512. */
    target.register_bits = kj_vector_bytes(target.layout) == KJ_MAX_VECTOR_BYTES ? 3 : 2;
    target.cached_qubits = kj_lowest(CACHED_BYTES) - amplitude_bits;

    /* A state that is worth sharing between threads has at least four tiles. Rows share themselves. */
    uint32_t most = tile_byte_bits() - amplitude_bits, least = kj_lowest(ONE_THREAD_BYTES) - amplitude_bits;
    uint32_t qubits = fragment->ir.qubits, split = 2;
    target.tile_qubits = rows_in_lanes ? most : KJ_MIN(most, KJ_MAX(qubits, least + split) - split);
    if (settings->tile_qubits)
        target.tile_qubits = KJ_MAX(settings->tile_qubits, lanes + 1);
    target.low_qubits = KJ_MAX(lanes, KJ_MIN(kj_lowest(RUN_BYTES) - amplitude_bits, target.tile_qubits / 2));
    return kj_schedule(&fragment->ir, settings, fragment->flags, &target, plan);
}

bool kj_prefers_rows(const kj_fragment *fragment, uint32_t vector_bits, uint64_t rows)
{
    const kj_settings *settings = &fragment->settings;
    uint32_t lanes = lane_bits(settings, vector_bits);
    return rows > 1 && 4 * rows >= 3U << lanes && kj_is_enabled(settings, KJ_SWITCH_ROWS) &&
           fragment->ir.qubits + lanes + kj_lowest(kj_amplitude_bytes(settings)) < tile_byte_bits();
}
