#include "runtime/api/options.h"

#include <stdlib.h>
#include <string.h>

#include "passes/pipeline.h"
#include "passes/shard/shard.h"
#include "runtime/recipe/engine.h"

enum { MIN_TILE_QUBITS = 4, MAX_TILE_QUBITS = 20, MAX_THREADS = 1 << 20 };

kj_status kj_options_create(kj_options **options, kj_error **error)
{
    *options = kj_allocate(1, sizeof **options);
    return *options ? KJ_OK : kj_out_of_memory(error);
}

void kj_options_free(kj_options *options)
{
    kj_free(options);
}

kj_status kj_choose(const char *name, const char *value, size_t length, const char *const *choices,
                    uint32_t *index, kj_error **error)
{
    for (uint32_t i = 0; choices[i]; i++) {
        if (strlen(choices[i]) == length && memcmp(choices[i], value, length) == 0) {
            *index = i;
            return KJ_OK;
        }
    }
    kj_text list = {0};
    for (uint32_t i = 0; choices[i]; i++)
        kj_text_format(&list, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    kj_error_set(error, KJ_INVALID, "%s must be %s, not '%.*s'", name, kj_text_data(&list), (int)length,
                 value);
    kj_text_release(&list);
    return KJ_INVALID;
}

static kj_status set_count(const char *name, const char *value, uint32_t least, uint32_t most,
                           uint32_t *count, kj_error **error)
{
    char *end;
    unsigned long number = strtoul(value, &end, 10);
    if (*value < '0' || *value > '9' || *end || number > most || (number && number < least))
        return kj_fail(error, KJ_INVALID,
                       "%s must be a whole number from %u to %u, or 0 for the default, not '%s'", name, least,
                       most, value);
    *count = (uint32_t)number;
    return KJ_OK;
}

/* A backend's name becomes part of a file's, so it can hold no slash. */
static kj_status set_name(const char *name, const char *value, char *field, kj_error **error)
{
    size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (value[length] || length >= KJ_NAME_BYTES)
        return kj_fail(error, KJ_INVALID, "%s must be up to %d letters, digits, '_', '-' and '.', not '%s'",
                       name, KJ_NAME_BYTES - 1, value);
    memcpy(field, value, length + 1);
    return KJ_OK;
}

/* It becomes part of C identifiers, and ketjit's own must stay apart from those. */
static kj_status set_prefix(kj_options *options, const char *value, kj_error **error)
{
    bool ours = strcmp(value, "kj") == 0 || strncmp(value, "kj_", strlen("kj_")) == 0;
    if (!*value || strchr("0123456789", *value) || strpbrk(value, "-.") || ours ||
        set_name("name", value, options->name, NULL) != KJ_OK)
        return kj_fail(error, KJ_INVALID,
                       "name must be a C identifier of up to %d bytes, without the prefix kj, not '%s'",
                       KJ_NAME_BYTES - 1, value);
    return KJ_OK;
}

static kj_status set_disabled(kj_options *options, const char *value, kj_error **error)
{
    const char *switches[KJ_SWITCH_COUNT + 1] = {0};
    for (size_t i = 0; i < KJ_SWITCH_COUNT; i++)
        switches[i] = kj_passes[i].name;
    uint32_t disabled = 0;
    while (*(value += strspn(value, ", "))) {
        size_t length = strcspn(value, ", ");
        uint32_t index;
        KJ_TRY(kj_choose("a pass to disable", value, length, switches, &index, error));
        disabled |= 1U << index;
        value += length;
    }
    options->settings.disabled = disabled;
    return KJ_OK;
}

static kj_status set_dump(kj_options *options, const char *value, kj_error **error)
{
    const char *passes[KJ_SWITCH_COUNT + 4] = {KJ_DUMP_ADJOINT, KJ_DUMP_SHIFTS, KJ_DUMP_INPUT};
    for (size_t i = 0; i < KJ_SWITCH_COUNT; i++)
        passes[i + 3] = kj_passes[i].name;
    uint32_t index;
    if (*value)
        KJ_TRY(kj_choose("dump-after", value, strlen(value), passes, &index, error));
    return set_name("dump-after", value, options->dump_after, error);
}

static kj_status set_engine(kj_options *options, const char *value, kj_error **error)
{
    const char *names[KJ_MAX_ENGINES + 2] = {"auto"};
    for (size_t i = 0; kj_engines[i]; i++)
        names[i + 1] = kj_engines[i]->name;
    uint32_t index;
    KJ_TRY(kj_choose("engine", value, strlen(value), names, &index, error));
    options->engine = index ? kj_engines[index - 1] : NULL;
    return KJ_OK;
}

static kj_status set_vector_bits(kj_options *options, const char *value, kj_error **error)
{
    static const char *const widths[] = {"0", "128", "256", "512", NULL};
    uint32_t index;
    KJ_TRY(kj_choose("vector-bits", value, strlen(value), widths, &index, error));
    options->settings.vector_bits = index ? 64U << index : 0;
    return KJ_OK;
}

static kj_status set_ranks(kj_options *options, const char *value, kj_error **error)
{
    uint32_t ranks;
    KJ_TRY(set_count("ranks", value, 1, 1U << KJ_MAX_RANK_BITS, &ranks, error));
    if (ranks & (ranks - 1))
        return kj_fail(error, KJ_INVALID, "ranks must be a power of two, not %u", ranks);
    options->ranks = ranks;
    return KJ_OK;
}

kj_status kj_options_set(kj_options *options, const char *name, const char *value, kj_error **error)
{
    static const char *const precisions[] = {"double", "single", NULL};
    static const char *const tiers[] = {"auto", "now", "never", NULL};
    kj_settings *settings = &options->settings;
    if (strcmp(name, "precision") == 0)
        return kj_choose(name, value, strlen(value), precisions, &settings->single, error);
    if (strcmp(name, "specialize") == 0)
        return kj_choose(name, value, strlen(value), tiers, &settings->specialize, error);
    if (strcmp(name, "threads") == 0)
        return set_count(name, value, 1, MAX_THREADS, &options->threads, error);
    if (strcmp(name, "tile-qubits") == 0)
        return set_count(name, value, MIN_TILE_QUBITS, MAX_TILE_QUBITS, &settings->tile_qubits, error);
    if (strcmp(name, "vector-bits") == 0)
        return set_vector_bits(options, value, error);
    if (strcmp(name, "disable") == 0)
        return set_disabled(options, value, error);
    if (strcmp(name, "dump-after") == 0)
        return set_dump(options, value, error);
    if (strcmp(name, "engine") == 0)
        return set_engine(options, value, error);
    if (strcmp(name, "backend") == 0)
        return set_name(name, value, options->backend, error);
    if (strcmp(name, "communicator") == 0)
        return set_name(name, value, options->communicator, error);
    if (strcmp(name, "ranks") == 0)
        return set_ranks(options, value, error);
    if (strcmp(name, "target") == 0)
        return set_name(name, value, options->target, error);
    if (strcmp(name, "cpu") == 0)
        return set_name(name, value, options->cpu, error);
    if (strcmp(name, "name") == 0)
        return set_prefix(options, value, error);
    return kj_fail(error, KJ_INVALID, "there is no option called '%s'", name);
}
