/* Recipes, cached by structural hash and query. A circuit with a known structure and new numbers is therefore
 * neither analysed nor compiled again. Results are never cached.
 *
 * Building a recipe asks nothing of the machine or of other ranks: what it needs of them is in the key. So
 * ranks agree on a recipe even if only some of them find it here. */
#include "passes/reduce/split.h"
#include "runtime/recipe/build.h"
#include "runtime/system/locks.h"

static kj_lru cache = {.max_entries = 256, .max_bytes = 1 << 25, .lock = kj_lock, .unlock = kj_unlock};

kj_recipe_book kj_recipe_book_open(const kj_context *context, kj_digest structure)
{
    const kj_options *options = &context->options;
    const kj_digest parts[] = {structure,
                               kj_hash(&options->settings, sizeof options->settings),
                               {(uintptr_t)context->backend, (uint64_t)options->engine << 32 | context->fit}};
    return (kj_recipe_book){kj_hash(parts, sizeof parts),
                            {.max_entries = 32, .max_bytes = SIZE_MAX, .lock = kj_lock, .unlock = kj_unlock}};
}

static kj_digest hash_list(const uint32_t *items, uint32_t count)
{
    return items ? kj_hash(items, count * sizeof *items) : (kj_digest){0};
}

static kj_digest make_key(const kj_recipe_book *book, const kj_context *context, const kj_query *query)
{
    /* A circuit that is run whole has one recipe for the probabilities of any qubits. */
    bool any_qubits = query->readout == KJ_READ_PROBABILITIES &&
                      !kj_is_worth_splitting(&context->options.settings, context->circuit->qubits, false);
    uint64_t kind =
        query->readout | query->method << 8 | (unsigned)query->given << 16 | (unsigned)query->sampled << 17;
    const kj_digest parts[] = {book->digest,
                               {kind, query->observables},
                               hash_list(any_qubits ? NULL : query->qubits, query->qubit_count),
                               hash_list(query->wrt, query->columns)};
    return kj_hash(parts, sizeof parts);
}

kj_status kj_recipe_find(kj_recipe_book *book, const kj_context *context, const kj_query *query,
                         kj_compiled_recipe **recipe, kj_error **error)
{
    kj_digest key = make_key(book, context, query);
    *recipe = (kj_compiled_recipe *)kj_lru_find(&book->recent, key);
    if (*recipe)
        return KJ_OK;
    *recipe = (kj_compiled_recipe *)kj_lru_find(&cache, key);
    bool is_new = !*recipe;
    if (is_new)
        KJ_TRY(kj_recipe_build(context, query, recipe, error));
    else
        kj_count(KJ_PROGRAMS_REUSED, 1);
    kj_shared *shared = &(*recipe)->shared;
    if ((!is_new || kj_lru_add(&cache, key, shared)) && kj_lru_add(&book->recent, key, shared))
        return KJ_OK;
    kj_shared_release(shared);
    *recipe = NULL;
    return kj_out_of_memory(error);
}
