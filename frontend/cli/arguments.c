#include "frontend/cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_INDENT = 30, HELP_COLUMNS = 80 };

static const flag json_flag = {"--json", NULL, "print one JSON object", FLAG_REPEATS};

static bool is_within(const char *a, const char *b, int slips)
{
    while (*a && tolower((unsigned char)*a) == tolower((unsigned char)*b))
        a++, b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= (size_t)slips;
    return slips > 0 && (is_within(a + 1, b, slips - 1) || is_within(a, b + 1, slips - 1) ||
                         is_within(a + 1, b + 1, slips - 1) ||
                         (a[0] == b[1] && a[1] == b[0] && is_within(a + 2, b + 2, slips - 1)));
}

bool is_near(const char *typed, const char *known)
{
    return is_within(typed, known, strlen(known) > 6 ? 2 : 1);
}

static bool is_same(const char *typed, const char *known)
{
    return strcmp(typed, known) == 0;
}

static bool is_start(const char *typed, const char *known)
{
    return strlen(typed) > 3 && strncmp(typed, known, strlen(typed)) == 0;
}

static const flag *find_flag(const command *chosen, const char *name,
                             bool (*matches)(const char *, const char *))
{
    for (size_t list = 0; list < LENGTH(chosen->flags) && chosen->flags[list]; list++)
        for (const flag *known = chosen->flags[list]; known->name; known++)
            if (matches(name, known->name))
                return known;
    return matches(name, json_flag.name) ? &json_flag : NULL;
}

/* Abbreviations are suggested but not accepted: a new flag would change their meaning. */
static const flag *require_flag(const command *chosen, const char *word)
{
    char *name = formatted("%.*s", (int)strcspn(word, "="), word);
    const flag *found = find_flag(chosen, is_same(name, "--output") ? "-o" : name, is_same);
    if (found)
        return found;
    const flag *meant = find_flag(chosen, name, is_start);
    meant = meant || strlen(name) < 4 ? meant : find_flag(chosen, name, is_near);
    if (meant)
        fail(KJ_INVALID, "'%s' has no flag %s. Did you mean %s?", chosen->name, name, meant->name);
    fail(KJ_INVALID, "'%s' has no flag %s. See 'ketjit %s --help'.", chosen->name, name, chosen->name);
}

bool parse_arguments(const command *chosen, char **words, size_t count, arguments *given)
{
    *given = (arguments){.flags = allocate(count, sizeof *given->flags),
                         .operands = allocate(count, sizeof *given->operands)};
    bool flags_ended = false;
    for (size_t i = 0; i < count; i++) {
        const char *word = words[i], *equals = strchr(word, '=');
        if (flags_ended || word[0] != '-' || !word[1]) {
            given->operands[given->operand_count++] = word;
        } else if (is_same(word, "--")) {
            flags_ended = true;
        } else if (is_same(word, "--help") || is_same(word, "-h")) {
            return false;
        } else {
            const flag *found = require_flag(chosen, word);
            if (found->kind == FLAG_ONCE && flag_value(given, found->name))
                fail(KJ_INVALID, "%s is given twice", found->name);
            if (!found->value && equals)
                fail(KJ_INVALID, "%s takes no value", found->name);
            if (found->value && !equals && (i + 1 == count || find_flag(chosen, words[i + 1], is_same)))
                fail(KJ_INVALID, "%s needs a value: %s", found->name, found->value);
            const char *value = equals ? equals + 1 : found->value ? words[++i] : "";
            given->flags[given->flag_count++] = (argument){found, value};
        }
    }
    given->json = flag_value(given, json_flag.name) != NULL;
    size_t wanted = *chosen->operands ? 1 : 0;
    if (given->operand_count < wanted)
        fail(KJ_INVALID, "'%s' needs %s. See 'ketjit %s --help'.", chosen->name, chosen->operands,
             chosen->name);
    if (given->operand_count > wanted && !strstr(chosen->operands, "..."))
        fail(KJ_INVALID, "'%s' did not expect '%s'. Put quotation marks around a value that has spaces.",
             chosen->name, given->operands[wanted]);
    return true;
}

static void print_flag_help(const flag *known)
{
    int column = printf("  %s %s", known->name, known->value ? known->value : "");
    for (const char *word = known->help; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        if (column + length >= HELP_COLUMNS || (word == known->help && column >= HELP_INDENT - 1)) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "", length, word);
        word += length;
    }
    putchar('\n');
}

void print_command_help(const command *chosen)
{
    printf("usage: ketjit %s%s%s [FLAG]...\n\n%s\n", chosen->name, *chosen->operands ? " " : "",
           chosen->operands, chosen->details);
    for (size_t list = 0; list < LENGTH(chosen->flags) && chosen->flags[list]; list++) {
        for (const flag *known = chosen->flags[list]; known->name; known++)
            print_flag_help(known);
        putchar('\n');
    }
    print_flag_help(&json_flag);
    if (chosen->examples)
        printf("\nExamples:\n%s", chosen->examples);
}

const char *next_flag_value(const arguments *given, const char *name, size_t *cursor)
{
    while (*cursor < given->flag_count) {
        const argument *next = &given->flags[(*cursor)++];
        if (is_same(next->flag->name, name))
            return next->value;
    }
    return NULL;
}

const char *flag_value(const arguments *given, const char *name)
{
    const char *last = NULL, *value;
    for (size_t cursor = 0; (value = next_flag_value(given, name, &cursor));)
        last = value;
    return last;
}

/* Reads 12, 0b1100 or 1e6, and the spaces around it. Returns what follows, or NULL if there is no such
 * number. */
static const char *scan_integer(const char *text, uint64_t *value)
{
    text += strspn(text, " ");
    bool binary = strncmp(text, "0b", 2) == 0;
    text += binary ? 2 : 0;
    size_t digits = strspn(text, binary ? "01" : "0123456789");
    char *end;
    errno = 0;
    *value = strtoull(text, &end, binary ? 2 : 10);
    if (!digits || errno || end != text + digits)
        return NULL;
    if (!binary && *end && strchr(".eE", *end)) {
        double real = strtod(text, &end);
        if (real != floor(real) || real > 0x1p53)
            return NULL;
        *value = (uint64_t)real;
        /* 1.000 is a thousand in some countries. */
        if (strcspn(text, "eE") >= (size_t)(end - text))
            return NULL;
    }
    return end + strspn(end, " ");
}

uint64_t flag_integer(const arguments *given, const char *name, uint64_t least, uint64_t most,
                      uint64_t absent)
{
    const char *text = flag_value(given, name);
    if (!text)
        return absent;
    uint64_t value;
    const char *rest = scan_integer(text, &value);
    if (!rest || *rest || value < least || value > most)
        fail(KJ_INVALID, "%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, least,
             most, text);
    return value;
}

uint64_t *flag_integers(const arguments *given, const char *name, size_t *count)
{
    const char *text = flag_value(given, name);
    uint64_t *values = allocate(strlen(text) / 2 + 1, sizeof *values);
    for (*count = 0;;) {
        const char *rest = scan_integer(text, &values[(*count)++]);
        if (!rest || (*rest && *rest != ','))
            fail(KJ_INVALID, "%s needs whole numbers below 2^64, separated by commas, but has '%.*s'", name,
                 (int)strcspn(text, ","), text);
        if (!*rest)
            return values;
        text = rest + 1;
    }
}
