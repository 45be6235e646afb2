/* The rule `run`, which hands a leaf to its engine. */
#include "runtime/recipe/engine.h"

kj_status kj_leaf_code(const kj_context *context, kj_leaf *leaf, const void **code, kj_error **error)
{
    void *present = leaf->code, *made;
    if (!present) {
        uint64_t started = kj_now();
        kj_status status = leaf->engine->compile(context, &leaf->ir, &leaf->query, &made, error);
        context->usage->compile += kj_now() - started;
        KJ_TRY(status);
        if (atomic_compare_exchange_strong(&leaf->code, &present, made))
            present = made;
        else
            leaf->engine->release(made);
    }
    *code = present;
    return KJ_OK;
}

static kj_status run_leaf(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    (void)scratch;
    kj_leaf *leaf = kj_leaf_of(run->recipe, node);
    const void *code;
    KJ_TRY(kj_run_poll(run, error));
    KJ_TRY(leaf->engine->check(run->context, &leaf->ir, &leaf->query, error));
    KJ_TRY(kj_leaf_code(run->context, leaf, &code, error));
    return leaf->engine->run(code, run, error);
}

const kj_rule kj_leaf_rule = {"run", NULL, run_leaf};
