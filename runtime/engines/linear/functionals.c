/* Reads the outputs of finished vectors. Only the entries that a functional sums leave the store. */
#include <string.h>

#include "runtime/engines/linear/linear.h"
#include "runtime/system/buffers.h"
#include "support/bits.h"

/* The entries in one call of the store, over all its rows. */
enum { GATHERED = 1 << 10, REMOTELY_GATHERED = 1 << 20 };

/* Entries that are fetched together. */
typedef struct gathering {
    const kj_team *team;
    const kj_store *store;
    kj_held vectors;
    const kj_functional *functionals;
    size_t functional_count;
    uint64_t count, *indices, *owners;
    double *parts; /* [row][entry][re, im] */
} gathering;

static kj_status add_gathered(gathering *g, double *results, kj_error **error)
{
    KJ_TRY(g->store->amplitudes(g->team, g->vectors, g->indices, g->count, g->parts, error));
    const double *parts = g->parts;
    for (uint64_t row = 0; row <= g->vectors.more_rows; row++, results += g->functional_count) {
        for (size_t i = 0; i < g->count; i++, parts += 2) {
            const kj_functional *f = &g->functionals[g->owners[i]];
            bool negated = kj_parity(g->indices[i] & f->signs) != (f->turns == 1 || f->turns == 2);
            results[g->owners[i]] += negated ? -parts[f->turns % 2] : parts[f->turns % 2];
        }
    }
    g->count = 0;
    return KJ_OK;
}

static kj_status add_entries(gathering *g, uint64_t most, double *results, kj_error **error)
{
    for (size_t i = 0; i < g->functional_count; i++) {
        const kj_functional *f = &g->functionals[i];
        for (uint64_t subset = 0; !f->vanishes;) {
            g->owners[g->count] = i;
            g->indices[g->count++] = f->base | subset;
            if (g->count == most)
                KJ_TRY(add_gathered(g, results, error));
            subset = kj_next_subset(subset, f->free);
            if (!subset)
                break;
        }
    }
    return g->count ? add_gathered(g, results, error) : KJ_OK;
}

kj_status kj_read_functionals(const kj_team *team, const kj_store *store, kj_held vectors,
                              const kj_functional *functionals, size_t count, double *results,
                              kj_error **error)
{
    uint64_t rows = 1 + vectors.more_rows, together = store->batch_bytes ? rows : 1;
    uint64_t most = 1, limit = store->batch_bytes ? KJ_MAX(REMOTELY_GATHERED / rows, 1) : GATHERED;
    for (size_t i = 0; i < count; i++)
        most = KJ_MIN(most + kj_bit(kj_count_bits(functionals[i].free)), limit);
    uint64_t *memory = kj_buffer_acquire(most * (2 * sizeof *memory + 2 * together * sizeof(double)));
    if (!memory)
        return kj_out_of_memory(error);
    gathering g = {
        team, store, vectors, functionals, count, 0, memory, memory + most, (double *)(memory + 2 * most)};
    g.vectors.more_rows = together - 1;
    memset(results, 0, rows * count * sizeof *results);
    kj_status status = KJ_OK;
    for (uint64_t row = 0; status == KJ_OK && row < rows; row += together, g.vectors.row += together)
        status = add_entries(&g, most, results + row * count, error);
    /* What rounding leaves of a probability of 0 must not pass for an outcome. */
    for (size_t i = 0; i < rows * count; i++)
        if (functionals[i % count].is_probability && results[i] < (vectors.single ? 1e-7 : 1e-15))
            results[i] = 0;
    kj_buffer_release(memory);
    return status;
}
