#include "frontend/cli/formats/table.h"

#include <math.h>
#include <stdlib.h>

#include "frontend/cli/display.h"
#include "frontend/cli/formats/npy.h"

static value_table read_npy(const file_contents *file, size_t wanted)
{
    npy_array array = npy_parse(file);
    if (array.kind == 'c')
        fail(KJ_INVALID, "'%s' holds complex numbers, but parameters are real", file->name);
    /* One axis is a single row, unless there is only one value to a row. */
    size_t rows = array.rank > 1 || (array.rank == 1 && wanted == 1) ? array.shape[0] : 1;
    if (!rows)
        fail(KJ_INVALID, "'%s' has no rows", file->name);
    if (!wanted || array.count / rows != wanted)
        fail(KJ_INVALID, "'%s' has the shape %s, but a row needs %s", file->name,
             npy_shape_text(array.shape, array.rank), spell_count(wanted, "value").text);
    value_table table = {rows, wanted, reallocate(NULL, array.count, sizeof *table.values), NULL};
    for (size_t i = 0; i < array.count; i++) {
        table.values[i] = npy_value(&array, i, 0);
        if (!isfinite(table.values[i]))
            fail(KJ_INVALID, "'%s' has a value that is not finite at [%zu, %zu]", file->name, i / wanted,
                 i % wanted);
    }
    return table;
}

value_table read_table(const char *path, const parameter_names *names, bool *taken)
{
    size_t wanted = 0;
    for (size_t i = 0; i < names->elements; i++)
        wanted += !taken[i];

    file_contents file = read_file(path);
    value_table table;
    if (npy_detect(&file)) {
        table = read_npy(&file, wanted);
    } else {
        kj_text *text;
        MUST(kj_text_decode(file.bytes, file.length, file.name, &text, &error));
        table = read_csv(&(source){file.name, kj_text_data(text)}, names, taken, wanted);
        kj_text_free(text);
    }
    free(file.bytes);

    if (!table.elements) {
        table.elements = allocate(wanted, sizeof *table.elements);
        for (size_t i = 0, column = 0; i < names->elements; taken[i++] = true)
            if (!taken[i])
                table.elements[column++] = i;
    }
    return table;
}
