/* Prints JSON to stdout. A `key` is NULL for an item of a list, and for the outermost object. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `bracket` is { or [ to open, and } or ] to close. */
void json_open(const char *key, char bracket);
void json_close(char bracket);

void json_string(const char *key, const char *text);
void json_boolean(const char *key, bool value);
void json_integer(const char *key, uint64_t value);
/* Reads back exactly. What is not finite becomes null. */
void json_number(const char *key, double value);
/* Nested lists of row-major values. */
void json_array(const char *key, const double *values, const size_t *shape, size_t rank);

#endif
