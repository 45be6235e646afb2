/* Recipes, cached by structural hash and query. A circuit with a known structure and new numbers is therefore
 * neither analysed nor compiled again. Results are never cached.
 *
 * Building a recipe asks nothing of the machine or of other ranks: what it needs of them is in the key. So
 * ranks agree on a recipe even if only some of them find it here. */
#include "runtime/recipe/build.h"
#include "runtime/recipe/builder.h"
#include "runtime/system/locks.h"

static kj_lru cache = {.max_entries = 256, .max_bytes = 1 << 25, .lock = kj_lock, .unlock = kj_unlock};

void kj_recipe_book_open(kj_recipe_book *book, const kj_context *context, kj_digest structure)
{
    const kj_options *options = &context->options;
    const kj_digest parts[] = {structure,
                               kj_hash(&options->settings, sizeof options->settings),
                               {(uintptr_t)context->backend, (uintptr_t)options->engine},
                               {context->fit, 0}};
    book->digest = kj_hash(parts, sizeof parts);
    book->recent = (kj_lru){.max_entries = 32, .max_bytes = SIZE_MAX, .lock = kj_lock, .unlock = kj_unlock};
}

void kj_recipe_book_close(kj_recipe_book *book)
{
    for (size_t i = 0; i < 2 * KJ_LENGTH(book->plain); i++)
        kj_shared_release(book->plain[i / 2][i % 2]);
    kj_lru_release(&book->recent);
}

static kj_digest hash_list(const uint32_t *items, uint32_t count)
{
    return items ? kj_hash(items, count * sizeof *items) : (kj_digest){0};
}

kj_status kj_recipe_find(kj_recipe_book *book, const kj_context *context, const kj_query *query,
                         kj_compiled_recipe **recipe, kj_error **error)
{
    /* A circuit that is run whole has one recipe for the probabilities of any qubits. */
    const uint32_t *qubits = query->qubits;
    if (query->readout == KJ_READ_PROBABILITIES && !kj_may_split(context, context->circuit->qubits, false) &&
        context->options.engine != &kj_clifford_engine)
        qubits = NULL;
    bool plain = !qubits && !query->wrt && query->method == KJ_ADJOINT && !query->subject &&
                 !query->sampled && !query->resumes && !query->of_parities &&
                 query->log_shots == KJ_USUAL_LOG_SHOTS && !(context->is_noisy && kj_has_shots(query));
    _Atomic(kj_shared *) *slot = &book->plain[query->readout][query->given];
    kj_shared *found = plain ? *slot : NULL, *none = NULL;
    if (found) {
        found->references++;
        *recipe = (kj_compiled_recipe *)found;
        return KJ_OK;
    }

    uint64_t kind = query->readout | query->method << 8 | (unsigned)query->given << 16 |
                    (unsigned)query->sampled << 17 | (unsigned)query->resumes << 18 | query->subject << 19 |
                    (unsigned)query->of_parities << 24 | (unsigned)query->noiseless << 25;
    const kj_digest parts[] = {book->digest,
                               {kind, (uint64_t)query->log_shots << 32 | query->observables},
                               hash_list(qubits, query->qubit_count),
                               hash_list(query->wrt, query->columns)};
    kj_digest key = kj_hash(parts, sizeof parts);
    *recipe = (kj_compiled_recipe *)kj_lru_find(&book->recent, key);
    if (*recipe)
        return KJ_OK;

    /* A recipe that there is no memory to cache still answers this call. */
    *recipe = (kj_compiled_recipe *)kj_lru_find(&cache, key);
    if (*recipe) {
        kj_count(KJ_PROGRAMS_REUSED, 1);
    } else {
        KJ_TRY(kj_recipe_build(context, query, recipe, error));
        kj_lru_add(&cache, key, &(*recipe)->shared);
    }
    if (!plain)
        kj_lru_add(&book->recent, key, &(*recipe)->shared);
    else if (atomic_compare_exchange_strong(slot, &none, &(*recipe)->shared))
        (*recipe)->shared.references++;
    return KJ_OK;
}
