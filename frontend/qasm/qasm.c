/* Reads a file and its includes, statement by statement. */
#include "frontend/qasm/qasm.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "frontend/qasm/reader.h"
#include "support/bits.h"
#include "support/decode.h"
#include "support/file.h"

/* The caller may have 128 KiB of stack. A text that nests deeper is read again on a thread with more. */
enum { SHALLOW_DEPTH = 24, DEEP_STACK_BYTES = 16 << 20 };
enum { MAX_WARNINGS = 20, MAX_INCLUDES = 4096, MAX_INCLUDED_BYTES = 1 << 30 };

/* The files that are being read, from the innermost. */
typedef struct inclusion {
    const struct inclusion *outer;
    const char *path;
    struct stat identity;
} inclusion;

void qasm_set_too_deep(qasm_reader *reader)
{
    reader->too_deep = true;
    kj_error_set(reader->error, KJ_TOO_LARGE, "brackets, blocks and calls may nest at most %d deep",
                 QASM_MAX_DEPTH);
}

kj_status qasm_poll(qasm_reader *reader)
{
    reader->next_poll = KJ_MAX(reader->steps_left - QASM_POLLED_STEPS, 0);
    if (reader->steps_left < 0)
        return kj_fail(reader->error, KJ_TOO_LARGE,
                       "expanding the circuit takes more than the limit of %d steps; does a loop never end?",
                       QASM_MAX_STEPS);
    return kj_may_go_on() ? KJ_OK : kj_out_of_memory(reader->error);
}

void qasm_place_error(const qasm_reader *reader, const char *where, kj_error **error)
{
    for (size_t i = 0; i < reader->files.count; i++) {
        const kj_source *source = &reader->files.items[i].source;
        size_t offset = (uintptr_t)where - (uintptr_t)source->text;
        if (offset <= source->length) {
            kj_error_place(error, source, offset);
            return;
        }
    }
}

kj_status qasm_warn(qasm_reader *reader, const char *where, const char *message)
{
    for (size_t i = 0; i < reader->warned.count; i++)
        if (reader->warned.items[i] == where || i + 1 == MAX_WARNINGS)
            return KJ_OK;
    kj_error *warning;
    kj_error_set(&warning, KJ_OK, "warning: %s", message);
    qasm_place_error(reader, where, &warning);
    kj_text_format(reader->warnings, "%s\n", kj_error_message(warning));
    bool stored = kj_error_status(warning) == KJ_OK && !reader->warnings->failed;
    kj_error_free(warning);
    return stored && KJ_PUSH(reader->warned, where) ? KJ_OK : kj_out_of_memory(reader->error);
}

/* From the first thing that only one version has. Faults are left for the parser to report. */
static kj_status infer_version(qasm_reader *reader)
{
    qasm_cursor start = reader->cursor;
    const qasm_token *token = &reader->cursor.token;
    kj_error **error = reader->error;
    int version = 0, fallback = 3;
    kj_status status = KJ_OK;
    reader->error = NULL;
    for (bool begins = true; !version && token->kind != TOKEN_END && status == KJ_OK;
         status = qasm_advance(reader)) {
        qasm_word word = token->kind == TOKEN_NAME ? token->symbol->word : WORD_NONE;
        size_t length = (size_t)(token->end - token->start);
        if (token->kind == TOKEN_STRING && memmem(token->start, length, "lib1", 4))
            version = 2;
        else if ((token->kind == TOKEN_STRING && memmem(token->start, length, "stdgates", 8)) ||
                 token->kind == '@' || token->kind == TOKEN_PHYSICAL || token->kind == '=' ||
                 (begins && word >= WORD_INPUT && word != WORD_DELAY))
            version = 3;
        fallback = word == WORD_QREG ? 2 : fallback;
        begins = token->kind == ';' || token->kind == '{' || token->kind == '}';
    }
    reader->error = error;
    reader->version = version ? version : fallback;
    reader->cursor = start;
    return status == KJ_TOO_LARGE ? kj_out_of_memory(error) : KJ_OK;
}

/* version: [ "OPENQASM" number ";" ] */
static kj_status read_version(qasm_reader *reader)
{
    if (qasm_keyword(reader) != WORD_OPENQASM)
        return reader->version ? KJ_OK : infer_version(reader);
    KJ_TRY(qasm_advance(reader));
    const qasm_token *token = &reader->cursor.token;
    if (token->kind != TOKEN_NUMBER || !strchr("23", token->start[0]) ||
        (token->end - token->start > 1 && token->start[1] != '.'))
        return qasm_expected(reader, "the version 2.0 or 3.0");
    if (!reader->version)
        reader->version = token->start[0] - '0';
    KJ_TRY(qasm_advance(reader));
    return qasm_expect(reader, ';');
}

static kj_status read_text(qasm_reader *reader, const char *text, const inclusion *file);

static kj_status locate(qasm_reader *reader, const char *name, const inclusion *outer, inclusion *file)
{
    const char *slash = outer->path && name[0] != '/' ? strrchr(outer->path, '/') : NULL;
    size_t folder = slash ? (size_t)(slash - outer->path) + 1 : 0;
    char *path;
    KJ_TRY(QASM_NEW(reader, lasting, path, folder + strlen(name) + 1));
    if (slash)
        memcpy(path, outer->path, folder);
    memcpy(path + folder, name, strlen(name) + 1);
    *file = (inclusion){.outer = outer, .path = path};
    if (stat(path, &file->identity) != 0)
        return qasm_fail(reader, NULL,
                         "cannot find the include '%s'; put it there, or include the built-in \"%s\" instead",
                         path, reader->version == 2 ? "qelib1.inc" : "stdgates.inc");
    /* A pipe or a device might never end. */
    if (!S_ISREG(file->identity.st_mode))
        return qasm_fail(reader, NULL, "the include '%s' is not a regular file", path);
    for (; outer->outer; outer = outer->outer)
        if (outer->identity.st_dev == file->identity.st_dev &&
            outer->identity.st_ino == file->identity.st_ino)
            return qasm_fail(reader, NULL, "'%s' includes itself", path);
    reader->included_bytes += (uint64_t)file->identity.st_size;
    if (reader->files.count > MAX_INCLUDES || reader->included_bytes > MAX_INCLUDED_BYTES)
        return qasm_refuse(reader, NULL, "a circuit may include at most %d files, of 1 GiB in all",
                           MAX_INCLUDES);
    return KJ_OK;
}

static kj_status read_include(qasm_reader *reader, const qasm_node *node, const inclusion *outer)
{
    unsigned libraries = qasm_library_of(node->symbol->name);
    reader->libraries |= libraries;
    if (libraries)
        return KJ_OK;
    inclusion file;
    kj_text bytes = {0}, text = {0};
    qasm_mark(reader, node->at);
    KJ_TRY(qasm_descend(reader));
    KJ_TRY(locate(reader, node->symbol->name, outer, &file));
    if (!KJ_RESERVE(reader->files, 1))
        return kj_out_of_memory(reader->error);
    KJ_TRY(kj_read_file(file.path, &bytes, reader->error));
    kj_status status = kj_decode(bytes.bytes.items, bytes.bytes.count, file.path, &text, reader->error);
    kj_text_release(&bytes);
    KJ_TRY(status);
    reader->files.items[reader->files.count++] =
        (qasm_file){{file.path, kj_text_data(&text), text.bytes.count}, text};
    qasm_cursor cursor = reader->cursor;
    KJ_TRY(read_text(reader, kj_text_data(&text), &file));
    reader->cursor = cursor;
    reader->depth--;
    return KJ_OK;
}

static kj_status read_text(qasm_reader *reader, const char *text, const inclusion *file)
{
    reader->steps_left += (int64_t)strlen(text);
    KJ_TRY(qasm_poll(reader));
    KJ_TRY(qasm_start(reader, text, false));
    if (!file->outer && qasm_sees(reader, TOKEN_END))
        return qasm_fail(reader, text, "there is no circuit here: the text is empty, or all comments");
    KJ_TRY(read_version(reader));
    while (!qasm_sees(reader, TOKEN_END)) {
        kj_arena_mark mark = reader->syntax.top;
        qasm_node *node;
        KJ_TRY(qasm_parse_statement(reader, &node));
        if (!node || node->kind == NODE_DEF)
            continue;
        if (node->kind == NODE_GATE) {
            KJ_TRY(qasm_define_gate(reader, node));
        } else if (node->kind == NODE_EXTERN) {
            KJ_TRY(qasm_declare_extern(reader, node));
        } else if (node->kind == NODE_INCLUDE) {
            KJ_TRY(read_include(reader, node, file));
        } else {
            /* After an end, declarations still give the circuit its width. */
            if (!reader->flow || node->kind == NODE_DECLARE)
                KJ_TRY(qasm_elaborate(reader, node));
            kj_arena_rewind(&reader->syntax, mark);
        }
    }
    return KJ_OK;
}

typedef struct reading_attempt {
    const kj_source *source;
    const char *path;
    kj_ir *ir;
    kj_qasm_notes *notes;
    uint32_t max_depth;
    kj_status status;
    kj_error *error;
    bool too_deep;
    kj_budget *budget; /* the caller's, for another thread to share */
} reading_attempt;

static void *run_attempt(void *argument)
{
    reading_attempt *job = argument;
    if (job->budget)
        *kj_thread_budget() = job->budget;
    qasm_reader reader = {.ir = job->ir,
                          .error = &job->error,
                          .at = job->source->text,
                          .warnings = &job->notes->warnings,
                          .max_depth = job->max_depth,
                          .steps_left = QASM_MAX_STEPS,
                          .unsettled = 1};
    job->status = KJ_PUSH(reader.files, (qasm_file){.source = *job->source})
                      ? read_text(&reader, job->source->text, &(inclusion){.path = job->path})
                      : kj_out_of_memory(&job->error);
    /* A circuit that measures nothing is sampled on its qubits, and its bits go unread. */
    if (job->status == KJ_OK && (reader.has_measured || !reader.ir->qubits))
        job->status = qasm_flush_outputs(&reader);
    if (job->status == KJ_OK)
        job->status = qasm_place_outputs(&reader);
    for (size_t i = 1; i < reader.files.count; i++) {
        const char *path = reader.files.items[i].source.name;
        kj_text_append(&job->notes->includes, path, strlen(path) + 1);
    }
    if (job->status == KJ_OK && job->notes->includes.failed)
        job->status = kj_out_of_memory(&job->error);
    job->too_deep = reader.too_deep;
    if (job->status != KJ_OK && !kj_error_line(job->error))
        qasm_place_error(&reader, reader.at, &job->error);
    for (size_t i = 0; i < reader.files.count; i++)
        kj_text_release(&reader.files.items[i].text);
    kj_arena_release(&reader.lasting);
    kj_arena_release(&reader.syntax);
    kj_arena_release(&reader.library_syntax);
    kj_arena_release(&reader.scratch);
    kj_ir_release(&reader.taken);
    kj_free(reader.files.items);
    kj_free(reader.warned.items);
    kj_table_release(&reader.names);
    kj_free(reader.symbols.items);
    kj_free(reader.cells.items);
    kj_free(reader.outputs.items);
    kj_free(reader.free_variables.items);
    kj_free(reader.temporaries.items);
    kj_free(reader.operands.items);
    return NULL;
}

/* The thread takes no signals, which are the host's. */
static void run_deep(reading_attempt *job)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, DEEP_STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = pthread_create(&thread, &attributes, run_attempt, job);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (failure)
        job->status =
            kj_fail(&job->error, KJ_FAILED, "cannot start a thread to read '%s', which nests deeply: %s",
                    job->source->name, strerror(failure));
    else
        pthread_join(thread, NULL);
}

kj_status kj_qasm_parse(const kj_source *source, const char *path, kj_ir *ir, kj_qasm_notes *notes,
                        kj_error **error)
{
    reading_attempt job = {
        .source = source, .path = path, .ir = ir, .notes = notes, .max_depth = SHALLOW_DEPTH};
    run_attempt(&job);
    if (job.too_deep) {
        kj_error_free(job.error);
        kj_ir_release(ir);
        kj_qasm_notes_release(notes);
        job.error = NULL;
        job.max_depth = QASM_MAX_DEPTH;
        job.budget = kj_thread_budget ? *kj_thread_budget() : NULL;
        run_deep(&job);
    }
    if (error && job.status != KJ_OK)
        *error = job.error;
    else
        kj_error_free(job.error);
    return job.status;
}
