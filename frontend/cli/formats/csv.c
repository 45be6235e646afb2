/* CSV as spreadsheets, pandas, R and numpy.savetxt write it. What could be read in two ways is refused. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/display.h"
#include "frontend/cli/formats/table.h"

/* What a column holds, if not an element's values. */
static const size_t UNNAMED = SIZE_MAX, REMARKS = SIZE_MAX - 1, ROW_LABELS = SIZE_MAX - 2;

/* What kj_text_decode makes of a byte that is not UTF-8. */
static const char STRAY[] = "\xEF\xBF\xBD";

typedef struct csv_cell {
    const char *start, *end; /* without quotation marks, or spaces at either end */
} csv_cell;

typedef struct reader {
    const source *in;
    const parameter_names *names;
    const char *next_line;
    char delimiter; /* a space stands for any run of them, and \n for none */

    csv_cell *cells; /* of the current line, without the empty ones at its end */
    size_t cell_count, cell_capacity;
    bool commented;
    bool has_strays; /* anywhere in the text */
    char *text;      /* of one cell */
    size_t text_capacity;

    size_t *roles; /* by column */
    size_t role_count;
    const char *point, *comma; /* the first number with each as its decimal mark */
    bool comma_is_certain;
} reader;

static const char *skip_blanks(const char *at, char delimiter)
{
    while (*at == ' ' || (*at == '\t' && delimiter != '\t'))
        at++;
    return at;
}

static bool ends_line(const char *at)
{
    return !*at || *at == '\n';
}

/* Rows of numbers show the delimiter most plainly, so this looks at the last one. */
static char detect_delimiter(const char *text)
{
    const char *row = text;
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        if (strcspn(line, "0123456789\n") < length && *skip_blanks(line, ' ') != '#')
            row = line;
        line += length;
    }
    bool seen[128] = {false}, quoted = false;
    for (const char *at = skip_blanks(row, ' '); !ends_line(at); at++) {
        quoted ^= *at == '"';
        if (!quoted && !(*at & 0x80) && (*at != '\t' || !ends_line(skip_blanks(at, ' '))))
            seen[(int)*at] = true;
        if (*at == ',' && at[1] == '\t')
            at++;
    }
    for (const char *candidate = ";\t|,"; *candidate; candidate++)
        if (seen[(int)*candidate])
            return *candidate;
    return ' ';
}

static bool ends_cell(const reader *r, const char *at)
{
    return ends_line(at) || *at == r->delimiter || (r->delimiter == ' ' && *at == '\t');
}

/* Returns the delimiter or line end that follows. */
static const char *scan_cell(const reader *r, const char *at, csv_cell *found)
{
    if (*at == '"' && !r->commented) {
        const char *close = at + 1;
        while (*close && (*close != '"' || close[1] == '"'))
            close += *close == '"' ? 2 : 1;
        if (!*close)
            fail_at(r->in, at, "this quotation mark is never closed");
        *found = (csv_cell){skip_blanks(at + 1, ' '), close};
        at = r->delimiter == ' ' ? close + 1 : skip_blanks(close + 1, r->delimiter);
        if (!ends_cell(r, at))
            fail_at(r->in, at, "expected the end of the cell after its closing quotation mark");
    } else {
        found->start = at;
        /* The comma in w[0,1] belongs to the name. */
        for (bool bracketed = false; bracketed ? !ends_line(at) : !ends_cell(r, at); at++)
            bracketed = *at == '[' || (bracketed && *at != ']');
        found->end = at;
    }
    while (found->end > found->start && isspace((unsigned char)found->end[-1]))
        found->end--;
    return at;
}

/* Not a comment, but how a spreadsheet writes a formula's failure: #N/A, #DIV/0!, #NAME? */
static bool is_failed_formula(const char *at)
{
    size_t length = strspn(at, "#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strncmp(at, "#N/A", 4) == 0 || (length > 3 && (at[length] == '!' || at[length] == '?'));
}

/* Moves to the next line that is not empty. */
static bool read_line(reader *r)
{
    for (r->cell_count = 0; !r->cell_count && *r->next_line;) {
        const char *at = skip_blanks(r->next_line, r->delimiter);
        r->commented = *at == '#' && !is_failed_formula(at);
        at += r->commented;
        for (size_t count = 0;; at++) {
            if (count == r->cell_capacity)
                r->cells = reallocate(r->cells, r->cell_capacity = 2 * count + 16, sizeof *r->cells);
            csv_cell *next = &r->cells[count++];
            at = scan_cell(r, skip_blanks(at, r->delimiter), next);
            if (next->end > next->start)
                r->cell_count = count;
            if (ends_line(at))
                break;
        }
        r->next_line = at + (*at != '\0');
    }
    return r->cell_count > 0;
}

/* Lasts until the next call. */
static char *cell_text(reader *r, size_t column)
{
    csv_cell found = r->cells[column];
    size_t length = (size_t)(found.end - found.start);
    if (length >= r->text_capacity)
        r->text = reallocate(r->text, r->text_capacity = 2 * length + 32, 1);
    char *end = r->text;
    for (const char *at = found.start; at < found.end; at += at[0] == '"' && at[1] == '"' ? 2 : 1)
        *end++ = *at;
    *end = '\0';
    return r->text;
}

static bool parse_cell(reader *r, size_t column, double *value)
{
    char *text = cell_text(r, column), *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    return parse_value(text, value);
}

static void refuse_strays(const reader *r)
{
    const char *start = r->cells[0].start;
    const char *stray =
        r->has_strays ? memmem(start, (size_t)(r->next_line - start), STRAY, strlen(STRAY)) : NULL;
    if (stray)
        fail_at(r->in, stray, "a byte here is not UTF-8; save the file as UTF-8 (in Excel, \"CSV UTF-8\")");
}

/* The header */

typedef struct census {
    size_t names, numbers, others;
} census;

/* Whether a comment that has stray bytes may be a header. To skip one would bind its columns in the wrong
 * order. */
static bool may_be_garbled_header(const reader *r, size_t wanted)
{
    bool ascii = true;
    for (uint32_t i = 0; r->has_strays && i < r->names->count; i++)
        for (const char *name = kj_circuit_parameter_name(r->names->circuit, i); *name; name++)
            ascii &= !(*name & 0x80);
    return r->commented && r->cell_count == wanted && !ascii;
}

static census count_cells(reader *r, size_t wanted)
{
    census counted = {0};
    bool garbled = may_be_garbled_header(r, wanted);
    for (size_t i = 0; i < r->cell_count; i++) {
        element_range found;
        double value;
        if (find_elements(r->names, cell_text(r, i), &found) || (garbled && strstr(r->text, STRAY)))
            counted.names++;
        else if (parse_cell(r, i, &value))
            counted.numbers++;
        else
            counted.others += r->cells[i].end > r->cells[i].start;
    }
    return counted;
}

/* Leaves the reader on the header and returns true, or else before the first row. Of the lines above the
 * numbers, the best is the header and the rest are titles. */
static bool find_header(reader *r, size_t wanted)
{
    const char *header = NULL, *line = r->next_line;
    enum { NONE, COMMENT_OF_NAMES, WORDS, SOME_NAMES, NAMES } best = NONE, rank;
    for (; read_line(r); line = r->next_line) {
        census counted = count_cells(r, wanted);
        if (!r->commented && !counted.names && counted.numbers && counted.numbers >= counted.others)
            break;
        bool only_names = counted.names && !counted.numbers && !counted.others;
        if (r->commented)
            rank = only_names ? COMMENT_OF_NAMES : NONE;
        else
            rank = only_names ? NAMES : counted.names ? SOME_NAMES : WORDS;
        if (rank && rank >= best) {
            header = line;
            best = rank;
        }
        if (best == NAMES)
            break;
    }
    r->next_line = header ? header : line;
    return header && read_line(r);
}

static size_t bind_column(reader *r, size_t column, bool *taken)
{
    const char *name = cell_text(r, column), *place = r->cells[column].start;
    element_range found;
    if (column == 0 && (!*name || strcmp(name, "Unnamed: 0") == 0))
        return ROW_LABELS;
    if (!*name)
        return UNNAMED;
    if (!find_elements(r->names, name, &found))
        return REMARKS;
    if (found.count != 1)
        fail_at(r->in, place, "'%s' has %s, and each needs a column%s%s", name,
                spell_count(found.count, "element").text, found.count ? ", such as " : "",
                found.count ? element_name(r->names, found.first) : "");
    if (taken[found.first])
        fail_at(r->in, place, "'%s' has a value already, from another column or from --param", name);
    taken[found.first] = true;
    return found.first;
}

static void read_header(reader *r, bool *taken, size_t wanted, value_table *table)
{
    refuse_strays(r);
    r->roles = allocate(r->role_count = r->cell_count, sizeof *r->roles);
    table->elements = allocate(r->cell_count, sizeof *table->elements);
    for (size_t i = 0; i < r->cell_count; i++) {
        r->roles[i] = bind_column(r, i, taken);
        if (r->roles[i] < ROW_LABELS)
            table->elements[table->columns++] = r->roles[i];
    }
    /* While a parameter lacks a value, another heading may be its name, misspelt. */
    for (size_t i = 0; i < r->cell_count && (!table->columns || table->columns < wanted); i++)
        if (r->roles[i] == REMARKS)
            fail_at(r->in, r->cells[i].start, "'%s' is neither a number nor a parameter; %s",
                    one_line(cell_text(r, i), 40), describe_parameters(r->names));
    /* Under a lone name, a comma can only be a decimal mark. */
    const char *after = r->cells[0].end;
    if (r->cell_count == 1 && r->delimiter == ',' && !memchr(after, ',', strnlen(after, 2)))
        r->delimiter = '\n';
}

/* The rows */

static bool could_be_thousands(const char *text)
{
    text += *text == '-' || *text == '+';
    size_t digits = strspn(text, "0123456789");
    return *text != '0' && digits >= 1 && digits <= 3 && strspn(text + digits + 1, "0123456789") == 3 &&
           !text[digits + 4];
}

static double read_number(reader *r, size_t column)
{
    csv_cell at = r->cells[column];
    size_t length = (size_t)(at.end - at.start);
    double value;
    if (!length)
        fail_at(r->in, at.start, "expected a number, but this cell is empty");
    if (!parse_cell(r, column, &value))
        fail_at(r->in, at.start,
                "expected a finite number, with no unit or thousands separator, but found '%s'",
                one_line(cell_text(r, column), 40));
    if (memchr(at.start, ',', length)) {
        r->comma = r->comma ? r->comma : at.start;
        r->comma_is_certain |= r->delimiter == ';' || !could_be_thousands(r->text);
    } else if (!r->point && memchr(at.start, '.', length)) {
        r->point = at.start;
    }
    if (r->point && r->comma)
        fail_at(r->in, at.start,
                "the file has numbers with a point and numbers with a comma. Use one decimal mark, and no "
                "thousands separators.");
    return value;
}

static void read_row(reader *r, bool has_header, double *values)
{
    refuse_strays(r);
    size_t needed = r->role_count;
    while (needed > r->cell_count && r->roles[needed - 1] >= REMARKS)
        needed--;
    if (r->cell_count != needed) {
        const char *place =
            r->cell_count > r->role_count ? r->cells[r->role_count].start : r->cells[r->cell_count - 1].end;
        if (has_header)
            fail_at(r->in, place, "this row has %s, but the header has %zu",
                    spell_count(r->cell_count, "cell").text, r->role_count);
        fail_at(r->in, place, "this row has %s, but needs %zu: %s, and a header or --param can name them",
                spell_count(r->cell_count, "cell").text, r->role_count, describe_parameters(r->names));
    }
    for (size_t i = 0; i < needed; i++) {
        if (r->roles[i] < ROW_LABELS)
            *values++ = read_number(r, i);
        else if (r->roles[i] == UNNAMED && r->cells[i].end > r->cells[i].start)
            fail_at(r->in, r->cells[i].start, "this column has no name in the header");
    }
}

/* pandas heads a frame without names with ",0,1,2", and labels each row. */
static bool skip_numbered_header(reader *r, size_t wanted)
{
    const char *line = r->next_line;
    bool numbered = read_line(r) && r->cell_count == wanted + 1 && !*cell_text(r, 0);
    for (size_t i = 1; numbered && i <= wanted; i++) {
        char *end;
        numbered = strtoull(cell_text(r, i), &end, 10) == i - 1 && end > r->text && !*end;
    }
    r->next_line = numbered ? r->next_line : line;
    return numbered;
}

value_table read_csv(const source *in, const parameter_names *names, bool *taken, size_t wanted)
{
    reader r = {.in = in, .names = names, .next_line = in->text, .has_strays = strstr(in->text, STRAY)};
    if (strncmp(in->text, "sep=", 4) == 0 && in->text[4] && in->text[5] == '\n') {
        r.delimiter = in->text[4];
        r.next_line += 6;
    } else {
        r.delimiter = detect_delimiter(in->text);
    }

    value_table table = {0};
    bool has_header = find_header(&r, wanted);
    if (has_header) {
        read_header(&r, taken, wanted, &table);
    } else {
        bool labelled = skip_numbered_header(&r, wanted);
        r.roles = allocate(r.role_count = wanted + labelled, sizeof *r.roles);
        r.roles[0] = labelled ? ROW_LABELS : 0;
        table.columns = wanted;
    }

    for (size_t capacity = 0; read_line(&r);) {
        if (r.commented)
            continue;
        if (table.rows == capacity)
            table.values =
                reallocate(table.values, capacity = 2 * capacity + 1, table.columns * sizeof(double));
        read_row(&r, has_header, table.values + table.rows++ * table.columns);
    }
    if (!table.rows)
        fail_at(in, r.next_line, "expected a row of numbers, but the file ends");
    if (r.comma && !r.comma_is_certain)
        fail_at(in, r.comma,
                "this comma could be a decimal mark or a thousands separator. Use a decimal point.");
    free(r.cells);
    free(r.text);
    return table;
}
