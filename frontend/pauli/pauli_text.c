#include "frontend/pauli/pauli_text.h"

#include <math.h>
#include <string.h>

#include "support/bits.h"
#include "support/scanner.h"

/* Fermion-to-qubit maps leave imaginary parts of about 1e-17 on real coefficients. */
static const double IMAGINARY_TOLERANCE = 1e-12;

/* sign = '+' | '-'. Text pasted from a paper has a true minus or a dash. */
static bool accept_sign(kj_scanner *in, double *sign)
{
    if (kj_scan_accept(in, "-") || kj_scan_accept(in, "−") || kj_scan_accept(in, "–")) {
        *sign = -*sign;
        return true;
    }
    return kj_scan_accept(in, "+");
}

/* Signs, and a term after its sign, may stand on later lines. */
static bool accept_signs(kj_scanner *in, double *sign)
{
    bool found = false;
    for (; accept_sign(in, sign); found = true)
        kj_scan_lines(in);
    return found;
}

static bool accept_product(kj_scanner *in)
{
    bool found = kj_scan_accept(in, "*") || kj_scan_accept(in, "@") || kj_scan_accept(in, "⊗") ||
                 kj_scan_accept(in, "·") || kj_scan_accept(in, "×");
    if (found)
        kj_scan_lines(in);
    return found;
}

/* The Pauli letter `ahead` of the cursor, in upper case, or 0. */
static char pauli_at(const kj_scanner *in, size_t ahead)
{
    const char *found = strchr("IXYZ", kj_scan_peek(in, ahead) & ~0x20);
    return (char)(found ? *found : 0);
}

/* Whether a number, or a number in parentheses, is at the cursor. */
static bool sees_coefficient(kj_scanner *in)
{
    kj_scanner ahead = *in;
    double sign = 1;
    if (kj_scan_accept(&ahead, "("))
        accept_sign(&ahead, &sign);
    kj_scan_spaces(&ahead);
    return kj_scan_sees_digit(&ahead, kj_scan_peek(&ahead, 0) == '.');
}

/* part = number 'j'? */
static kj_status parse_part(kj_scanner *in, double sign, double parts[2])
{
    double value;
    kj_scan_spaces(in);
    if (!kj_scan_number(in, &value))
        return kj_scan_expected(in, "a number");
    if (kj_scan_peek(in, 0) == ',' && kj_scan_sees_digit(in, 1))
        return kj_scan_fail(in, in->at, "write a coefficient with a decimal point, and no comma");
    /* An 'i' is not taken, as "2i" could as well be twice the identity. */
    if (kj_scan_peek(in, 0) == 'i' && !kj_scan_sees_digit(in, 1))
        return kj_scan_fail(in, in->at, "an observable's coefficients must be real");
    parts[kj_scan_text(in, "j")] += sign * value;
    return KJ_OK;
}

/* coefficient = part | '(' sign? part (sign part)? ')' */
static kj_status parse_coefficient(kj_scanner *in, double *coefficient)
{
    size_t start = in->at;
    double parts[2] = {0}, sign = 1;
    bool enclosed = kj_scan_accept(in, "(");
    accept_sign(in, &sign);
    KJ_TRY(parse_part(in, sign, parts));
    sign = 1;
    if (enclosed && accept_sign(in, &sign))
        KJ_TRY(parse_part(in, sign, parts));
    if (enclosed && !kj_scan_accept(in, ")"))
        return kj_scan_expected(in, "')'");
    if (!isfinite(parts[0]) || !isfinite(parts[1]))
        return kj_scan_fail(in, start, "this coefficient is too large");
    if (fabs(parts[1]) > IMAGINARY_TOLERANCE * KJ_MAX(1, fabs(parts[0])))
        return kj_scan_fail(in, start,
                            "an observable's coefficients must be real, but this has the imaginary part %g",
                            parts[1]);
    *coefficient *= parts[0];
    return KJ_OK;
}

static kj_status explain_missing_qubit(kj_scanner *in, char letter, size_t start)
{
    unsigned char next = kj_scan_peek(in, 0);
    size_t length = 0;
    while (pauli_at(in, length))
        length++;
    unsigned after = kj_scan_peek(in, length) | 0x20U;
    if (after >= 'a' && after <= 'z') {
        in->at = start;
        return kj_scan_expected(in, "a Pauli factor such as X0, Y1 or Z2");
    }
    if (length)
        return kj_scan_fail(
            in, start,
            "programs differ on which end of such a string is qubit 0; give each letter its qubit, "
            "as in 'X0 Z2'");
    if (next == ' ' && kj_scan_sees_digit(in, 1))
        return kj_scan_fail(in, start, "write the qubit straight after the letter, as in '%c0'", letter);
    return kj_scan_fail(in, start, "'%c' needs the number of its qubit, as in '%c0'", letter, letter);
}

/* factor = letter ('_'? integer | '(' integer ')') | 'I' | 'I()' */
static kj_status parse_factor(kj_scanner *in, kj_words *factors)
{
    size_t start = in->at;
    char letter = pauli_at(in, 0);
    in->at++;
    bool enclosed = kj_scan_text(in, "(");
    if (!enclosed && kj_scan_sees_digit(in, 1))
        kj_scan_text(in, "_");
    uint64_t qubit;
    bool numbered = kj_scan_integer(in, &qubit);
    if (!numbered && (letter != 'I' || (unsigned)(kj_scan_peek(in, 0) | 0x20) - 'a' < 26))
        return explain_missing_qubit(in, letter, start);
    if (enclosed && !kj_scan_accept(in, ")"))
        return kj_scan_expected(in, "')'");
    if (qubit >= KJ_MAX_QUBITS)
        return kj_scan_fail(in, start, "a qubit's number must be below %d", KJ_MAX_QUBITS);
    if (letter != 'I' &&
        !KJ_PUSH(*factors, kj_make_operand((uint32_t)qubit, (kj_role)(KJ_ROLE_X + letter - 'X'))))
        return kj_out_of_memory(in->error);
    return KJ_OK;
}

/* factors = factor ('*'? factor)* */
static kj_status parse_factors(kj_scanner *in, kj_words *factors)
{
    for (bool needed = true;; needed = accept_product(in)) {
        kj_scan_spaces(in);
        if (pauli_at(in, 0))
            KJ_TRY(parse_factor(in, factors));
        else if (sees_coefficient(in))
            return kj_scan_fail(in, in->at,
                                "a coefficient goes first in its term, and terms are joined by '+' or '-'");
        else
            return needed ? kj_scan_expected(in, "a Pauli factor such as X0, Y1 or Z2") : KJ_OK;
    }
}

/* string = factors | '[' factors? ']' | '(' factors ')' */
static kj_status parse_string(kj_scanner *in, kj_words *factors)
{
    if (kj_scan_accept(in, "[")) {
        if (kj_scan_accept(in, "]"))
            return KJ_OK;
        KJ_TRY(parse_factors(in, factors));
        return kj_scan_accept(in, "]") ? KJ_OK : kj_scan_expected(in, "']'");
    }
    bool enclosed = kj_scan_accept(in, "(");
    KJ_TRY(parse_factors(in, factors));
    return !enclosed || kj_scan_accept(in, ")") ? KJ_OK : kj_scan_expected(in, "')' after one Pauli string");
}

/* term = coefficient ('*'? string)? | string */
static kj_status parse_term(kj_scanner *in, double coefficient, kj_observable *observable)
{
    size_t start = in->at, first = observable->factors.count;
    bool numbered = sees_coefficient(in);
    if (numbered)
        KJ_TRY(parse_coefficient(in, &coefficient));
    bool multiplied = numbered && accept_product(in);
    unsigned char next = kj_scan_peek(in, 0);
    if (multiplied || pauli_at(in, 0) || next == '[' || next == '(')
        KJ_TRY(parse_string(in, &observable->factors));
    else if (!numbered)
        return kj_scan_expected(in, "a term such as Z0 or 0.5 X0 X1");
    return kj_scan_place(in, start, kj_observable_close_term(observable, coefficient, first, in->error));
}

/* sum = sign* term (sign+ term)*. A line that starts with a coefficient needs no sign. */
static kj_status parse_sum(kj_scanner *in, double scale, kj_observable *observable)
{
    kj_scan_lines(in);
    if (kj_scan_accept(in, "QubitOperator:")) /* as OpenFermion saves one */
        kj_scan_lines(in);
    if (kj_scan_done(in))
        return kj_scan_fail(in, 0, "the observable is empty; write a sum such as Z0 or 0.5 X0 X1 - Z2");
    double coefficient = scale;
    accept_signs(in, &coefficient);
    for (;;) {
        KJ_TRY(parse_term(in, coefficient, observable));
        bool new_line = kj_scan_lines(in);
        if (kj_scan_done(in))
            return KJ_OK;
        coefficient = scale;
        if (accept_signs(in, &coefficient) || (new_line && sees_coefficient(in)))
            continue;
        if (new_line && pauli_at(in, 0))
            return kj_scan_fail(
                in, in->at,
                "this line could be a new term or more of the last; put '+' before it, or end the "
                "line above with '*'");
        return kj_scan_expected(in, "'+', '-' or a Pauli factor such as X0");
    }
}

kj_status kj_observable_parse(const kj_source *source, double scale, kj_observable *observable,
                              kj_error **error)
{
    KJ_TRY(kj_scan_refuse_strays(source, error));
    size_t terms = observable->terms.count, factors = observable->factors.count;
    kj_status status = parse_sum(&(kj_scanner){source, 0, error}, scale, observable);
    if (status != KJ_OK) {
        observable->terms.count = terms;
        observable->factors.count = factors;
    }
    return status;
}
