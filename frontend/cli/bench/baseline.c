/* Compares times with those in the JSON of an earlier `ketjit bench`. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/bench/bench.h"
#include "frontend/cli/files.h"
#include "frontend/cli/formats/json_reader.h"

static double number_in(const json_value *object, const char *key)
{
    const json_value *found = json_member(object, key);
    return found && found->kind == JSON_NUMBER ? found->number : NAN;
}

static const char *text_in(const json_value *object, const char *key)
{
    const json_value *found = json_member(object, key);
    return found && found->kind == JSON_STRING ? found->text : "";
}

const json_value *read_baseline(const char *path)
{
    file_contents file = read_file(path);
    kj_text *text;
    MUST(kj_text_decode(file.bytes, file.length, file.name, &text, &error));
    const json_value *files = json_member(read_json(&(source){file.name, kj_text_data(text)}), "files");
    kj_text_free(text);
    free(file.bytes);
    if (!files || files->kind != JSON_LIST)
        fail(KJ_INVALID, "'%s' has no list called \"files\", so 'ketjit bench --json' did not write it",
             path);
    return files;
}

/* By its path, or else by its name alone if only one entry has that. */
static const json_value *find_entry(const json_value *files, const char *path)
{
    const json_value *namesake = NULL;
    size_t namesakes = 0;
    for (const json_value *entry = files->first; entry; entry = entry->next) {
        if (strcmp(text_in(entry, "file"), path) == 0)
            return entry;
        if (strcmp(basename(text_in(entry, "file")), basename(path)) == 0 && !namesakes++)
            namesake = entry;
    }
    return namesakes == 1 ? namesake : NULL;
}

void compare_with_baseline(const json_value *files, measurement *file)
{
    const json_value *entry = files ? find_entry(files, file->path) : NULL,
                     *warm = json_member(entry, "warm_seconds");
    double median = number_in(warm, "median");
    if (file->status != KJ_OK || !(median > 0))
        return;
    double spread = (number_in(warm, "upper_quartile") - number_in(warm, "lower_quartile")) / median;
    comparison *made = &file->baseline;
    *made = (comparison){median, median / file->warm[MEDIAN], hypot(spread, spread_of(file)), "same"};
    if (!(number_in(entry, "warm_runs") >= LEAST_RUNS) || file->warm_runs < LEAST_RUNS)
        made->verdict = "too few runs";
    else if (fabs(log(made->speedup)) > log1p(made->noise))
        made->verdict = made->speedup > 1 ? "faster" : "slower";
    double qubits = number_in(entry, "qubits"), operations = number_in(entry, "operations"),
           shots = number_in(entry, "shots");
    if (qubits != (double)file->qubits ||
        (!file->is_library && islessgreater(operations, (double)file->operations)) ||
        islessgreater(shots, (double)file->shots))
        made->verdict = "another job";
}
