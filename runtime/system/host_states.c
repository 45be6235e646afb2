#include "runtime/system/host_states.h"

#include <string.h>

#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/memory.h"

static kj_status allocate(uint32_t qubits, bool single, uint64_t rows, void **states, kj_error **error)
{
    *states = kj_buffer_acquire(rows * kj_state_bytes(qubits, single));
    return *states ? KJ_OK : kj_out_of_memory(error);
}

static kj_status upload(const kj_team *team, kj_held to, const void *amplitudes, kj_error **error)
{
    (void)team, (void)error;
    void *place = kj_host_state(to).amplitudes;
    if (amplitudes) {
        if (amplitudes != place)
            memcpy(place, amplitudes, kj_state_bytes(to.qubits, to.single));
        return KJ_OK;
    }
    memset(place, 0, kj_state_bytes(to.qubits, to.single));
    if (to.single)
        *(float *)place = 1;
    else
        *(double *)place = 1;
    return KJ_OK;
}

static kj_status fetch(const kj_team *team, kj_held from, void *amplitudes, kj_error **error)
{
    return upload(team, (kj_held){amplitudes, 0, from.qubits, from.single, 0}, kj_host_state(from).amplitudes,
                  error);
}

static kj_status copy(const kj_team *team, kj_held to, kj_held from, kj_error **error)
{
    return upload(team, to, kj_host_state(from).amplitudes, error);
}

static kj_status pick(const kj_team *team, kj_held state, const uint64_t *indices, uint64_t count,
                      double *parts, kj_error **error)
{
    (void)team, (void)error;
    for (uint64_t i = 0; i < 2 * count; i++)
        parts[i] = kj_state_part(kj_host_state(state), indices[i / 2], i % 2);
    return KJ_OK;
}

static kj_status marginal(const kj_team *team, kj_held state, const uint32_t *qubits, uint32_t count,
                          double *probabilities, kj_error **error)
{
    return kj_explain(kj_state_marginal(team, kj_host_state(state), qubits, count, probabilities), error);
}

static kj_status draw(const kj_team *team, kj_draws *draws, uint64_t first_shot, uint64_t count,
                      uint64_t *indices, kj_error **error)
{
    if (!draws->sampler) {
        draws->sampler = kj_allocate(1, sizeof(kj_sampler));
        if (!draws->sampler)
            return kj_out_of_memory(error);
        KJ_TRY(kj_explain(kj_sampler_start(draws->sampler, team, kj_host_state(draws->state)), error));
    }
    return kj_explain(kj_sampler_draw(draws->sampler, draws->stream, first_shot, count, indices), error);
}

static void end_draws(kj_draws *draws)
{
    if (draws->sampler)
        kj_sampler_release(draws->sampler);
    kj_free(draws->sampler);
}

static kj_status weigh(const kj_team *team, kj_held state, kj_split split, bool overlap,
                       kj_half_weights *weights, kj_error **error)
{
    bool finished = kj_halves_weigh(team, kj_host_state(state), split, overlap, weights);
    return finished ? KJ_OK : kj_explain(KJ_CANCELLED, error);
}

static kj_status collapse(const kj_team *team, kj_held state, kj_split split, bool from, bool to,
                          double scale, kj_error **error)
{
    bool finished = kj_halves_collapse(team, kj_host_state(state), split, from, to, scale);
    return finished ? KJ_OK : kj_explain(KJ_CANCELLED, error);
}

const kj_store kj_host_store = {
    kj_check_states, allocate, kj_buffer_release, upload, fetch,    copy,          pick,
    marginal,        draw,     end_draws,         weigh,  collapse, .locate = NULL};
