/* The report of ketjit bench: one HTML page, with inline SVG and no scripts. */
#include <math.h>
#include <string.h>

#include "frontend/cli/bench/bench.h"

enum { CHART_WIDTH = 960, LABEL_WIDTH = 260, PLOT_WIDTH = 580, ROW_HEIGHT = 28, BAR_HEIGHT = 18 };
enum { AXIS_HEIGHT = 24, LABEL_CHARACTERS = 34 };

static const char STYLE[] =
    ":root{color-scheme:light dark}"
    "body{font:15px/1.5 system-ui,sans-serif;max-width:1500px;margin:2em auto;padding:0 1em}"
    "h2{margin:2em 0 .3em;font-size:1.15em}.scroll{overflow-x:auto}"
    "table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}"
    "th,td{padding:.3em .6em;text-align:right;white-space:nowrap;border-bottom:1px solid #8885}"
    "th:first-child,td[colspan]{text-align:left}tbody th{font-weight:400;white-space:normal;min-width:12em;"
    "overflow-wrap:anywhere}pre{margin:0}.gates{text-align:left;white-space:normal}.note{opacity:.75;font-"
    "size:13px}"
    "svg{width:100%;max-width:960px;font-size:13px;fill:currentColor}svg text{dominant-baseline:central}"
    ".grid{stroke:#8885}.range{stroke:currentColor;stroke-width:2}"
    "i{display:inline-block;width:.8em;height:.8em;margin:0 .3em 0 1em}";

/* Okabe and Ito's colours, which people who are colour-blind can tell apart. */
static const char *const COLOURS[PHASES] = {"#999999", "#cc79a7", "#009e73", "#e69f00", "#0072b2"};
static const char *const *const PHASE_NAMES = bench_headings + 2;

static void write_text(FILE *page, const char *text)
{
    while (*text) {
        size_t length = character_bytes(text);
        if (!length || ((unsigned char)*text < ' ' && *text != '\n'))
            fputs("&#xFFFD;", page);
        else if (strchr("<>&\"'", *text))
            fprintf(page, "&#%d;", *text);
        else
            fwrite(text, 1, length, page);
        text += length ? length : 1;
    }
}

static void write_table(FILE *page, const bench_results *results)
{
    fputs("<div class='scroll'><table><thead><tr><th>file</th>", page);
    for (int i = 0; i < count_columns(results); i++)
        fprintf(page, "<th>%s</th>", bench_headings[i]);
    fputs("</tr></thead><tbody>\n", page);
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        fputs("<tr><th>", page);
        write_text(page, file->path);
        fputs("</th>", page);
        if (file->status == KJ_OK) {
            phrase cells[BENCH_COLUMNS];
            spell_measurement(file, cells);
            for (int i = 0; i < count_columns(results); i++)
                fprintf(page, "<td>%s</td>", cells[i].text);
        } else {
            fprintf(page, "<td colspan='%d'><pre>", count_columns(results));
            write_text(page, file->error);
            fputs("</pre></td>", page);
        }
        fputs("</tr>\n", page);
    }
    fprintf(page, "</tbody></table></div>\n<p class='note'>%s</p>\n", bench_legend);
}

/* Charts have a row for each file that ran. Places along the plot are fractions of its width. */

typedef struct chart {
    FILE *page;
    size_t rows;
    double middle;      /* of the current row */
    double least, most; /* the axis's ends */
} chart;

static double across(double fraction)
{
    return LABEL_WIDTH + PLOT_WIDTH * fraction;
}

static void open_chart(const chart *plot, const char *title, const char *const *keys,
                       const char *const *colours, int key_count)
{
    fprintf(plot->page, "<h2>%s</h2>\n<p class='note'>", title);
    for (int i = 0; i < key_count; i++)
        fprintf(plot->page, "<i style='background:%s'></i>%s", colours[i], keys[i]);
    fprintf(plot->page, "</p>\n<svg role='img' aria-label='%s' viewBox='0 0 %d %zu'>\n", title, CHART_WIDTH,
            plot->rows * ROW_HEIGHT + AXIS_HEIGHT);
}

static void draw_tick(const chart *plot, double fraction, const char *label)
{
    size_t bottom = plot->rows * ROW_HEIGHT;
    fprintf(plot->page,
            "<path class='grid' d='M%.1f 0V%zu'/><text x='%.1f' y='%zu' text-anchor='middle'>%s</text>\n",
            across(fraction), bottom, across(fraction), bottom + AXIS_HEIGHT / 2, label);
}

static void draw_share_ticks(const chart *plot)
{
    for (int quarter = 0; quarter <= 4; quarter++)
        draw_tick(plot, quarter / 4.0, quarter ? spell_share(quarter / 4.0).text : "0");
}

static void draw_bar(const chart *plot, double from, double to, double top, double height, const char *colour,
                     const char *name, phrase value)
{
    fprintf(plot->page,
            "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'><title>%s: %s</title></rect>\n",
            across(from), plot->middle + top, PLOT_WIDTH * (to - from), height, colour, name, value.text);
}

static void draw_value(const chart *plot, const char *text)
{
    fprintf(plot->page, "<text x='%.1f' y='%.1f'>%s</text>\n", across(1) + 10, plot->middle, text);
}

static void draw_rows(chart *plot, const bench_results *results,
                      void (*draw)(const chart *, const measurement *))
{
    plot->middle = ROW_HEIGHT / 2.0;
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        if (file->status != KJ_OK)
            continue;
        const char *tail = file->path; /* a long path's end says the most */
        while (count_characters(tail) > LABEL_CHARACTERS || !starts_character(*tail))
            tail++;
        fprintf(plot->page, "<text x='%d' y='%.1f' text-anchor='end'>%s", LABEL_WIDTH - 10, plot->middle,
                tail > file->path ? "…" : "");
        write_text(plot->page, tail);
        fputs("</text>\n", plot->page);
        draw(plot, file);
        plot->middle += ROW_HEIGHT;
    }
    fputs("</svg>\n", plot->page);
}

static void draw_phases(const chart *plot, const measurement *file)
{
    double total = 0, before = 0;
    for (int phase = 0; phase < PHASES; phase++)
        total += file->phases[phase];
    for (int phase = 0; phase < PHASES; before += file->phases[phase++])
        draw_bar(plot, before / total, (before + file->phases[phase]) / total, -BAR_HEIGHT / 2.0, BAR_HEIGHT,
                 COLOURS[phase], PHASE_NAMES[phase], spell_seconds(file->phases[phase]));
    draw_value(plot, spell_seconds(total).text);
}

static double on_log_axis(const chart *plot, double seconds)
{
    return fmax(0, (log10(seconds) - plot->least) / (plot->most - plot->least));
}

static void draw_warm_runs(const chart *plot, const measurement *file)
{
    fprintf(plot->page,
            "<path class='range' d='M%.1f %.1fH%.1f'/><circle cx='%.1f' cy='%.1f' r='5' fill='%s'/>\n",
            across(on_log_axis(plot, file->warm[FASTEST])), plot->middle,
            across(on_log_axis(plot, file->warm[SLOWEST])), across(on_log_axis(plot, file->warm[MEDIAN])),
            plot->middle, COLOURS[PHASE_FIRST_RUN]);
    draw_value(plot, spell_seconds(file->warm[MEDIAN]).text);
}

static const char *const CEILING_NAMES[] = {"FMA rate", "memory bandwidth"};

static void draw_shares(const chart *plot, const measurement *file)
{
    double shares[] = {file->fma_share, file->bandwidth_share};
    for (int i = 0; i < 2; i++)
        if (isfinite(shares[i]))
            draw_bar(plot, 0, fmin(shares[i], 1), (i - 1) * BAR_HEIGHT / 2.0, BAR_HEIGHT / 2.0,
                     COLOURS[PHASE_COMPILE + i], CEILING_NAMES[i], spell_share(shares[i]));
    draw_value(plot, formatted("%s, %s", spell_share(shares[0]).text, spell_share(shares[1]).text));
}

static void write_charts(FILE *page, const bench_results *results)
{
    chart plot = {.page = page, .least = INFINITY, .most = -INFINITY};
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        if (file->status != KJ_OK)
            continue;
        plot.rows++;
        plot.least = fmin(plot.least, floor(log10(fmax(file->warm[FASTEST], 1e-8))));
        plot.most = fmax(plot.most, floor(log10(fmax(file->warm[SLOWEST], 1e-8))) + 1);
    }
    if (!plot.rows)
        return;

    open_chart(&plot, "Time to the first result", PHASE_NAMES, COLOURS, PHASES);
    draw_share_ticks(&plot);
    draw_rows(&plot, results, draw_phases);

    open_chart(&plot, "Warm runs",
               (const char *[]){"the median; the line spans all runs, on a logarithmic axis"},
               COLOURS + PHASE_FIRST_RUN, 1);
    for (int power = (int)plot.least; power <= (int)plot.most; power++)
        draw_tick(&plot, on_log_axis(&plot, pow(10, power)), spell_seconds(pow(10, power)).text);
    draw_rows(&plot, results, draw_warm_runs);

    open_chart(&plot, "Share of the measured ceilings", CEILING_NAMES, COLOURS + PHASE_COMPILE, 2);
    draw_share_ticks(&plot);
    draw_rows(&plot, results, draw_shares);
}

static void write_gates(FILE *page, const bench_results *results)
{
    fputs("<h2>Operations</h2>\n<table><tbody>\n", page);
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        if (!file->gates->count)
            continue;
        fputs("<tr><th>", page);
        write_text(page, file->path);
        fprintf(page, "</th><td class='gates'>%s</td></tr>\n", describe_gates(file));
    }
    fputs("</tbody></table>\n", page);
}

void write_bench_page(FILE *page, const bench_results *results)
{
    fprintf(page,
            "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>"
            "<meta name='viewport' content='width=device-width'><title>ketjit bench</title>\n"
            "<style>%s</style></head><body>\n<h1>ketjit bench</h1>\n<p>ketjit %s on ",
            STYLE, kj_version());
    write_text(page, describe_machine(results));
    fputs("</p>\n", page);
    write_table(page, results);
    write_charts(page, results);
    write_gates(page, results);
    fputs("</body></html>\n", page);
}
