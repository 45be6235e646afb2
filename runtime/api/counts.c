/* Tallying shots. Memory follows the distinct outcomes: shots are sorted and merged as they come. */
#include <stdlib.h>
#include <string.h>

#include "runtime/api/bind.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { DIGIT_BITS = 8, MIN_PENDING_WORDS = 1 << 21 };

/* An entry is a count, then a shot. */
struct kj_counts {
    kj_sink sink;
    uint32_t bits, width; /* the words in an entry */
    KJ_ARRAY(uint64_t) words;
    KJ_ARRAY(size_t) ends; /* of the entries of each finished row */
    size_t merged;         /* the entries of the current row after its last merge */
    char *keys;
};

static size_t row_start(const kj_counts *counts, uint64_t row)
{
    return row ? counts->ends.items[row - 1] : 0;
}

static int compare_shots(const void *a, const void *b, void *width)
{
    const uint64_t *left = a, *right = b;
    for (uint32_t word = *(uint32_t *)width; --word;)
        if (left[word] != right[word])
            return left[word] < right[word] ? -1 : 1;
    return 0;
}

/* For shots of one word, where it is several times faster than qsort. */
static bool sort_by_digits(uint64_t *entries, size_t count, uint32_t bits)
{
    uint64_t *spare = kj_allocate(count, 2 * sizeof *spare), *from = entries, *to = spare;
    if (!spare)
        return false;
    for (uint32_t shift = 0; shift < bits; shift += DIGIT_BITS) {
        size_t starts[(1 << DIGIT_BITS) + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(from[2 * i + 1] >> shift & kj_low_bits(DIGIT_BITS)) + 1]++;
        for (size_t digit = 1; digit < KJ_LENGTH(starts); digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            memcpy(to + 2 * starts[from[2 * i + 1] >> shift & kj_low_bits(DIGIT_BITS)]++, from + 2 * i,
                   2 * sizeof *to);
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    memmove(entries, from, 2 * count * sizeof *entries);
    kj_free(spare);
    return true;
}

static bool merge(kj_counts *counts)
{
    size_t width = counts->width, first = row_start(counts, counts->ends.count);
    size_t count = counts->words.count / width - first, kept = 0;
    counts->merged = 0;
    if (!count)
        return true;
    uint64_t *entries = counts->words.items + first * width;
    if (width > 2)
        qsort_r(entries, count, width * sizeof *entries, compare_shots, &counts->width);
    else if (!sort_by_digits(entries, count, counts->bits))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (kept && compare_shots(entries + (kept - 1) * width, entries + i * width, &counts->width) == 0)
            entries[(kept - 1) * width] += entries[i * width];
        else
            memmove(entries + kept++ * width, entries + i * width, width * sizeof *entries);
    }
    counts->merged = kept;
    counts->words.count = (first + kept) * width;
    return true;
}

static kj_status finish_rows(kj_counts *counts, uint64_t rows, kj_error **error)
{
    while (counts->ends.count < rows) {
        if (!merge(counts) || !KJ_PUSH(counts->ends, counts->words.count / counts->width))
            return kj_out_of_memory(error);
        counts->merged = 0;
    }
    return KJ_OK;
}

static kj_status tally(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count, kj_error **error)
{
    kj_counts *counts = (kj_counts *)sink;
    size_t width = counts->width, words = count * width;
    KJ_TRY(finish_rows(counts, row, error));
    if (counts->words.capacity - counts->words.count < words)
        KJ_TRY(
            kj_check_memory(2 * (double)(counts->words.count + words) * sizeof *shots, "the counts", error));
    if (!KJ_RESERVE(counts->words, words))
        return kj_out_of_memory(error);
    for (; count--; shots += width - 1, counts->words.count += width) {
        counts->words.items[counts->words.count] = 1;
        memcpy(counts->words.items + counts->words.count + 1, shots, (width - 1) * sizeof *shots);
    }
    size_t pending = counts->words.count - row_start(counts, row) * width;
    if (pending > MIN_PENDING_WORDS + 2 * counts->merged * width && !merge(counts))
        return kj_out_of_memory(error);
    return KJ_OK;
}

static kj_status write_keys(kj_counts *counts, kj_error **error)
{
    size_t count = counts->words.count / counts->width, length = (size_t)counts->bits + 1;
    KJ_TRY(kj_check_memory((double)count * (double)length, "the counts", error));
    char *key = counts->keys = kj_allocate(count, length);
    if (!key)
        return kj_out_of_memory(error);
    for (size_t i = 0; i < count; i++, key++) {
        const uint64_t *shot = counts->words.items + i * counts->width + 1;
        for (uint32_t bit = counts->bits; bit--;)
            *key++ = (char)('0' + (shot[bit / 64] >> bit % 64 & 1));
    }
    return KJ_OK;
}

kj_status kj_program_counts(const kj_program *program, const kj_call *call, uint64_t shots,
                            kj_counts **counts, kj_error **error)
{
    kj_counts *made = kj_allocate(1, sizeof *made);
    *counts = NULL;
    if (!made)
        return kj_context_refuse(&program->context, kj_out_of_memory(error), error);
    *made = (kj_counts){
        .sink = {.take = tally}, .bits = program->bits, .width = 1 + kj_shot_words(program->bits)};
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, true, error);
    if (status == KJ_OK)
        status = kj_check_memory((double)bound.run.batch.rows * sizeof(size_t), "the counts", error);
    bound.run.shots = shots;
    bound.run.sink = &made->sink;
    if (status == KJ_OK && shots)
        status = kj_answer(&bound, KJ_READ_SAMPLES, error);
    if (status == KJ_OK)
        status = finish_rows(made, bound.run.batch.rows, error);
    if (status == KJ_OK)
        status = write_keys(made, error);
    status = kj_end_call(&bound, status);
    if (status == KJ_OK)
        *counts = made;
    else
        kj_counts_free(made);
    return status;
}

uint64_t kj_counts_size(const kj_counts *counts, uint64_t row)
{
    return row < counts->ends.count ? counts->ends.items[row] - row_start(counts, row) : 0;
}

const char *kj_counts_key(const kj_counts *counts, uint64_t row, uint64_t index)
{
    if (index >= kj_counts_size(counts, row))
        return NULL;
    return counts->keys + (row_start(counts, row) + index) * ((size_t)counts->bits + 1);
}

uint64_t kj_counts_value(const kj_counts *counts, uint64_t row, uint64_t index)
{
    if (index >= kj_counts_size(counts, row))
        return 0;
    return counts->words.items[(row_start(counts, row) + index) * counts->width];
}

void kj_counts_free(kj_counts *counts)
{
    if (!counts)
        return;
    kj_free(counts->words.items);
    kj_free(counts->ends.items);
    kj_free(counts->keys);
    kj_free(counts);
}
