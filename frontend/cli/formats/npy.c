#include "frontend/cli/formats/npy.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
static const char NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION_BYTES = 2, ALIGNMENT = 64 };

static _Noreturn void refuse(const file_contents *file, const char *cause)
{
    fail(KJ_INVALID, "cannot read '%s': %s", file->name, cause);
}

static _Noreturn void damaged(const file_contents *file)
{
    refuse(file, "its .npy header is damaged");
}

bool npy_detect(const file_contents *file)
{
    if (file->length >= 4 && memcmp(file->bytes, "PK\3\4", 4) == 0)
        refuse(file,
               "it is a zip archive, such as .npz or .xlsx. Save the numbers as CSV or with numpy.save.");
    return file->length >= MAGIC_BYTES && memcmp(file->bytes, MAGIC, MAGIC_BYTES) == 0;
}

/* The header is a Python dict. Returns the start of a key's value. */
static const char *find_value(const file_contents *file, const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at)
        damaged(file);
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static void parse_type(const file_contents *file, const char *type, npy_array *array)
{
    if (*type == '[')
        refuse(file, "it holds named fields. Save a plain array of numbers, or CSV with a header.");
    if (!*type || !strchr("<>|=", *type) || !type[1])
        damaged(file);
    array->big_endian = (strchr("<>", *type) ? *type : NATIVE_ORDER) == '>';
    array->kind = type[1];
    size_t bytes = array->part_bytes = strtoul(type + 2, NULL, 10) / (array->kind == 'c' ? 2 : 1);
    if (!strchr("biufc", array->kind) || !(bytes == 8 || bytes == 4 || bytes == 2 || bytes == 1) ||
        (bytes == 1 && strchr("fc", array->kind)))
        fail(KJ_INVALID, "cannot read '%s': its type is %.*s. Convert it with .astype(float).", file->name,
             (int)strcspn(type, "'\","), type);
}

static void parse_shape(const file_contents *file, const char *at, npy_array *array)
{
    if (*at++ != '(')
        damaged(file);
    array->count = 1;
    for (at += strspn(at, " "); *at != ')'; at += strspn(at, "L, ")) {
        if (!isdigit((unsigned char)*at) || array->rank == NPY_MAX_RANK)
            damaged(file);
        char *end;
        size_t length = array->shape[array->rank++] = strtoull(at, &end, 10);
        if (__builtin_mul_overflow(array->count, length, &array->count))
            damaged(file);
        at = end;
    }
}

npy_array npy_parse(const file_contents *file)
{
    if (!npy_detect(file))
        refuse(file, "it is not a .npy file");
    const unsigned char *bytes = (const unsigned char *)file->bytes;
    unsigned version = bytes[MAGIC_BYTES];
    size_t start = MAGIC_BYTES + VERSION_BYTES + (version == 1 ? 2 : 4), header_bytes = 0;
    if (file->length < start)
        damaged(file);
    if (version < 1 || version > 3)
        refuse(file, "only versions 1 to 3 of the .npy format are known");
    for (size_t i = start; i-- > MAGIC_BYTES + VERSION_BYTES;)
        header_bytes = header_bytes << 8 | bytes[i];
    if (header_bytes > file->length - start || header_bytes > INT32_MAX)
        damaged(file);

    char *header = formatted("%.*s", (int)header_bytes, file->bytes + start);
    npy_array array = {.data = file->bytes + start + header_bytes};
    parse_type(file, find_value(file, header, "descr"), &array);
    array.column_major = *find_value(file, header, "fortran_order") == 'T';
    parse_shape(file, find_value(file, header, "shape"), &array);

    size_t present = file->length - start - header_bytes;
    size_t element_bytes = array.part_bytes * (array.kind == 'c' ? 2 : 1);
    if (array.count > present / element_bytes)
        refuse(file, "it ends before its array does");
    if (array.count * element_bytes < present)
        refuse(file, "more follows its array. Save one array in a file.");
    return array;
}

static size_t stored_index(const npy_array *array, size_t index)
{
    if (!array->column_major)
        return index;
    size_t stored = 0;
    for (size_t axis = array->rank; axis--; index /= array->shape[axis])
        stored = stored * array->shape[axis] + index % array->shape[axis];
    return stored;
}

static double float_value(uint64_t bits, size_t bytes)
{
    double wide;
    float narrow;
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    if (bytes > 2)
        return bytes == 8 ? wide : narrow;
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31 ? NAN
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

double npy_value(const npy_array *array, size_t index, unsigned part)
{
    size_t parts = array->kind == 'c' ? 2 : 1, bytes = array->part_bytes;
    if (part >= parts)
        return 0;
    const unsigned char *at =
        (const unsigned char *)array->data + (stored_index(array, index) * parts + part) * bytes;
    bool big_endian = array->big_endian;
    uint64_t bits = array->kind == 'i' && at[big_endian ? 0 : bytes - 1] >> 7 ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes; i++)
        bits = bits << 8 | at[big_endian ? i : bytes - 1 - i];
    if (array->kind == 'f' || array->kind == 'c')
        return float_value(bits, bytes);
    return array->kind == 'i' ? (double)(int64_t)bits : (double)bits;
}

char *npy_shape_text(const size_t *shape, size_t rank)
{
    char axes[NPY_MAX_RANK * 24] = "";
    for (size_t axis = 0, used = 0; axis < rank; axis++)
        used += (size_t)snprintf(axes + used, sizeof axes - used, "%s%zu", axis ? ", " : "", shape[axis]);
    return formatted("(%s%s)", axes, rank == 1 ? "," : "");
}

void npy_write_complex(FILE *stream, const void *values, size_t value_bytes, const size_t *shape, size_t rank)
{
    char *axes = npy_shape_text(shape, rank);
    char *header = formatted("{'descr': '%cc%zu', 'fortran_order': False, 'shape': %s, }", NATIVE_ORDER,
                             value_bytes, axes);
    size_t start = MAGIC_BYTES + VERSION_BYTES + 2, count = 1;
    int length = (int)((start + strlen(header)) / ALIGNMENT * ALIGNMENT + ALIGNMENT - start);
    fprintf(stream, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, length & 255, length >> 8, length - 1, header);
    for (size_t axis = 0; axis < rank; axis++)
        count *= shape[axis];
    fwrite(values, value_bytes, count, stream);
}
