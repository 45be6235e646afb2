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
    /* For queries with no list and no method, by whether a state is given. Finding these takes no lock. */
    _Atomic(kj_shared *) plain[KJ_PUBLIC_READOUTS][2];
    kj_lru recent; /* for the rest */
} kj_recipe_book;

/* Fills a zeroed book. `structure` is the structural hash of the circuit and its strings. */
void kj_recipe_book_open(kj_recipe_book *book, const kj_context *context, kj_digest structure);
/* Accepts a zeroed one. */
void kj_recipe_book_close(kj_recipe_book *book);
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
