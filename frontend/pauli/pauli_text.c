#include "frontend/pauli/pauli_text.h"

#include <math.h>
#include <string.h>

#include "support/bits.h"
#include "support/scanner.h"

/* Fermion-to-qubit maps leave imaginary parts of about 1e-17 on real coefficients. */
static const double IMAGINARY_TOLERANCE = 1e-12;

typedef struct pauli_parser {
    kj_scanner in;
    kj_error **error;
    KJ_ARRAY(kj_operand) factors;
} pauli_parser;

#define FAIL(p, offset, ...) kj_fail_at((p)->error, KJ_INVALID, (p)->in.source, offset, __VA_ARGS__)
#define EXPECTED(p, what) kj_scan_expected(&(p)->in, what, (p)->error)

static bool accept(pauli_parser *p, const char *text)
{
    kj_scan_spaces(&p->in);
    return kj_scan_text(&p->in, text);
}

/* sign = '+' | '-'. Text pasted from a paper has a true minus or a dash. */
static bool accept_sign(pauli_parser *p, double *sign)
{
    if (accept(p, "-") || accept(p, "−") || accept(p, "–")) {
        *sign = -*sign;
        return true;
    }
    return accept(p, "+");
}

/* Signs, and a term after its sign, may stand on later lines. */
static bool accept_signs(pauli_parser *p, double *sign)
{
    bool found = false;
    for (; accept_sign(p, sign); found = true)
        kj_scan_lines(&p->in);
    return found;
}

static bool accept_product(pauli_parser *p)
{
    bool found = accept(p, "*") || accept(p, "@") || accept(p, "⊗") || accept(p, "·") || accept(p, "×");
    if (found)
        kj_scan_lines(&p->in);
    return found;
}

/* The Pauli letter `ahead` of the cursor, in upper case, or 0. */
static char pauli_at(const kj_scanner *in, size_t ahead)
{
    const char *found = strchr("IXYZ", kj_scan_peek(in, ahead) & ~0x20);
    return (char)(found ? *found : 0);
}

static bool sees_number(const kj_scanner *in, size_t ahead)
{
    return kj_scan_sees_digit(in, ahead + (kj_scan_peek(in, ahead) == '.'));
}

/* Whether a number, or a number in parentheses, is at the cursor. */
static bool sees_coefficient(pauli_parser *p)
{
    pauli_parser ahead = *p;
    double sign = 1;
    if (accept(&ahead, "("))
        accept_sign(&ahead, &sign);
    kj_scan_spaces(&ahead.in);
    return sees_number(&ahead.in, 0);
}

/* part = number 'j'? */
static kj_status parse_part(pauli_parser *p, double sign, double parts[2])
{
    double value;
    kj_scan_spaces(&p->in);
    if (!kj_scan_number(&p->in, &value))
        return EXPECTED(p, "a number");
    if (kj_scan_peek(&p->in, 0) == ',' && kj_scan_sees_digit(&p->in, 1))
        return FAIL(p, p->in.at, "write a coefficient with a decimal point, and no comma");
    /* An 'i' is not taken, as "2i" could as well be twice the identity. */
    if (kj_scan_peek(&p->in, 0) == 'i' && !kj_scan_sees_digit(&p->in, 1))
        return FAIL(p, p->in.at, "an observable's coefficients must be real");
    parts[kj_scan_text(&p->in, "j")] += sign * value;
    return KJ_OK;
}

/* coefficient = part | '(' sign? part (sign part)? ')' */
static kj_status parse_coefficient(pauli_parser *p, double *coefficient)
{
    size_t start = p->in.at;
    double parts[2] = {0}, sign = 1;
    bool enclosed = accept(p, "(");
    accept_sign(p, &sign);
    KJ_TRY(parse_part(p, sign, parts));
    sign = 1;
    if (enclosed && accept_sign(p, &sign))
        KJ_TRY(parse_part(p, sign, parts));
    if (enclosed && !accept(p, ")"))
        return EXPECTED(p, "')'");
    if (!isfinite(parts[0]) || !isfinite(parts[1]))
        return FAIL(p, start, "this coefficient is too large");
    if (fabs(parts[1]) > IMAGINARY_TOLERANCE * KJ_MAX(1, fabs(parts[0])))
        return FAIL(p, start, "an observable's coefficients must be real, but this has the imaginary part %g",
                    parts[1]);
    *coefficient *= parts[0];
    return KJ_OK;
}

static kj_status explain_missing_qubit(pauli_parser *p, char letter, size_t start)
{
    unsigned char next = kj_scan_peek(&p->in, 0);
    size_t length = 0;
    while (pauli_at(&p->in, length))
        length++;
    unsigned after = kj_scan_peek(&p->in, length) | 0x20U;
    if (after >= 'a' && after <= 'z') {
        p->in.at = start;
        return EXPECTED(p, "a Pauli factor such as X0, Y1 or Z2");
    }
    if (length)
        return FAIL(p, start,
                    "programs differ on which end of such a string is qubit 0; give each letter its qubit, "
                    "as in 'X0 Z2'");
    if (next == ' ' && kj_scan_sees_digit(&p->in, 1))
        return FAIL(p, start, "write the qubit straight after the letter, as in '%c0'", letter);
    return FAIL(p, start, "'%c' needs the number of its qubit, as in '%c0'", letter, letter);
}

/* factor = letter ('_'? integer | '(' integer ')') | 'I' | 'I()' */
static kj_status parse_factor(pauli_parser *p)
{
    size_t start = p->in.at;
    char letter = pauli_at(&p->in, 0);
    p->in.at++;
    bool enclosed = kj_scan_text(&p->in, "(");
    if (!enclosed && kj_scan_sees_digit(&p->in, 1))
        kj_scan_text(&p->in, "_");
    uint64_t qubit;
    bool numbered = kj_scan_integer(&p->in, &qubit);
    if (!numbered && (letter != 'I' || (unsigned)(kj_scan_peek(&p->in, 0) | 0x20) - 'a' < 26))
        return explain_missing_qubit(p, letter, start);
    if (enclosed && !accept(p, ")"))
        return EXPECTED(p, "')'");
    if (qubit >= KJ_MAX_QUBITS)
        return FAIL(p, start, "a qubit's number must be below %d", KJ_MAX_QUBITS);
    if (letter != 'I' &&
        !KJ_PUSH(p->factors, kj_make_operand((uint32_t)qubit, (kj_role)(KJ_ROLE_X + letter - 'X'))))
        return kj_out_of_memory(p->error);
    return KJ_OK;
}

/* factors = factor ('*'? factor)* */
static kj_status parse_factors(pauli_parser *p)
{
    for (bool needed = true;; needed = accept_product(p)) {
        kj_scan_spaces(&p->in);
        if (pauli_at(&p->in, 0))
            KJ_TRY(parse_factor(p));
        else if (sees_coefficient(p))
            return FAIL(p, p->in.at,
                        "a coefficient goes first in its term, and terms are joined by '+' or '-'");
        else
            return needed ? EXPECTED(p, "a Pauli factor such as X0, Y1 or Z2") : KJ_OK;
    }
}

/* string = factors | '[' factors? ']' | '(' factors ')' */
static kj_status parse_string(pauli_parser *p)
{
    if (accept(p, "[")) {
        if (accept(p, "]"))
            return KJ_OK;
        KJ_TRY(parse_factors(p));
        return accept(p, "]") ? KJ_OK : EXPECTED(p, "']'");
    }
    bool enclosed = accept(p, "(");
    KJ_TRY(parse_factors(p));
    return !enclosed || accept(p, ")") ? KJ_OK : EXPECTED(p, "')' after one Pauli string");
}

/* term = coefficient ('*'? string)? | string */
static kj_status parse_term(pauli_parser *p, double coefficient, kj_observable *observable)
{
    size_t start = p->in.at;
    p->factors.count = 0;
    bool numbered = sees_coefficient(p);
    if (numbered)
        KJ_TRY(parse_coefficient(p, &coefficient));
    bool multiplied = numbered && accept_product(p);
    unsigned char next = kj_scan_peek(&p->in, 0);
    if (multiplied || pauli_at(&p->in, 0) || next == '[' || next == '(')
        KJ_TRY(parse_string(p));
    else if (!numbered)
        return EXPECTED(p, "a term such as Z0 or 0.5 X0 X1");
    kj_status status =
        kj_observable_append(observable, coefficient, p->factors.items, (uint32_t)p->factors.count, p->error);
    if (status != KJ_OK)
        kj_error_place(p->error, p->in.source, start);
    return status;
}

/* sum = sign* term (sign+ term)*. A line that starts with a coefficient needs no sign. */
static kj_status parse_sum(pauli_parser *p, double scale, kj_observable *observable)
{
    kj_scan_lines(&p->in);
    if (kj_scan_done(&p->in))
        return FAIL(p, 0, "the observable is empty; write a sum such as Z0 or 0.5 X0 X1 - Z2");
    double coefficient = scale;
    accept_signs(p, &coefficient);
    for (;;) {
        KJ_TRY(parse_term(p, coefficient, observable));
        bool new_line = kj_scan_lines(&p->in);
        if (kj_scan_done(&p->in))
            return KJ_OK;
        coefficient = scale;
        if (accept_signs(p, &coefficient) || (new_line && sees_coefficient(p)))
            continue;
        if (new_line && pauli_at(&p->in, 0))
            return FAIL(p, p->in.at,
                        "this line could be a new term or more of the last; put '+' before it, or end the "
                        "line above with '*'");
        return EXPECTED(p, "'+', '-' or a Pauli factor such as X0");
    }
}

kj_status kj_observable_parse(const kj_source *source, double scale, kj_observable *observable,
                              kj_error **error)
{
    KJ_TRY(kj_scan_refuse_strays(source, error));
    pauli_parser p = {.in = {source, 0}, .error = error};
    size_t terms = observable->terms.count, factors = observable->factors.count;
    kj_status status = parse_sum(&p, scale, observable);
    if (status != KJ_OK) {
        observable->terms.count = terms;
        observable->factors.count = factors;
    }
    kj_free(p.factors.items);
    return status;
}
