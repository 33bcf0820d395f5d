// Loops: as a primitive that the back end replays, or unrolled.
#include "graph/formulas.h"

// The most steps that are written out one by one, which is what a loop inside a loop needs.
enum { UNROLL_LIMIT = 4096 };

static bool keeps_packed(dn_value before, dn_value after) {
    if (before->type == after->type && dn_shapes_match(&before->shape, &after->shape)) return true;
    dn_reject(before->graph, "a loop's state changes from %s %s to %s %s", dn_type_name(before->type),
              dn_shape_text(&before->shape).text, dn_type_name(after->type),
              dn_shape_text(&after->shape).text);
    return false;
}

static void unroll(dn_graph *g, const dn_loop *loop, int steps, dn_value *items) {
    dn_value *history = dn_new(&g->arena, dn_value, (int64_t)steps * loop->emit_count); // [emission][step]
    for (int step = 0; step < steps && !dn_failed(g->error); step++) {
        for (int i = 0; i < loop->sequence_count; i++)
            items[i] = dn_pick(loop->sequences[i], 0, dn_fixed(step));
        loop->body(loop->context, loop->states, items, loop->emitted);
        for (int i = 0; i < loop->emit_count; i++) history[(ptrdiff_t)i * steps + step] = loop->emitted[i];
    }
    for (int i = 0; i < loop->emit_count && !dn_failed(g->error); i++)
        loop->emitted[i] = dn_stack(steps, history + (ptrdiff_t)i * steps, 0);
}

// `parts` has room for the loop primitive's inputs.
static void replay(dn_graph *g, const dn_loop *loop, dn_dim steps, dn_value *items, dn_value *parts) {
    int number = ++g->loop_count, state_count = loop->state_count;
    dn_value *next = parts + state_count, *emitted = next + state_count;
    for (int i = 0; i < state_count; i++) {
        dn_value *first = &loop->states[i];
        next[i] = parts[i] = dn_add_node(g, &(dn_node){DN_LOOP_STATE, (*first)->type, (*first)->shape, 1,
                                                       first, .loop_port = {i}, .loop = number});
    }
    for (int i = 0; i < loop->sequence_count; i++) {
        dn_value all = loop->sequences[i];
        dn_shape shape = dn_shape_part(all->shape, 1, dn_rank(all));
        items[i] = dn_add_node(g, &(dn_node){DN_LOOP_ITEM, all->type, shape, 1, &all, .loop = number});
    }
    bool was_in_loop = g->in_loop;
    g->in_loop = true;
    if (!dn_failed(g->error)) loop->body(loop->context, next, items, emitted);
    g->in_loop = was_in_loop;
    for (int i = 0; i < state_count && !dn_failed(g->error); i++) keeps_packed(parts[i], next[i]);
    if (dn_failed(g->error)) return;

    dn_value whole =
        dn_add_node(g, &(dn_node){DN_LOOP, DN_INT32, .input_count = 2 * state_count + loop->emit_count, parts,
                                  .repeat = {number, state_count, steps}});
    // With no steps the body has served only to give the shapes of the empty emissions.
    for (int i = 0; i < state_count && !dn_dim_is(steps, 0); i++)
        loop->states[i] = dn_add_node(
            g, &(dn_node){DN_LOOP_RESULT, parts[i]->type, parts[i]->shape, 1, &whole, .loop_port = {i}});
    for (int i = 0; i < loop->emit_count; i++) {
        dn_shape shape = dn_shape_join(DN_SHAPE(steps), emitted[i]->shape);
        loop->emitted[i] = dn_add_node(g, &(dn_node){DN_LOOP_RESULT, emitted[i]->type, shape, 1, &whole,
                                                     .loop_port = {state_count + i}});
    }
}

void dn_repeat(dn_graph *g, const dn_loop *loop) {
    dn_shape count = DN_SHAPE(loop->steps);
    dn_settle_shape(g, &count);
    dn_dim steps = count.dims[0];
    for (int i = 0; i < loop->sequence_count; i++)
        if (!dn_rank(loop->sequences[i]) || !dn_dim_match(dn_size(loop->sequences[i], 0), steps))
            dn_reject(g, "a loop of %lld steps cannot run over %s", (long long)dn_dim_now(steps),
                      dn_shape_text(&loop->sequences[i]->shape).text);
    dn_value *items = dn_new(&g->arena, dn_value, loop->sequence_count);
    dn_value *parts = dn_new(&g->arena, dn_value, 2 * loop->state_count + loop->emit_count);

    bool unrolls = !dn_dim_is(steps, 0) && (g->in_loop || g->unrolls_loops || dn_dim_is(steps, 1));
    if (unrolls && dn_dim_pin(steps) > UNROLL_LIMIT)
        dn_fail(g->error, DN_UNSUPPORTED, "a loop inside a loop, or in training, may have at most %d steps",
                UNROLL_LIMIT);
    if (!dn_failed(g->error) && unrolls) unroll(g, loop, (int)dn_dim_pin(steps), items);
    if (!dn_failed(g->error) && !unrolls) replay(g, loop, steps, items, parts);

    if (!dn_failed(g->error)) return;
    for (int i = 0; i < loop->state_count; i++) loop->states[i] = &g->poison;
    for (int i = 0; i < loop->emit_count; i++) loop->emitted[i] = &g->poison;
}
