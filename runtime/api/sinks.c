#include "runtime/api/sinks.h"

#include <string.h>

#include "support/bits.h"

/* It relies on words being little-endian. It writes a whole word, as far as `end` allows, since the next shot
 * then overwrites the excess. */
static inline void store_word(uint8_t *to, const uint8_t *end, uint64_t word)
{
    if (end - to >= 8)
        memcpy(to, &word, sizeof word);
    else
        memcpy(to, &word, (size_t)(end - to));
}

static void write_field(const kj_field_sink *sink, unsigned number, uint64_t first, const uint64_t *shots,
                        uint64_t count)
{
    kj_field field = sink->fields[number];
    size_t each = kj_field_bytes(sink, number), words = sink->words, start = field.first / 8;
    size_t length = (field.count + 7) / 8;
    const uint64_t *inverted = sink->inverted;
    uint8_t *to = field.bytes + first * each, *end = to + count * each;
    for (; to < end; to += each, shots += words) {
        for (size_t byte = 0, taken; byte < length; byte += taken) {
            size_t at = start + byte;
            uint64_t bits = (shots[at / 8] ^ (inverted ? inverted[at / 8] : 0)) >> at % 8 * 8;
            taken = sink->packed ? 8 - at % 8 : 1;
            if (!sink->packed) /* The first product repeats the byte, and the sum carries each bit to a top.
                                */
                bits =
                    ((((bits & 0xFF) * 0x0101010101010101 & 0x8040201008040201) + 0x7F7F7F7F7F7F7F7F) >> 7) &
                    0x0101010101010101;
            store_word(to + (sink->packed ? byte : 8 * byte), end, bits);
        }
    }
}

static void put(const kj_sink *sink, uint64_t row, uint64_t first, const uint64_t *shots, uint64_t count)
{
    const kj_field_sink *fields = (const kj_field_sink *)sink;
    for (unsigned i = 0; i < KJ_LENGTH(fields->fields); i++)
        if (fields->fields[i].count)
            write_field(fields, i, row * fields->shots + first, shots, count);
}

static kj_status take(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count, kj_error **error)
{
    (void)row, (void)error;
    kj_field_sink *fields = (kj_field_sink *)sink;
    put(sink, 0, fields->taken, shots, count);
    fields->taken += count;
    return KJ_OK;
}

kj_field_sink kj_make_field_sink(uint32_t bits, uint64_t shots, bool packed)
{
    return (kj_field_sink){
        .sink = {take, put}, .words = kj_shot_words(bits), .shots = shots, .packed = packed};
}
