#include "frontend/cli/formats/json_reader.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64 };

typedef struct json_reader {
    const source *in;
    const char *at;
} json_reader;

static bool accept(json_reader *r, const char *word)
{
    r->at += strspn(r->at, " \t\n");
    bool found = strncmp(r->at, word, strlen(word)) == 0;
    r->at += found ? strlen(word) : 0;
    return found;
}

static void expect(json_reader *r, const char *word)
{
    if (!accept(r, word))
        fail_at(r->in, r->at, "expected '%s' in this JSON", word);
}

static unsigned read_unit(json_reader *r)
{
    if (strncmp(r->at, "\\u", 2) != 0 || strspn(r->at + 2, "0123456789abcdefABCDEF") < 4)
        fail_at(r->in, r->at, "this escape is not JSON");
    char digits[5] = {0};
    memcpy(digits, r->at + 2, 4);
    r->at += 6;
    return (unsigned)strtoul(digits, NULL, 16);
}

static char *read_code_point(json_reader *r, char *to)
{
    unsigned code = read_unit(r);
    if (code >> 10 == 0xD800 >> 10)
        code = 0x10000 + ((code & 0x3FF) << 10 | (read_unit(r) & 0x3FF));
    unsigned more = (unsigned)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(more ? 0xFF80U >> more | code >> 6 * more : code);
    while (more--)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return to;
}

static const char *read_string(json_reader *r)
{
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    expect(r, "\"");
    const char *end = r->at;
    while (*end && *end != '"')
        end += *end == '\\' && end[1] ? 2 : 1;
    if (!*end)
        fail_at(r->in, r->at - 1, "this quotation mark is never closed");
    char *text = allocate((size_t)(end - r->at) + 1, 1);
    for (char *to = text; r->at < end;) {
        const char *escape = *r->at == '\\' ? strchr(escapes, r->at[1]) : NULL;
        if (escape) {
            *to++ = meanings[escape - escapes];
            r->at += 2;
        } else if (*r->at == '\\') {
            to = read_code_point(r, to);
        } else {
            *to++ = *r->at++;
        }
    }
    r->at++;
    return text;
}

static json_value *read_value(json_reader *r, unsigned depth)
{
    json_value *value = allocate(1, sizeof *value);
    bool is_object = accept(r, "{");
    if (depth > MAX_DEPTH)
        fail_at(r->in, r->at, "JSON may nest at most %d deep", MAX_DEPTH);
    if (is_object || accept(r, "[")) {
        value->kind = is_object ? JSON_OBJECT : JSON_LIST;
        for (json_value **link = &value->first; !accept(r, is_object ? "}" : "]"); link = &(*link)->next) {
            if (value->first)
                expect(r, ",");
            const char *key = is_object ? read_string(r) : NULL;
            if (is_object)
                expect(r, ":");
            *link = read_value(r, depth + 1);
            (*link)->key = key;
        }
    } else if (*r->at == '"') {
        *value = (json_value){JSON_STRING, .text = read_string(r)};
    } else if (!accept(r, "true") && !accept(r, "false") && !accept(r, "null")) {
        char *end;
        *value = (json_value){JSON_NUMBER, .number = strtod(r->at, &end)};
        if (end == r->at)
            fail_at(r->in, r->at, "expected a value of JSON");
        r->at = end;
    }
    return value;
}

const json_value *read_json(const source *in)
{
    json_reader r = {in, in->text};
    const json_value *value = read_value(&r, 0);
    if (accept(&r, "") && *r.at)
        fail_at(in, r.at, "expected the end of the JSON");
    return value;
}

const json_value *json_member(const json_value *object, const char *key)
{
    const json_value *member = object && object->kind == JSON_OBJECT ? object->first : NULL;
    while (member && strcmp(member->key, key) != 0)
        member = member->next;
    return member;
}
