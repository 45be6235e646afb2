/* Buffers of every size answer to the allocation hook, so the tests that fail each allocation reach them. */
#include <stdlib.h>

#include "runtime/system/buffers.h"
#include "support/memory.h"
#include "tests/harness.h"

static bool fails_next;

static void *fail_once(void *memory, size_t bytes)
{
    bool fails = fails_next;
    fails_next = false;
    return fails ? NULL : realloc(memory, bytes);
}

/* The second round would reuse the buffer of the first. */
START_TEST(one_refusal_of_the_hook_refuses_a_buffer)
{
    size_t bytes = (size_t)1 << _i;
    kj_reallocate = fail_once;
    for (int round = 0; round < 2; round++) {
        fails_next = true;
        ck_assert_ptr_null(kj_buffer_acquire(bytes));
        char *buffer = kj_buffer_acquire(bytes);
        ck_assert_ptr_nonnull(buffer);
        buffer[0] = buffer[bytes - 1] = 1;
        kj_buffer_release(buffer);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, one_refusal_of_the_hook_refuses_a_buffer, 15, 23);
}
