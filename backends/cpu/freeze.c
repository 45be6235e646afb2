/* Writes a plan and its kernels out, for a library that is compiled ahead of time. */
#include <stdio.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "backends/freezer.h"

/* Kernels are compiled for an architecture's standard level, and not for all that one processor has. A
 * library can then test for exactly what it needs, and runs on other makers' processors too. */
static const char *choose_level(kj_freezer *freezer, const kj_emission *emission, uint32_t vector_bits)
{
    static const char *const levels[] = {"generic", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
    bool x86 = strncmp(*emission->target ? emission->target : KJ_ARCHITECTURE, "x86_64", 6) == 0;
    bool oldest = !*emission->cpu || strcmp(emission->cpu, levels[1]) == 0;
    freezer->architecture = x86 ? "x86_64" : "aarch64";
    freezer->level = !x86 ? 0 : vector_bits == 512 ? 4 : vector_bits == 256 ? 3 : oldest ? 1 : 2;
    return levels[freezer->level];
}

static void choose_variant(kj_freezer *freezer, kj_layout layout, uint32_t vector_bits)
{
    /* By width, and then by whether the processor has it. */
    static const char *const widths[][2] = {{"128", "128"}, {"256", "avx2"}, {"512", "avx512"}};
    uint32_t bits = 8 * kj_vector_bytes(layout);
    const char *width = widths[bits / 256][bits <= vector_bits];
    snprintf(freezer->variant, sizeof freezer->variant, "%s_%s", layout.single ? "single" : "double", width);
}

/* Numbers the kernels that `specialize=now` would compile, and compiles those that no earlier plan has. Each
 * such shape gets its kernel's number plus 1 in `kernels`. */
static kj_status add_kernels(kj_freezer *freezer, const kj_plan *plan, const char *cpu, uint32_t *kernels,
                             kj_error **error)
{
    kj_kernel_source *sources = kj_allocate(plan->shapes.count, sizeof *sources);
    kj_candidate *candidates = kj_jit_rank(&kj_cpu_jit, plan, plan->shapes.count);
    kj_text key = {0}, object = {0};
    kj_code_request request = {freezer->architecture, cpu,     plan->layout, sources, 0,
                               KJ_CODE_OBJECT,        &object, NULL};
    bool ok = sources && candidates && KJ_RESERVE(freezer->objects, 1);
    for (size_t i = 0; ok && i < plan->shapes.count; i++) {
        if (!candidates[i].eager)
            continue;
        uint32_t shape = candidates[i].number, known = (uint32_t)freezer->kernels.ends.count;
        key.bytes.count = 0;
        kj_cpu_jit.write_source(plan, shape, &key);
        uint32_t kernel =
            key.failed ? KJ_NOT_FOUND : kj_table_add(&freezer->kernels, key.bytes.items, key.bytes.count);
        ok = kernel != KJ_NOT_FOUND;
        kernels[shape] = kernel + 1;
        if (kernel == known) {
            kj_kernel_source *source = &sources[request.kernel_count++];
            source->shape = plan->shapes.items[shape];
            source->forms = plan->forms.items + source->shape.first_form;
            snprintf(source->name, sizeof source->name, "%skj_kernel_%u", freezer->prefix, kernel);
            kj_text_format(&freezer->source, "KJ_KERNEL(kj_kernel_%u);\n", kernel);
        }
    }

    kj_status status = ok ? KJ_OK : kj_out_of_memory(error);
    if (ok && request.kernel_count) {
        status = kj_with_llvm(kj_generate_code, &request, error);
        freezer->objects.items[freezer->objects.count++] = object;
    }
    kj_text_release(&key);
    kj_free(candidates);
    kj_free(sources);
    return status;
}

/* The plan without its pointers, and then each of its arrays, are arrays with consecutive numbers. */
static void write_plan(kj_freezer *freezer, const kj_plan *plan, const uint32_t *kernels)
{
    kj_text *source = &freezer->source;
    kj_plan bare = *plan;
#define CLEAR(type, name) bare.name.items = NULL, bare.name.capacity = 0;
    KJ_PLAN_ARRAYS(CLEAR)
    uint32_t first = kj_freeze_array(freezer, &bare, sizeof bare);
#define WRITE(type, name) kj_freeze_array(freezer, plan->name.items, plan->name.count * sizeof(type));
    KJ_PLAN_ARRAYS(WRITE)
    kj_text_format(source, "static const kj_frozen_plan plan_%u = {(const void *const[]){", freezer->plans++);
    for (uint32_t array = first; array < freezer->arrays; array++)
        kj_text_format(source, "array_%u, ", array);
    kj_text_format(source, "},\n(const kj_kernel_slot[]){");
    for (size_t shape = 0; shape < plan->shapes.count; shape++) {
        if (kernels[shape])
            kj_text_format(source, "kj_kernel_%u,\n", kernels[shape] - 1);
        else
            kj_text_format(source, "(kj_kernel)0,\n");
    }
    kj_text_format(source, "(kj_kernel)0}};\n");
}

kj_status kj_cpu_freeze(const kj_fragment *fragment, const kj_emission *emission, uint32_t vector_bits,
                        kj_error **error)
{
    kj_freezer *freezer = emission->freezer;
    const char *cpu = choose_level(freezer, emission, vector_bits);
    bool rows_in_lanes = kj_prefers_rows(fragment, vector_bits, emission->rows);
    kj_plan plan = {0};
    bool planned = kj_cpu_schedule(fragment, vector_bits, rows_in_lanes, &plan);
    choose_variant(freezer, plan.layout, vector_bits);

    uint32_t *kernels = planned ? kj_allocate(plan.shapes.count, sizeof *kernels) : NULL;
    kj_status status = kernels ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && fragment->settings.specialize != KJ_SPECIALIZE_NEVER)
        status = add_kernels(freezer, &plan, cpu, kernels, error);
    if (status == KJ_OK)
        write_plan(freezer, &plan, kernels);
    kj_free(kernels);
    kj_plan_release(&plan);
    return status;
}
