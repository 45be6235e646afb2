/* ketjit-qir: reads a module from standard input, and answers as frontend/qir/qir.h says. */
#include <llvm-c/Analysis.h>
#include <llvm-c/IRReader.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frontend/qir/helper/translator.h"
#include "frontend/qir/qir.h"
#include "ir/text.h"
#include "ir/verify.h"

enum { LEAST_STEPS = 1 << 25 };

static _Noreturn void answer(kj_qir_answer head, const char *text, size_t length)
{
    head.length = (uint32_t)length;
    fwrite(&head, sizeof head, 1, stdout);
    fwrite(text, 1, length, stdout);
    _exit(fflush(stdout) != 0);
}

static void lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit((unsigned)resource, &limit) == 0 && limit.rlim_cur > most)
        setrlimit((unsigned)resource, &(struct rlimit){most, most});
}

static void limit_process(size_t bytes)
{
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_CPU, kj_qir_seconds(bytes) + 2); /* in case the host is no longer there to stop it */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* which map terabytes */
    lower_limit(RLIMIT_AS, kj_qir_bytes(bytes));
#endif
}

/* LLVM's message is "NAME:LINE:COLUMN: error: CAUSE", and then the line; for bitcode it has no place. */
static _Noreturn void answer_unreadable(const char *message)
{
    kj_qir_answer head = {.status = KJ_INVALID};
    const char *colon = strchr(message, ':'), *cause = strstr(message, "error: ");
    char *end = NULL;
    head.line = colon ? (uint32_t)strtoul(colon + 1, &end, 10) : 0;
    head.column = head.line ? (uint32_t)strtoul(end + 1, NULL, 10) : 0;
    cause = cause ? cause + strlen("error: ") : message;
    kj_text text = {0};
    kj_text_format(&text, "%s%.*s", head.line ? "" : "the bitcode is damaged: ", (int)strcspn(cause, "\n"),
                   cause);
    answer(head, kj_text_data(&text), text.bytes.count);
}

/* NULL if the function lacks it. */
static const char *attribute(LLVMValueRef function, const char *name)
{
    LLVMAttributeRef found = LLVMGetStringAttributeAtIndex(
        function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, name, (unsigned)strlen(name));
    const char *text = found ? LLVMGetStringAttributeValue(found, &(unsigned){0}) : NULL;
    return found && !text ? "" : text;
}

static uint32_t required(translator *t, LLVMValueRef entry, const char *name, const char *older_name)
{
    const char *text = attribute(entry, name) ? attribute(entry, name) : attribute(entry, older_name);
    unsigned long long count = text ? strtoull(text, NULL, 10) : 0;
    if (count > KJ_MAX_QUBITS)
        refuse(t, KJ_TOO_LARGE, "%s is more than %d", name, KJ_MAX_QUBITS);
    return (uint32_t)count;
}

/* Verifies every function too, since the translation relies on that. */
static LLVMValueRef find_entry(translator *t)
{
    LLVMValueRef entry = NULL;
    for (LLVMValueRef f = LLVMGetFirstFunction(t->module); f; f = LLVMGetNextFunction(f)) {
        if (LLVMIsDeclaration(f))
            continue;
        const char *name = LLVMGetValueName2(f, &(size_t){0});
        char *fault;
        if (LLVMVerifyFunction(f, LLVMReturnStatusAction) &&
            LLVMVerifyModule(t->module, LLVMReturnStatusAction, &fault))
            refuse(t, KJ_INVALID, "the function '%s' is not valid LLVM IR: %.*s", name,
                   (int)strcspn(fault, "\n"), fault);
        if (!attribute(f, "entry_point") && !attribute(f, "EntryPoint"))
            continue;
        if (entry)
            refuse(t, KJ_INVALID, "both '%s' and '%s' are entry points",
                   LLVMGetValueName2(entry, &(size_t){0}), name);
        if (LLVMCountParams(f))
            refuse(t, KJ_UNSUPPORTED, "the entry point '%s' has parameters", name);
        entry = f;
    }
    if (!entry)
        refuse(t, KJ_INVALID, "no function has the attribute \"entry_point\"");
    return entry;
}

static void translate(translator *t)
{
    LLVMValueRef entry = find_entry(t);
    t->ir.qubits = t->first_free_qubit = required(t, entry, "required_num_qubits", "requiredQubits");
    t->results = required(t, entry, "required_num_results", "requiredResults");
    t->now.condition = constant(1);
    initialise_globals(t);
    run_function(t, entry);
    t->instruction = NULL;
    if (is_same(t->now.condition, constant(0)))
        refuse(t, KJ_INVALID, "the program fails in every shot");
    for (uint32_t i = 0, unrecorded = t->ir.bits || !t->measures ? 0 : t->results; i < unrecorded; i++)
        record(t, read_cell(t->now.cells, RESULT_CELLS + i), 1);
    finish(t);
    must(t, kj_verify(&t->ir, &t->error));
}

int main(void)
{
    static translator t;
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode)) {
        fputs("This program is part of ketjit, which runs it to read QIR. Try: ketjit run FILE\n", stderr);
        return 2;
    }
    limit_process((size_t)input.st_size);
    LLVMMemoryBufferRef buffer;
    char *message;
    if (LLVMCreateMemoryBufferWithSTDIN(&buffer, &message) ||
        LLVMParseIRInContext(LLVMContextCreate(), buffer, &t.module, &message))
        answer_unreadable(message);
    t.data = LLVMCreateTargetData(LLVMGetDataLayoutStr(t.module));
    t.most_steps = LEAST_STEPS + (uint64_t)input.st_size * STEPS_FOR_EACH_OP;
    static jmp_buf on_failure;
    t.on_failure = &on_failure;
    if (setjmp(on_failure))
        answer((kj_qir_answer){.status = kj_error_status(t.error)}, kj_error_message(t.error),
               strlen(kj_error_message(t.error)));
    translate(&t);
    kj_text text = {0};
    kj_ir_print(&t.ir, &text);
    have(&t, !text.failed && text.bytes.count < UINT32_MAX);
    answer((kj_qir_answer){0}, kj_text_data(&text), text.bytes.count);
}
