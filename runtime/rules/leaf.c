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

void kj_evaluate_leaf(const kj_ir *ir, const kj_run *run, double *numbers, double *nodes)
{
    for (size_t i = 0; i < ir->numbers.count; i++) {
        double tag = ir->numbers.items[i];
        numbers[i] = tag > 0 ? run->numbers[(size_t)tag - 1] : -run->numbers[(size_t)-tag - 1];
    }
    double *elements = nodes + ir->nodes.count;
    kj_batch_gather(&run->batch, 0, elements);
    kj_nodes_evaluate(ir->nodes.items, ir->nodes.count, numbers, elements, nodes);
}

static kj_status run_leaf(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    (void)scratch;
    kj_leaf *leaf = kj_leaf_of(run->recipe, node);
    const void *code;
    KJ_TRY(kj_run_poll(run, error));
    KJ_TRY(leaf->engine->check(run->context, &leaf->estimate, &leaf->query, error));
    KJ_TRY(kj_leaf_code(run->context, leaf, &code, error));
    return leaf->engine->run(code, run, error);
}

const kj_rule kj_leaf_rule = {"run", NULL, run_leaf};
