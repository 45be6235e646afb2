/* A circuit's parameters as one flat list of elements, in the order of declaration, found by name. */
#ifndef CLI_NAMES_H
#define CLI_NAMES_H

#include "frontend/cli/process.h"

typedef struct element_range {
    size_t first, count;
} element_range;

typedef struct parameter_names {
    const kj_circuit *circuit;
    uint32_t count;
    size_t elements;
    element_range *ranges;
    uint32_t *sorted;
} parameter_names;

parameter_names list_parameters(const kj_circuit *circuit);

/* Finds "w", "w[1,2]" or "w[1][2]". The case of its letters matters only where names differ in nothing else.
 */
bool find_elements(const parameter_names *names, const char *name, element_range *found);
char *element_name(const parameter_names *names, size_t element);
/* What the circuit has, for a message about an unknown name. */
char *describe_parameters(const parameter_names *names);

/* Reads all of a text such as -1.5e-3, pi or 3*pi/4 as a finite number. */
bool parse_value(const char *text, double *value);

#endif
