#include "frontend/cli/columns.h"

#include <string.h>

static void add_columns(column_list *columns, element_range range)
{
    for (size_t i = 0; i < range.count; i++)
        columns->elements[columns->count++] = (uint32_t)(range.first + i);
}

/* A comma within brackets is part of an index. */
static size_t name_length(const char *text)
{
    size_t length = 0;
    for (bool inside = false; text[length] && (inside || text[length] != ','); length++)
        inside = text[length] == '[' || (inside && text[length] != ']');
    return length;
}

column_list read_columns(const arguments *given, const parameter_names *names)
{
    /* A list that repeats itself is stopped before it is twice as long as all the elements. */
    column_list columns = {.elements = allocate(2 * names->elements, sizeof *columns.elements)};
    if (!flag_value(given, "--wrt"))
        add_columns(&columns, (element_range){0, names->elements});
    const char *list;
    for (size_t cursor = 0; (list = next_flag_value(given, "--wrt", &cursor));) {
        do {
            list += strspn(list, " ");
            size_t length = name_length(list), kept = length;
            while (kept && list[kept - 1] == ' ')
                kept--;
            char *name = formatted("%.*s", (int)kept, list);
            element_range range;
            if (!find_elements(names, name, &range))
                fail(KJ_INVALID, "--wrt names '%s', but %s", name, describe_parameters(names));
            if (columns.count > names->elements)
                fail(KJ_INVALID, "--wrt names an element twice");
            add_columns(&columns, range);
            list += length;
        } while (*list++);
    }
    return columns;
}
