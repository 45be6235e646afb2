/* Observables as people and other programs write them. */
#include "frontend/pauli/pauli_text.h"
#include "tests/harness.h"

static kj_status parse(const char *text, double scale, kj_observable *observable)
{
    return kj_observable_parse(&(kj_source){"h.txt", text, strlen(text)}, scale, observable, &error);
}

static void assert_terms(const kj_observable *observable, const char *expected)
{
    kj_text text = {0};
    for (size_t i = 0; i < observable->terms.count; i++) {
        kj_term term = observable->terms.items[i];
        kj_text_format(&text, "%s%g", i ? "; " : "", term.coefficient);
        for (uint32_t j = 0; j < term.factor_count; j++) {
            kj_operand factor = observable->factors.items[term.first_factor + j];
            kj_text_format(&text, " %c%u", "?XYZ"[kj_role_of(factor)], kj_qubit_of(factor));
        }
    }
    ck_assert_str_eq(kj_text_data(&text), expected);
    kj_text_release(&text);
}

static const struct {
    const char *text, *terms;
} sums[] = {
    {"Z0", "1 Z0"},
    {"+0.5 X0 X1 - 1.2e-3*Z2 + 3", "0.5 X0 X1; -0.0012 Z2; 3"},
    {"(-0.09+0j) [] +\n(0.5-0j) [X0 Y1] +\n-0.25 [Z3] +\n(1+1e-17j) [Z1] +\n0j [Z2]\n",
     "-0.09; 0.5 X0 Y1; -0.25 Z3; 1 Z1; 0 Z2"},
    {"0.5 * (X(0) @ Y(1)) + -2.0 * Z(2) + 0.1 * I() + I(3)", "0.5 X0 Y1; -2 Z2; 0.1; 1"},
    {"# energy\n.5 x0y1\n\n2 Z_1 # field\n-1 I\n", "0.5 X0 Y1; 2 Z1; -1"},
    {"−2X0 – Z1 ⊗ Z2", "-2 X0; -1 Z1 Z2"},
    {"X0 *\nX1\n+ 1E2 I0 Z10", "1 X0 X1; 100 Z10"},
    {"0", "0"},
};

START_TEST(sums_are_read)
{
    kj_observable observable = {0};
    ASSERT_OK(parse(sums[_i].text, 1, &observable));
    assert_terms(&observable, sums[_i].terms);
    kj_observable_release(&observable);
}
END_TEST

static const struct {
    const char *text, *words;
} faults[] = {
    {" \n", "the observable is empty"},
    {"Z0 +", "1:5: expected a term such as Z0 or 0.5 X0 X1, but the text ends"},
    {"Z0 +\n2 X1 Y1", "h.txt:2:1: 'term' names qubit 1 twice"},
    {"XZI", "which end of such a string is qubit 0"},
    {"0.5 IIZ", "1:5: programs differ"},
    {"Z", "'Z' needs the number of its qubit"},
    {"Z 0", "straight after the letter"},
    {"Z[0]", "as in 'Z0'"},
    {"Z0 H1", "1:4: expected '+', '-' or a Pauli factor such as X0, but found 'H1'\n  Z0 H1\n     ^"},
    {"inf Z0", "but found 'inf'"},
    {"nan Z0", "but found 'nan'"},
    {"1e999 Z0", "too large"},
    {"0,5 Z0", "decimal point"},
    {"(0.5+0.1j) [X0]", "imaginary part 0.1"},
    {"2i X0", "must be real"},
    {"Z0 * 2", "a coefficient goes first"},
    {"Z0 2 Z1", "terms are joined by"},
    {"Z0\nZ1", "2:1: this line could be a new term"},
    {"2\nZ1", "2:1: this line could be a new term"},
    {"2 * (Z0 + Z1)", "')' after one Pauli string"},
    {"1 [X0", "expected ']'"},
    {"Z4294967296", "must be below"},
};

START_TEST(a_fault_is_explained_and_changes_nothing)
{
    kj_observable observable = {0};
    ASSERT_OK(parse("Y7 - 1", -2, &observable));
    ASSERT_FAILS(parse(faults[_i].text, 1, &observable), KJ_INVALID, faults[_i].words);
    assert_terms(&observable, "-2 Y7; 2");
    kj_observable_release(&observable);
}
END_TEST

START_TEST(long_sums_are_read_whole)
{
    enum { TERMS = 300000 };
    kj_text text = {0};
    kj_observable observable = {0};
    for (unsigned i = 0; i < TERMS; i++)
        kj_text_format(&text, "+ (%u+0j) [X%u Z%u] ", i, i % 50, 50 + i % 7);
    ASSERT_OK(parse(text.bytes.items, 1, &observable));
    ck_assert_uint_eq(observable.factors.count, 2 * TERMS);
    ck_assert_double_eq(observable.terms.items[TERMS - 1].coefficient, TERMS - 1);
    kj_text_release(&text);
    kj_observable_release(&observable);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sums_are_read, 0, KJ_LENGTH(sums));
    tcase_add_loop_test(tests, a_fault_is_explained_and_changes_nothing, 0, KJ_LENGTH(faults));
    tcase_add_test(tests, long_sums_are_read_whole);
}
