/* Making recipes, and keeping them. */
#ifndef KJ_RUNTIME_RECIPE_BUILD_H
#define KJ_RUNTIME_RECIPE_BUILD_H

#include "runtime/recipe/engine.h"

/* The recipe for a query about the context's circuit. The caller releases it with kj_shared_release. */
kj_status kj_recipe_build(const kj_context *context, const kj_query *query, kj_compiled_recipe **recipe,
                          kj_error **error);

/* The recipes of one program. It keeps those that it has used lately, whatever the process's cache drops. */
typedef struct kj_recipe_book {
    kj_digest digest; /* of all but the query that a recipe depends on */
    kj_lru recent;
} kj_recipe_book;

/* `structure` is the structural hash of the circuit and its strings. */
kj_recipe_book kj_recipe_book_open(const kj_context *context, kj_digest structure);
/* As kj_recipe_build, but from the book or the process's cache if it can. Any number of threads may. */
kj_status kj_recipe_find(kj_recipe_book *book, const kj_context *context, const kj_query *query,
                         kj_compiled_recipe **recipe, kj_error **error);

/* Fills a zeroed IR with the circuit as the passes of KJ_PHASE_PREPARE leave it, up to `last`. */
kj_status kj_prepare_circuit(const kj_context *context, bool given, kj_switch last, kj_ir *ir,
                             kj_error **error);
#define KJ_NEEDS_STATIC "a derivative or a variance cannot be taken through"

/* Checks the shape of the tree, its data, and the IR of its leaves. */
kj_status kj_recipe_verify(const kj_compiled_recipe *recipe, kj_error **error);
/* Appends the tree, a node to a line. */
void kj_recipe_print(const kj_compiled_recipe *recipe, kj_text *text);

#endif
