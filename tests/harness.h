/* What the C tests share. A test program defines add_tests, and the harness supplies main. */
#ifndef KJ_TESTS_HARNESS_H
#define KJ_TESTS_HARNESS_H

#include <check.h>
#include <string.h>

#include "ketjit.h"

void add_tests(TCase *tests);

/* Pass &error to the calls given to these macros. */
extern kj_error *error;

#define ASSERT_OK(call) \
    do { \
        kj_status status_ = (call); \
        if (status_ != KJ_OK) \
            ck_abort_msg("%s: %s", #call, error ? kj_error_message(error) : "no error was stored"); \
    } while (0)

/* The call must fail with `status`, and a message that holds `words`. */
#define ASSERT_FAILS(call, status, words) \
    do { \
        ck_assert_int_eq(call, status); \
        ck_assert_ptr_nonnull(error); \
        ck_assert_msg(strstr(kj_error_message(error), words), "expected '%s' in: %s", words, \
                      kj_error_message(error)); \
        kj_error_free(error); \
        error = NULL; \
    } while (0)

/* Seeded random numbers, the same on every platform. */
void seed_random(uint64_t seed);
uint32_t random_below(uint32_t bound);
double random_between(double low, double high);

#endif
