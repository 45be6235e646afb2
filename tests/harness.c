#include "tests/harness.h"

#include <stdlib.h>

enum { TIMEOUT_SECONDS = 600 };

kj_error *error;
static uint64_t random_state;

void seed_random(uint64_t seed)
{
    random_state = seed * 0x9E3779B97F4A7C15U;
}

static uint32_t next_random(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

uint32_t random_below(uint32_t bound)
{
    return (uint32_t)((uint64_t)next_random() * bound >> 32);
}

double random_between(double low, double high)
{
    return low + (high - low) * next_random() / 0x1p32;
}

int main(int argc, char **argv)
{
    (void)argc;
    Suite *suite = suite_create(argv[0]);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
