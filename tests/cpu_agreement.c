/* The cpu backend against the reference, under every setting that changes how it works.
 * KETJIT_TEST_SEED moves all the seeds, for a longer search than CI makes. KETJIT_TEST_KERNEL_ROUNDS runs,
 * in place of the rest, that many rounds of trials of compiled kernels, as `./dev test kernels` does. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/agreement.h"

static const char *const switches[] = {"relabel", "paulis", "cancel", "fuse", "grow",
                                       "stages",  "sweeps", "tables", "rows"};
enum { SWITCHES = sizeof switches / sizeof switches[0], WIDTHS = 3, TRIALS_IN_A_ROUND = 25 };

static trial random_trial(uint64_t seed, uint32_t least_qubits, uint32_t most_qubits)
{
    const char *offset = getenv("KETJIT_TEST_SEED");
    seed += offset ? 1000000 * strtoull(offset, NULL, 10) : 0;
    seed_random(~seed);
    trial t = {
        .seed = seed, .qubits = least_qubits + random_below(most_qubits - least_qubits + 1), .rows = 1};
    t.gates = random_below(random_below(4) ? 120 : 12);
    t.rows = t.qubits < 9 && !random_below(3) ? 2 + random_below(20) : 1;
    t.single = random_below(2);
    t.given = !random_below(4);
    t.gradients = t.qubits < 14 && !random_below(3);
    return t;
}

/* Most trials have tiles so small that they take several stages. No circuit is split, so all reach the
 * backend whole. */
static void run_trial(trial t, int width, const char *specialize, const char *disabled)
{
    char options[160];
    snprintf(options, sizeof options,
             "specialize=%s vector-bits=%d tile-qubits=%u threads=%u disable=known,idle,pieces,cones,%s",
             specialize, 128 << width, random_below(3) ? 4 + random_below(7) : 0, 1 + random_below(3),
             disabled);
    t.options = options;
    check_agreement(t);
}

START_TEST(the_interpreter_agrees_at_each_width)
{
    for (uint64_t i = 0; i < 300; i++)
        run_trial(random_trial(1000 * (uint64_t)_i + i, 1, 11), _i, "never", "");
}
END_TEST

START_TEST(kernels_agree_at_each_width)
{
    for (uint64_t i = 0; i < 14; i++) {
        trial t = random_trial(10000 + 1000 * (uint64_t)_i + i, 1, 13);
        t.gates /= 2;
        run_trial(t, _i, "now", "");
    }
}
END_TEST

/* Leaving a pass out gives the emitter shapes that it would not otherwise meet. */
START_TEST(a_round_of_kernels_agrees)
{
    for (uint64_t i = 0; i < TRIALS_IN_A_ROUND; i++) {
        trial t = random_trial(100000 + TRIALS_IN_A_ROUND * (uint64_t)_i + i, 1, i ? 12 : 16);
        const char *disabled = random_below(4) ? "" : switches[random_below(SWITCHES)];
        run_trial(t, (int)random_below(WIDTHS), "now", disabled);
    }
    double compiled;
    ASSERT_OK(kj_statistic("kernels_compiled", &compiled, &error));
    ck_assert_double_gt(compiled, 0);
}
END_TEST

START_TEST(each_pass_can_be_left_out)
{
    for (uint64_t i = 0; i < 24; i++)
        run_trial(random_trial(20000 + 1000 * (uint64_t)_i + i, i ? 1 : 13, i ? 11 : 14), (int)(i % WIDTHS),
                  "never", switches[_i]);
}
END_TEST

START_TEST(large_states_agree)
{
    for (int width = 0; width < (_i < 17 ? WIDTHS : 1); width++)
        run_trial(random_trial(40000 + 10 * (uint64_t)_i + (uint64_t)width, (uint32_t)_i, (uint32_t)_i),
                  (width + _i) % WIDTHS, width == 0 && _i % 2 == 0 ? "now" : "never", "");
}
END_TEST

START_TEST(deep_circuits_agree)
{
    trial t = random_trial(50000 + (uint64_t)_i, 3, 8);
    t.gates = 3000;
    t.gradients = false;
    t.rows = t.rows > 1 ? 8 : 1;
    run_trial(t, _i % WIDTHS, "never", "");
}
END_TEST

void add_tests(TCase *tests)
{
    const char *rounds = getenv("KETJIT_TEST_KERNEL_ROUNDS");
    if (rounds) {
        tcase_add_loop_test(tests, a_round_of_kernels_agrees, 0, (int)strtol(rounds, NULL, 10));
        return;
    }
    tcase_add_loop_test(tests, the_interpreter_agrees_at_each_width, 0, WIDTHS);
    tcase_add_loop_test(tests, kernels_agree_at_each_width, 0, WIDTHS);
    tcase_add_loop_test(tests, each_pass_can_be_left_out, 0, SWITCHES);
    tcase_add_loop_test(tests, large_states_agree, 12, 19);
    tcase_add_loop_test(tests, deep_circuits_agree, 0, 12);
}
