/* Text for people. */
#ifndef CLI_DISPLAY_H
#define CLI_DISPLAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returned by value, so that `spell_x(...).text` can be an argument of printf. */
typedef struct phrase {
    char text[128];
} phrase;

phrase spell_seconds(double seconds);
phrase spell_bytes(double bytes);
/* As in "1 qubit" or "2 qubits". */
phrase spell_count(uint64_t count, const char *noun);
/* To `decimals` places, and never "-0.0". */
phrase spell_decimal(double value, int decimals);
/* A bar that is `fraction` of `width` characters long, for a width up to 40. */
phrase spell_bar(double fraction, int width);

static inline bool starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

/* The bytes in the character at `text`, or 0 if it is not valid UTF-8. */
size_t character_bytes(const char *text);
int count_characters(const char *text);
/* A copy with spaces for control characters and ? for stray bytes, cut short with dots if too long. */
char *one_line(const char *text, size_t most_characters);
/* Pads to `width` characters: on the left, or on the right if it is negative. */
void print_padded(const char *text, int width);

/* The width of the terminal at stdout, or 0 if it is not one. */
unsigned terminal_columns(void);
/* A kj_progress. Its context is the `double` time at which the work began. */
int32_t show_progress(void *started, double fraction);

#endif
