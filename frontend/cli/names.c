#include "frontend/cli/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { NAMES_DESCRIBED = 8, INDEX_BYTES = 24 };

static int compare_names(const void *a, const void *b, void *names)
{
    const kj_circuit *circuit = ((const parameter_names *)names)->circuit;
    return strcasecmp(kj_circuit_parameter_name(circuit, *(const uint32_t *)a),
                      kj_circuit_parameter_name(circuit, *(const uint32_t *)b));
}

parameter_names list_parameters(const kj_circuit *circuit)
{
    parameter_names names = {.circuit = circuit, .count = kj_circuit_parameters(circuit)};
    names.ranges = allocate(names.count, sizeof *names.ranges);
    names.sorted = allocate(names.count, sizeof *names.sorted);
    for (uint32_t i = 0; i < names.count; i++) {
        uint32_t rank;
        const uint64_t *shape = kj_circuit_parameter_shape(circuit, i, &rank);
        names.ranges[i] = (element_range){names.elements, 1};
        for (uint32_t axis = 0; axis < rank; axis++)
            names.ranges[i].count *= shape[axis];
        names.elements += names.ranges[i].count;
        names.sorted[i] = i;
    }
    qsort_r(names.sorted, names.count, sizeof *names.sorted, compare_names, &names);
    return names;
}

/* Compares the name at a position in the sorted order with the first `length` bytes of `name`. */
static int compare_stem(const parameter_names *names, uint32_t position, const char *name, size_t length)
{
    const char *known = kj_circuit_parameter_name(names->circuit, names->sorted[position]);
    int order = strncasecmp(known, name, length);
    return order ? order : known[length] != '\0';
}

static bool find_parameter(const parameter_names *names, const char *name, size_t length, uint32_t *parameter)
{
    uint32_t low = 0, matches = 0;
    for (uint32_t high = names->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (compare_stem(names, middle, name, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < names->count && compare_stem(names, low, name, length) == 0; low++, matches++) {
        *parameter = names->sorted[low];
        if (strncmp(kj_circuit_parameter_name(names->circuit, *parameter), name, length) == 0)
            return true;
    }
    return matches == 1;
}

bool find_elements(const parameter_names *names, const char *name, element_range *found)
{
    const char *at = name + strcspn(name, "[");
    uint32_t parameter = 0, rank;
    if (!find_parameter(names, name, (size_t)(at - name), &parameter))
        return false;
    *found = names->ranges[parameter];
    const uint64_t *shape = kj_circuit_parameter_shape(names->circuit, parameter, &rank);
    for (uint32_t axis = 0; *at; axis++) {
        at += 1 + strspn(at + 1, " ");
        char *end;
        uint64_t index = strtoull(at, &end, 10);
        if (!isdigit((unsigned char)*at) || axis == rank || index >= shape[axis])
            return false;
        found->count /= shape[axis];
        found->first += index * found->count;
        at = end + strspn(end, " ");
        if (*at == ']' && (!at[1] || at[1] == '['))
            at++;
        else if (*at != ',')
            return false;
    }
    return true;
}

/* The name with an element's indices, or with the shape if `element` is NULL. */
static char *indexed_name(const parameter_names *names, uint32_t parameter, const size_t *element)
{
    uint32_t rank;
    const uint64_t *shape = kj_circuit_parameter_shape(names->circuit, parameter, &rank);
    const char *stem = kj_circuit_parameter_name(names->circuit, parameter);
    char *name = allocate(strlen(stem) + (size_t)rank * INDEX_BYTES + 1, 1), *end = stpcpy(name, stem);
    size_t stride = names->ranges[parameter].count;
    for (uint32_t axis = 0; axis < rank; axis++) {
        uint64_t number = shape[axis];
        if (element) {
            stride /= shape[axis];
            number = (*element - names->ranges[parameter].first) / stride % shape[axis];
        }
        end += snprintf(end, INDEX_BYTES, "%c%" PRIu64 "%s", axis ? ',' : '[', number,
                        axis + 1 == rank ? "]" : "");
    }
    return name;
}

char *element_name(const parameter_names *names, size_t element)
{
    uint32_t parameter = 0;
    for (uint32_t count = names->count; count > 1; count -= count / 2)
        if (names->ranges[parameter + count / 2].first <= element)
            parameter += count / 2;
    return indexed_name(names, parameter, &element);
}

char *describe_parameters(const parameter_names *names)
{
    char *text = formatted("the circuit declares %s", names->count ? "" : "no parameters");
    for (uint32_t i = 0; i < names->count && i < NAMES_DESCRIBED; i++)
        text = formatted("%s%s%s", text, i ? ", " : "", indexed_name(names, i, NULL));
    return names->count > NAMES_DESCRIBED ? formatted("%s, and more", text) : text;
}

/* Moves past the word, and the spaces after it, if it is there. */
static bool accept(const char **at, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(*at, word, length) != 0)
        return false;
    *at += length + strspn(*at + length, " ");
    return true;
}

/* Unlike strtod, takes no sign, hexadecimal, "inf" or "nan". */
static bool accept_number(const char **at, double *value)
{
    const char *start = *at;
    if (!isdigit((unsigned char)start[*start == '.']) || (start[0] == '0' && (start[1] | 0x20) == 'x'))
        return false;
    char *end;
    *value = strtod(start, &end);
    *at = end + strspn(end, " ");
    return true;
}

bool parse_value(const char *text, double *value)
{
    text += strspn(text, " ");
    bool negative = !accept(&text, "+") && (accept(&text, "-") || accept(&text, "−") || accept(&text, "–"));
    double factor = 1, divisor = 1;
    bool numeric = accept_number(&text, &factor), multiplied = numeric && accept(&text, "*");
    if (accept(&text, "pi") || accept(&text, "π")) {
        factor *= M_PI;
        if (accept(&text, "/") && !accept_number(&text, &divisor))
            return false;
    } else if (!numeric || multiplied) {
        return false;
    }
    *value = (negative ? -factor : factor) / divisor;
    return !*text && isfinite(*value);
}
