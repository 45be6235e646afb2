/* The verifier of recipes must find faults that are planted in them. */
#include <stdlib.h>
#include <string.h>

#include "runtime/api/program.h"
#include "runtime/rules/branch/tree.h"
#include "runtime/rules/families.h"
#include "tests/agreement.h"

static const char WIDE[] = "qubit[30] q; input float t; ry(t) q; cx q[0], q[1];";
static const char DYNAMIC[] = "qubit[2] q; bit c; h q[0]; c = measure q[0]; if (c) x q[1];";

static kj_compiled_recipe *build(const char *text, kj_readout readout)
{
    kj_circuit *circuit;
    kj_observable *observable;
    kj_compiled_recipe *recipe;
    ASSERT_OK(kj_circuit_parse(text, strlen(text), NULL, &circuit, &error));
    ASSERT_OK(kj_observable_create(&observable, &error));
    ASSERT_OK(kj_observable_add_term(observable, 1, "ZZ", (uint32_t[]){0, 1}, 2, &error));
    kj_program *program = compile_with(circuit, &observable, 1, "engine=statevector");
    kj_query query = kj_make_query(program, NULL, readout);
    ASSERT_OK(kj_recipe_build(&program->context, &query, &recipe, &error));
    ASSERT_OK(kj_recipe_verify(recipe, &error));
    kj_program_free(program);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
    return recipe;
}

static kj_recipe_node *find(const kj_recipe *recipe, kj_rule_kind rule)
{
    size_t i = 0;
    while (i + 1 < recipe->nodes.count && recipe->nodes.items[i].rule != rule)
        i++;
    ck_assert_int_eq(recipe->nodes.items[i].rule, rule);
    return &recipe->nodes.items[i];
}

static void check_found(kj_compiled_recipe *recipe, uint32_t *word, uint32_t wrong)
{
    uint32_t right = *word;
    *word = wrong;
    ck_assert_int_ne(kj_recipe_verify(recipe, NULL), KJ_OK);
    *word = right;
    ASSERT_OK(kj_recipe_verify(recipe, &error));
}

START_TEST(faults_in_a_derivative_are_found)
{
    kj_compiled_recipe *whole = build(WIDE, KJ_READ_JACOBIAN);
    const kj_recipe *recipe = &whole->recipe;
    const kj_product *product = kj_data_of(recipe, find(recipe, KJ_RULE_PRODUCT));
    const kj_family *family = kj_items_of(recipe, product->families);
    kj_recipe_node *chain = find(recipe, KJ_RULE_CHAIN_RULE);
    check_found(whole, (uint32_t *)kj_items_of(recipe, family->angles), (uint32_t)product->nodes.count);
    check_found(whole, (uint32_t *)kj_items_of(recipe, family->sites), 1000);
    check_found(whole, (uint32_t *)kj_items_of(recipe, chain->children), (uint32_t)recipe->nodes.count - 1);
    check_found(whole, &chain->columns, 2);
    check_found(whole, whole->leaves.items[0]->ir.words.items, kj_make_operand(30, KJ_ROLE_Y));
    kj_shared_release(&whole->shared);
}
END_TEST

START_TEST(faults_in_a_branch_are_found)
{
    kj_compiled_recipe *whole = build(DYNAMIC, KJ_READ_SAMPLES);
    const kj_branching *program = kj_data_of(&whole->recipe, find(&whole->recipe, KJ_RULE_BRANCH));
    kj_instruction *instructions = (kj_instruction *)kj_items_of(&whole->recipe, program->instructions);
    for (size_t i = 0; i < program->instructions.count; i++)
        if (instructions[i].opcode != KJ_COMPUTE)
            check_found(whole, &instructions[i].a, 1000);
    kj_shared_release(&whole->shared);
}
END_TEST

void add_tests(TCase *tests)
{
    /* This program holds its own copy of the runtime, so the plugins are not beside it. */
    setenv("KETJIT_BACKEND_PATH", ".libs", 1);
    tcase_add_test(tests, faults_in_a_derivative_are_found);
    tcase_add_test(tests, faults_in_a_branch_are_found);
}
