/* The repair of SPIR-V labels, on modules that are too small to be valid. */
#include "backends/llvm/gpu/labels.h"

#include "tests/harness.h"

enum { MAGIC = 0x07230203, VERSION = 0x10000, BOUND = 20 };
/* The first word of an instruction has its length, and then its opcode. */
enum {
    LABEL = 2 << 16 | 248,
    BRANCH = 2 << 16 | 249,
    BRANCH_CONDITIONAL = 4 << 16 | 250,
    PHI = 7 << 16 | 245,
    MULTIPLY = 5 << 16 | 133,
};

START_TEST(a_label_gives_up_an_id_that_a_value_has)
{
    // clang-format off
    const uint32_t module[] = {
        MAGIC, VERSION, 0, BOUND, 0,
        LABEL, 7,
        MULTIPLY, 1, 8, 7, 7,
        BRANCH, 8,
        LABEL, 8,
        PHI, 1, 9, 8, 7, 7, 8,
        BRANCH_CONDITIONAL, 7, 8, 7,
    };
    const uint32_t repaired[] = {
        MAGIC, VERSION, 0, BOUND + 2, 0,
        LABEL, BOUND,
        MULTIPLY, 1, 8, 7, 7,
        BRANCH, BOUND + 1,
        LABEL, BOUND + 1,
        PHI, 1, 9, 8, BOUND, 7, BOUND + 1,
        BRANCH_CONDITIONAL, 7, BOUND + 1, BOUND,
    };
    // clang-format on
    kj_text code = {0};
    ck_assert(kj_renumber_labels((const char *)module, sizeof module, &code));
    ck_assert_uint_eq(code.bytes.count, sizeof repaired);
    ck_assert_mem_eq(code.bytes.items, repaired, sizeof repaired);
    kj_text_release(&code);
}

START_TEST(two_labels_with_one_id_cannot_be_told_apart)
{
    const uint32_t module[] = {MAGIC, VERSION, 0, BOUND, 0, LABEL, 7, BRANCH, 7, LABEL, 7};
    kj_text code = {0};
    ck_assert(!kj_renumber_labels((const char *)module, sizeof module, &code));
    ck_assert_uint_eq(code.bytes.count, 0);
    kj_text_release(&code);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_label_gives_up_an_id_that_a_value_has);
    tcase_add_test(tests, two_labels_with_one_id_cannot_be_told_apart);
}
