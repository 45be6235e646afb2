#include "frontend/cli/detectors.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/cli/display.h"
#include "frontend/cli/files.h"
#include "frontend/cli/formats/json.h"

const flag detector_flags[] = {
    {"--detectors", "OUT", "write each shot's detectors, for a decoder", FLAG_ONCE},
    {"--observables-out", "OUT", "write each shot's logical observables", FLAG_ONCE},
    {"--format", "01|b8", "for those two: a line of digits for each shot (default), or packed bytes",
     FLAG_ONCE},
    {0},
};

typedef struct parity_file {
    output_file output;
    uint32_t bits;
    char *line;
} parity_file;

typedef struct parity_writer {
    parity_file files[2];
    bool packed;
} parity_writer;

static int32_t write_shots(void *context, const uint8_t *detectors, const uint8_t *observables,
                           uint64_t shots)
{
    const parity_writer *writer = context;
    for (size_t i = 0; i < LENGTH(writer->files); i++) {
        const parity_file *file = &writer->files[i];
        const uint8_t *next = i ? observables : detectors;
        FILE *stream = file->output.stream;
        if (stream && writer->packed)
            fwrite(next, (file->bits + 7) / 8, shots, stream);
        for (uint64_t shot = 0; stream && !writer->packed && shot < shots; shot++) {
            for (uint32_t bit = 0; bit < file->bits; bit++)
                file->line[bit] = (char)('0' + *next++);
            fwrite(file->line, 1, file->bits + 1, stream);
        }
        if (stream && ferror(stream))
            finish_output(&file->output); /* which fails, with the cause */
    }
    return 0;
}

static void check_flags(const circuit_job *job, readout_set *readouts, const char *format)
{
    readout_set others = *readouts;
    others.shots = 0;
    if (prints_readouts(&others) || others.wants_states)
        fail(KJ_INVALID, "--detectors and --observables-out need a run of their own, with no other readout");
    if (format && strcmp(format, "01") != 0 && strcmp(format, "b8") != 0)
        fail(KJ_INVALID, "--format is 01 or b8, not '%s'", format);
    if (!kj_circuit_detectors(job->circuit) && !kj_circuit_logical_observables(job->circuit))
        fail(KJ_INVALID, "the circuit has no DETECTOR or OBSERVABLE_INCLUDE to sample");
}

bool write_detectors(circuit_job *job, readout_set *readouts)
{
    const arguments *given = job->given;
    const char *format = flag_value(given, "--format");
    if (!flag_value(given, "--detectors") && !flag_value(given, "--observables-out")) {
        if (format)
            fail(KJ_INVALID, "--format needs --detectors or --observables-out");
        return false;
    }
    check_flags(job, readouts, format);
    parity_writer writer = {.packed = format && strcmp(format, "b8") == 0};
    for (size_t i = 0; i < LENGTH(writer.files); i++) {
        uint32_t bits = (i ? kj_circuit_logical_observables : kj_circuit_detectors)(job->circuit);
        writer.files[i] =
            (parity_file){open_output(given, detector_flags[i].name), bits, allocate(bits + 1, 1)};
        writer.files[i].line[bits] = '\n';
    }
    if (is_same_output(&writer.files[0].output, &writer.files[1].output))
        fail(KJ_INVALID, "--detectors and --observables-out name the same file");
    compile_job(job);
    MUST(kj_program_stream_detectors(job->program, job->call, readouts->shots, writer.packed, write_shots,
                                     &writer, &error));
    clear_status();
    bool prints = true;
    for (size_t i = 0; i < LENGTH(writer.files); i++) {
        prints &= writer.files[i].output.stream != stdout;
        if (writer.files[i].output.stream)
            finish_output(&writer.files[i].output);
    }
    if (given->json) {
        open_job_json(job);
        json_integer("seed", job->seed);
        json_integer("detectors", writer.files[0].bits);
        json_integer("observables", writer.files[1].bits);
        close_job_json(job);
    } else if (prints) {
        printf("Wrote %s of %s and %s (seed %" PRIu64 ")\n", spell_count(readouts->shots, "shot").text,
               spell_count(writer.files[0].bits, "detector").text,
               spell_count(writer.files[1].bits, "observable").text, job->seed);
        print_job_summary(job);
    }
    return true;
}
