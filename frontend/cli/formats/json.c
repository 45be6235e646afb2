#include "frontend/cli/formats/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "frontend/cli/display.h"

static unsigned depth;
static bool needs_comma;

static void print_string(const char *text)
{
    putchar_unlocked('"');
    while (*text) {
        size_t length = character_bytes(text);
        if (length == 0 || (unsigned char)*text < ' ') {
            if (*text == '\n')
                fputs("\\n", stdout);
            else
                printf("\\u%04x", length ? (unsigned)*text : 0xFFFDU);
            text++;
            continue;
        }
        if (*text == '"' || *text == '\\')
            putchar_unlocked('\\');
        while (length--)
            putchar_unlocked(*text++);
    }
    putchar_unlocked('"');
}

static void begin_value(const char *key)
{
    if (needs_comma)
        fputs(", ", stdout);
    needs_comma = true;
    if (key) {
        print_string(key);
        fputs(": ", stdout);
    }
}

void json_open(const char *key, char bracket)
{
    begin_value(key);
    putchar(bracket);
    needs_comma = false;
    depth++;
}

void json_close(char bracket)
{
    putchar(bracket);
    needs_comma = --depth > 0;
    if (!depth)
        putchar('\n');
}

void json_string(const char *key, const char *text)
{
    begin_value(key);
    print_string(text);
}

void json_boolean(const char *key, bool value)
{
    begin_value(key);
    fputs(value ? "true" : "false", stdout);
}

void json_integer(const char *key, uint64_t value)
{
    begin_value(key);
    printf("%" PRIu64, value);
}

void json_number(const char *key, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, NULL) != value)
        snprintf(digits, sizeof digits, "%.17g", value);
    begin_value(key);
    fputs(isfinite(value) ? digits : "null", stdout);
}

void json_array(const char *key, const double *values, const size_t *shape, size_t rank)
{
    if (rank == 0) {
        json_number(key, *values);
        return;
    }
    size_t stride = 1;
    for (size_t axis = 1; axis < rank; axis++)
        stride *= shape[axis];
    json_open(key, '[');
    for (size_t i = 0; i < shape[0]; i++)
        json_array(NULL, values + i * stride, shape + 1, rank - 1);
    json_close(']');
}
