#include "frontend/cli/display.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "frontend/cli/process.h"

enum { PROGRESS_WIDTH = 30, USUAL_COLUMNS = 80 };
static const double QUIET_SECONDS = 0.3;

static phrase three_digits(double value, const char *unit)
{
    phrase made;
    snprintf(made.text, sizeof made.text, "%.*f %s", value < 9.995 ? 2 : value < 99.95, value, unit);
    return made;
}

phrase spell_seconds(double seconds)
{
    if (seconds >= 0.9995)
        return three_digits(seconds, "s");
    return seconds >= 0.9995e-3 ? three_digits(1e3 * seconds, "ms") : three_digits(1e6 * seconds, "µs");
}

phrase spell_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < LENGTH(units); unit++)
        bytes /= 1024;
    phrase made;
    snprintf(made.text, sizeof made.text, "%.*f %s", bytes < 100 && bytes != floor(bytes), bytes,
             units[unit]);
    return made;
}

phrase spell_count(uint64_t count, const char *noun)
{
    phrase made;
    const char *plural = noun[strlen(noun) - 1] == 's' ? "es" : "s";
    snprintf(made.text, sizeof made.text, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : plural);
    return made;
}

phrase spell_decimal(double value, int decimals)
{
    phrase made;
    if (fabs(value) >= 1e9)
        snprintf(made.text, sizeof made.text, "%.*e", decimals, value);
    else
        snprintf(made.text, sizeof made.text, "%.*f", decimals,
                 fabs(value) < 0.5 * pow(10, -decimals) ? 0 : value);
    return made;
}

phrase spell_bar(double fraction, int width)
{
    static const char *const parts[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    phrase made = {""};
    char *end = made.text;
    for (long eighths = lround(8 * width * fmin(fmax(fraction, 0), 1)); eighths > 0; eighths -= 8)
        end = stpcpy(end, parts[eighths < 8 ? eighths : 8]);
    return made;
}

size_t character_bytes(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] < 0x80)
        return 1;
    size_t length = at[0] < 0xC2 || at[0] > 0xF4 ? 0 : at[0] < 0xE0 ? 2 : at[0] < 0xF0 ? 3 : 4;
    for (size_t i = 1; i < length; i++)
        if (starts_character(text[i]))
            return 0;
    /* Overlong forms, surrogates, and what lies past Unicode's end. */
    bool barred = (at[0] == 0xE0 && at[1] < 0xA0) || (at[0] == 0xED && at[1] >= 0xA0) ||
                  (at[0] == 0xF0 && at[1] < 0x90) || (at[0] == 0xF4 && at[1] >= 0x90);
    return barred ? 0 : length;
}

int count_characters(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += starts_character(*text);
    return count;
}

char *one_line(const char *text, size_t most_characters)
{
    char *line = allocate(strlen(text) + sizeof "...", 1), *end = line;
    for (size_t count = 0; *text; count++) {
        if (count == most_characters) {
            memcpy(end, "...", sizeof "...");
            break;
        }
        size_t length = character_bytes(text);
        bool control = (unsigned char)*text < ' ' || *text == 0x7F;
        if (length && !control)
            end = mempcpy(end, text, length);
        else
            *end++ = control ? ' ' : '?';
        text += length ? length : 1;
    }
    return line;
}

void print_padded(const char *text, int width)
{
    int padding = abs(width) - count_characters(text);
    padding = padding > 0 ? padding : 0;
    printf("%*s%s%*s", width > 0 ? padding : 0, "", text, width < 0 ? padding : 0, "");
}

unsigned terminal_columns(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

int32_t show_progress(void *started, double fraction)
{
    double elapsed = seconds_now() - *(const double *)started;
    if (elapsed < QUIET_SECONDS)
        return 0;
    phrase bar = spell_bar(fraction, PROGRESS_WIDTH);
    show_status("[%s%*s] %3.0f%%  %.0f s", bar.text, PROGRESS_WIDTH - count_characters(bar.text), "",
                100 * fraction, elapsed);
    return 0;
}
