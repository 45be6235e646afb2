/* Reads JSON into a tree in the command's arena. */
#ifndef CLI_JSON_READER_H
#define CLI_JSON_READER_H

#include "frontend/cli/process.h"

typedef struct json_value {
    enum {
        JSON_WORD,
        JSON_NUMBER,
        JSON_STRING,
        JSON_LIST,
        JSON_OBJECT
    } kind; /* a word is true, false or null */
    const char *key, *text;
    double number;
    struct json_value *first, *next; /* of its members; beside it */
} json_value;

const json_value *read_json(const source *in);
/* NULL unless `object` is one, and has the key. */
const json_value *json_member(const json_value *object, const char *key);

#endif
