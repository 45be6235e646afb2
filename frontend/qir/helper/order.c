/* Lays out a function: finds its natural loops, and orders its blocks so that each loop is a range. */
#include "frontend/qir/helper/translator.h"
#include "support/lists.h"

/* Blocks are numbered in reverse postorder, so a back edge is one that does not lead to a higher number. */
typedef struct graph {
    uint32_t count;
    LLVMBasicBlockRef *blocks;
    kj_words sources, targets;
    kj_lists edges_into;
    uint32_t *header; /* of the innermost loop that holds a block, other than its own; or NO_LOOP */
    uint32_t *size;   /* in places, of the loop that a block heads; or 0 */
} graph;

static void number_blocks(translator *t, LLVMValueRef function, graph *g, kj_table *numbers)
{
    uint32_t all = LLVMCountBasicBlocks(function), depth = 1;
    struct visit {
        LLVMBasicBlockRef block;
        unsigned next;
    } *stack = allocate(t, all, sizeof *stack);
    kj_table seen = {0};
    g->blocks = (LLVMBasicBlockRef *)allocate(t, all, sizeof(LLVMBasicBlockRef)) + all;
    stack[0].block = LLVMGetEntryBasicBlock(function);
    number_of(t, &seen, stack[0].block);
    while (depth) {
        struct visit *top = &stack[depth - 1];
        LLVMValueRef last = LLVMGetBasicBlockTerminator(top->block);
        if (top->next == LLVMGetNumSuccessors(last)) {
            *--g->blocks = stack[--depth].block;
            g->count++;
            continue;
        }
        LLVMBasicBlockRef next = LLVMGetSuccessor(last, top->next++);
        size_t before = seen.ends.count;
        if (number_of(t, &seen, next) == before)
            stack[depth++] = (struct visit){next, 0};
    }
    kj_table_release(&seen);
    for (uint32_t i = 0; i < g->count; i++)
        number_of(t, numbers, g->blocks[i]);
    for (uint32_t i = 0; i < g->count; i++) {
        LLVMValueRef last = LLVMGetBasicBlockTerminator(g->blocks[i]);
        for (unsigned j = 0; j < LLVMGetNumSuccessors(last); j++) {
            uint32_t target = number_of(t, numbers, LLVMGetSuccessor(last, j));
            have(t, KJ_PUSH(g->sources, i) && KJ_PUSH(g->targets, target));
        }
    }
    have(t, kj_lists_group(&g->edges_into, g->targets.items, g->targets.count, g->count));
}

static void push_predecessors(translator *t, const graph *g, uint32_t block, bool backward, kj_words *stack)
{
    size_t count;
    const uint32_t *edges = kj_list_at(&g->edges_into, block, &count);
    for (size_t i = 0; i < count; i++)
        if ((g->sources.items[edges[i]] >= block) == backward)
            have(t, KJ_PUSH(*stack, g->sources.items[edges[i]]));
}

/* Walks back from the loop's back edges. Inner loops have been found, and each counts as its header. */
static void find_loop(translator *t, graph *g, uint32_t header)
{
    kj_words stack = {0};
    push_predecessors(t, g, header, true, &stack);
    g->size[header] = stack.count ? 2 : 0;
    while (stack.count) {
        uint32_t block = stack.items[--stack.count];
        while (g->header[block] != NO_LOOP)
            block = g->header[block];
        if (block < header) {
            t->instruction = LLVMGetFirstInstruction(g->blocks[header]);
            refuse(t, KJ_UNSUPPORTED, "a loop can be entered at more than one block");
        }
        if (block != header) {
            g->header[block] = header;
            g->size[header] += KJ_MAX(g->size[block], 1);
            push_predecessors(t, g, block, false, &stack);
        }
    }
    kj_free(stack.items);
}

static void place_blocks(translator *t, const graph *g, layout *l)
{
    uint32_t *cursors = allocate(t, g->count, sizeof *cursors);
    l->places = allocate(t, 2 * (size_t)g->count + 1, sizeof *l->places);
    l->place_of = allocate(t, g->count, sizeof *l->place_of);
    for (uint32_t i = 0; i < g->count; i++) {
        uint32_t *cursor = g->header[i] == NO_LOOP ? &l->count : &cursors[g->header[i]], at = *cursor;
        uint32_t outer = g->header[i] == NO_LOOP ? NO_LOOP : l->place_of[g->header[i]];
        *cursor += KJ_MAX(g->size[i], 1);
        cursors[i] = at + 1;
        l->place_of[i] = at;
        l->places[at] = (place){.block = g->blocks[i], .header = g->size[i] ? at : outer, .outer = outer};
        if (g->size[i]) {
            l->places[at].last = at + g->size[i] - 1;
            l->places[l->places[at].last].header = at;
        }
    }
}

layout *layout_of(translator *t, LLVMValueRef function)
{
    uint32_t number = number_of(t, &t->functions, function);
    if (number < t->layouts.count)
        return t->layouts.items[number];
    layout *l = allocate(t, 1, sizeof *l);
    graph g = {0};
    number_blocks(t, function, &g, &l->blocks);
    g.header = allocate(t, g.count, sizeof *g.header);
    g.size = allocate(t, g.count, sizeof *g.size);
    memset(g.header, 0xFF, g.count * sizeof *g.header);
    for (uint32_t i = g.count; i--;)
        find_loop(t, &g, i);
    place_blocks(t, &g, l);
    kj_free(g.sources.items);
    kj_free(g.targets.items);
    kj_lists_release(&g.edges_into);
    have(t, KJ_PUSH(t->layouts, l));
    return l;
}
