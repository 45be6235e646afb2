/* What a sharding sends, and its text for people. The text is not a stable format. */
#include "passes/shard/shard.h"

/* A rank has a part for each value of the cells that move, and keeps one of them. */
static double count_sent(const kj_transfer *transfer)
{
    uint64_t all = kj_bit(kj_count_bits(transfer->present));
    return transfer->splits ? 0 : (double)(all - (all >> transfer->count));
}

double kj_sharding_amplitudes(const kj_sharding *sharding)
{
    double total = 0;
    for (size_t i = 0; i < sharding->transfers.count; i++)
        total += count_sent(&sharding->transfers.items[i]);
    return total;
}

static void print_transfer(const kj_transfer *transfer, uint32_t amplitude_bytes, kj_text *text)
{
    kj_text_format(text, "%s %u qubit%s: ", transfer->splits ? "split on" : "exchange", transfer->count,
                   transfer->count == 1 ? "" : "s");
    kj_text_format(text, "%s", transfer->splits ? "nothing is sent" : "each rank sends ");
    if (!transfer->splits)
        kj_text_size(text, amplitude_bytes * count_sent(transfer));
    kj_text_format(text, "\n");
}

/* A qubit that is never born keeps its own number, though another may have taken that. */
static uint32_t find_qubit(const kj_sharding *sharding, uint32_t name)
{
    for (uint32_t qubit = 0; qubit < sharding->ir->qubits; qubit++)
        if (sharding->names[qubit] == name && qubit != name)
            return qubit;
    return name;
}

void kj_sharding_print(const kj_sharding *sharding, uint32_t amplitude_bytes, kj_text *text)
{
    size_t exchanges = 0;
    for (size_t i = 0; i < sharding->transfers.count; i++)
        exchanges += !sharding->transfers.items[i].splits;
    kj_text_format(text, "shards: %u qubits, %u local and %u global, %zu exchange%s\n", sharding->ir->qubits,
                   sharding->local_qubits, sharding->rank_bits, exchanges, exchanges == 1 ? "" : "s");
    for (size_t i = 0; i < sharding->segments.count; i++) {
        const kj_segment *segment = &sharding->segments.items[i];
        for (size_t j = 0; j < segment->transfer_count; j++)
            print_transfer(&sharding->transfers.items[segment->first_transfer + j], amplitude_bytes, text);
        kj_text_format(text, "segment %zu: %zu operation%s, %u live qubits on each rank; global:", i,
                       segment->task_count, segment->task_count == 1 ? "" : "s",
                       kj_count_bits(segment->present_after));
        KJ_EACH_BIT (name, segment->global)
            kj_text_format(text, " q%u", find_qubit(sharding, (uint32_t)name));
        kj_text_format(text, "%s\n", segment->used_slots ? "" : " none");
    }
}
