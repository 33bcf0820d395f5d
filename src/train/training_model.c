// The model that a trainer's session runs, and the lowering of its last node.
#include "grad/gradients.h"
#include "grad/losses.h"
#include "grad/optimizers.h"
#include "grad/rematerialize.h"
#include "ops/lowering.h"
#include "train/trainer.h"

// ---- The last node. Its inputs and outputs line up with the model's outputs, then as trainer.h lists them.
// But the targets and masks come after the state, and after those the statistics' new values.

// A gradient cannot go back into a segment that has already run.
static void check_one_segment(dn_op *op, const dn_trainer *t) {
    const dn_segment *segment = op->lowering->segment;
    const dn_onnx_node *first = segment->start.graph->nodes.items[segment->start.node];
    for (int i = 0; i < segment->feeds.count; i++) {
        int slot = segment->feeds.items[i].slot;
        dn_support(op,
                   slot >= t->model->onnx.slots.count || !t->has_gradient[slot] ||
                       !t->model->onnx.slots.items[slot].producer,
                   "no gradient can pass node \"%s\" (%s), where a size or a branch depends on the data",
                   first->name, first->operator_name);
    }
}

// A value in a branch has been lowered only if the branch is taken.
static void check_branches(dn_op *op, const dn_trainer *t) {
    for (int i = 0; i < t->blocked.count; i++)
        if (op->lowering->values[t->blocked.items[i]])
            dn_refuse_obstacle(t->model->onnx.slots.items[t->blocked.items[i]].producer, op->g->error);
}

static void add_update(const dn_trainer *t, const dn_value *in, dn_value *gradients, dn_value norm,
                       dn_value *state) {
    for (int i = 0; i < t->weights.count; i++) {
        int first = dn_state_index(t, i, 0);
        for (int k = 0; k <= dn_moment_count(&t->options); k++)
            state[first + k] = in[DN_STEP_INPUTS + first + k];
        dn_update(&t->options, in[DN_SCHEDULE_INPUT], gradients[i], norm, state + first);
    }
}

static const dn_value *labels_of(const dn_op *op, const dn_trainer *t) {
    return op->in + dn_trained_graph(t)->outputs.count + DN_STEP_INPUTS + dn_state_count(t);
}

static dn_value total_loss(dn_op *op, const dn_trainer *t) {
    const dn_value *labels = labels_of(op, t);
    dn_value total = NULL;
    for (int i = 0; i < t->setup.terms.count; i++, labels += 2) {
        const dn_term *term = &t->setup.terms.items[i];
        dn_value weights = term->class_weights ? dn_constant(op->g, term->class_weights) : NULL;
        dn_value loss = dn_loss_of(&term->settings, op->in[term->output], labels[0], labels[1], weights);
        total = total ? dn_add(total, loss) : loss;
    }
    return total;
}

static void add_step(dn_op *op, const dn_trainer *t, dn_training_task task) {
    int count = t->weights.count, ports = dn_trained_graph(t)->outputs.count;
    const dn_value *in = op->in + ports;
    dn_value *out = op->out + ports, *state = out + DN_STEP_RESULTS;
    dn_value *weights = dn_op_new(op, dn_value, count), *gradients = dn_op_new(op, dn_value, count);
    check_branches(op, t);
    check_one_segment(op, t);
    if (dn_op_failed(op)) return;
    for (int i = 0; i < count; i++) weights[i] = in[DN_STEP_INPUTS + dn_state_index(t, i, 0)];

    // The new statistics read the graph as it is, so folding would have it computed twice.
    out[DN_LOSS_RESULT] = t->statistics.count ? total_loss(op, t) : dn_fold_scales(total_loss(op, t));
    for (int i = 0; i < t->statistics.count && task != DN_DIFFERENTIATE; i++)
        state[dn_first_statistic(t) + i] = labels_of(op, t)[2 * t->setup.terms.count + i];
    dn_differentiate(out[DN_LOSS_RESULT], count, weights, gradients);
    if (t->adapters.count) dn_rematerialize(op->g, count, gradients);
    for (int i = 0; i < count && task != DN_DIFFERENTIATE && t->options.accumulation > 1; i++) {
        dn_value sum = in[DN_STEP_INPUTS + dn_state_index(t, i, t->width - 1)];
        gradients[i] =
            dn_add(dn_mul(sum, in[DN_CARRY_INPUT]), dn_times(gradients[i], 1.0 / t->options.accumulation));
    }
    out[DN_NORM_RESULT] = dn_joint_norm(count, gradients);
    if (task == DN_UPDATE) add_update(t, in, gradients, out[DN_NORM_RESULT], state);
    for (int i = 0; i < count && task != DN_UPDATE; i++)
        state[dn_state_index(t, i, task == DN_ACCUMULATE ? t->width - 1 : 0)] = gradients[i];
}

static void lower_step(dn_op *op) {
    const dn_trainer *t = (const dn_trainer *)op->node;
    int ports = dn_trained_graph(t)->outputs.count;
    dn_value nothing = dn_iota(op->g, dn_fixed(0));
    for (int i = 0; i < op->output_count; i++) op->out[i] = nothing;
    dn_training_task task = dn_task_of(op);
    for (int i = 0; i < ports && task == DN_PREDICT; i++) op->out[i] = op->in[i];
    if (task == DN_EVALUATE) op->out[ports + DN_LOSS_RESULT] = total_loss(op, t);
    if (task != DN_PREDICT && task != DN_EVALUATE) add_step(op, t, task);
}

static const dn_operator STEP = {"training", 1, 1, DN_ANY, lower_step};

// ---- The model. It shares whatever it does not change with the original.

int dn_add_training_slot(dn_onnx_model *m, dn_slot slot) {
    slot.graph = m->graph;
    slot.last_use = INT32_MAX;
    return dn_push(&m->arena, &m->slots, slot) ? m->slots.count - 1 : 0;
}

static int add_input(dn_onnx_model *m, int slot) {
    (void)dn_push(&m->arena, &m->graph->inputs, (dn_port){m->slots.items[slot].name, .rank = -1});
    (void)dn_push(&m->arena, &m->graph->input_slots, slot);
    return slot;
}

static int add_new_input(dn_onnx_model *m, const char *name) {
    return add_input(m, dn_add_training_slot(m, (dn_slot){name}));
}

// A weight that the file also lists as an input leaves that port a slot which nothing reads.
static int turn_into_input(dn_onnx_model *m, int slot) {
    for (int i = 0; i < m->graph->input_slots.count; i++)
        if (m->graph->input_slots.items[i] == slot)
            m->graph->input_slots.items[i] = dn_add_training_slot(m, m->slots.items[slot]);
    m->slots.items[slot].initializer = NULL;
    m->slots.items[slot].last_use = INT32_MAX;
    return slot;
}

static void add_inputs(dn_trainer *t, dn_onnx_model *m) {
    static const char *const NAMES[DN_STEP_INPUTS] = {"task", "schedule", "carry"};
    const dn_slots *outputs = &m->graph->output_slots;
    int first_label = m->graph->input_slots.count, labels = 2 * t->setup.terms.count;
    for (int i = 0; i < outputs->count; i++) {
        m->slots.items[outputs->items[i]].last_use = t->step.position;
        (void)dn_push(&m->arena, &t->step.inputs, outputs->items[i]);
    }
    for (int i = 0; i < labels; i++) add_new_input(m, i % 2 ? "mask" : "target");
    for (int i = 0; i < DN_STEP_INPUTS; i++) add_new_input(m, NAMES[i]);
    for (int i = 0; i < dn_state_count(t); i++) {
        if (dn_state_slot(t, i) == DN_NO_SLOT)
            add_new_input(m, dn_state_port(t, i)->name);
        else
            add_input(m, turn_into_input(m, dn_state_slot(t, i)));
    }
    const int *added = m->graph->input_slots.items + first_label;
    for (int i = 0, count = m->graph->input_slots.count - first_label; i < count; i++)
        (void)dn_push(&m->arena, &t->step.inputs, added[(i + labels) % count]);
}

static void add_outputs(dn_trainer *t, dn_onnx_model *m) {
    dn_onnx_graph *graph = m->graph;
    int ports = graph->outputs.count;
    graph->outputs = (dn_ports){0};
    for (int i = 0; i < ports + DN_STEP_RESULTS + dn_state_count(t); i++) {
        const char *name = i < ports ? dn_trained_graph(t)->outputs.items[i].name : t->step.name;
        (void)dn_push(&m->arena, &t->step.outputs,
                      dn_add_training_slot(m, (dn_slot){name, .producer = &t->step}));
        (void)dn_push(&m->arena, &graph->outputs, (dn_port){name, .rank = -1});
    }
    graph->output_slots = t->step.outputs;
}

static bool derive(dn_trainer *t, dn_model *model) {
    const dn_onnx_model *original = &t->model->onnx;
    dn_onnx_model *m = &model->onnx;
    dn_arena *arena = &m->arena;
    m->graph = original->graph;
    m->strings = dn_strings_retain(original->strings);
    m->slots = original->slots;
    m->nodes = original->nodes;
    if (!dn_copy_main_graph(arena, m)) return false;
    dn_onnx_graph *graph = m->graph;
    DN_COPY_LIST(arena, graph->inputs);
    DN_COPY_LIST(arena, graph->input_slots);
    if (dn_failed(arena->error)) return false;

    t->step = (dn_onnx_node){"loss", STEP.name, "", .graph = graph, graph->nodes.count, m->nodes.count};
    (void)dn_push(arena, &graph->nodes, &t->step);
    (void)dn_push(arena, &m->nodes, &t->step);
    add_inputs(t, m);
    add_outputs(t, m);
    model->catalog = (dn_catalog){m, dn_new(arena, dn_catalog_entry, m->nodes.count), .unrolls_loops = true};
    if (dn_failed(arena->error)) return false;
    for (int i = 0; i < m->nodes.count; i++) {
        const dn_onnx_node *node = m->nodes.items[i];
        const dn_operator *row = node == &t->step ? &STEP : t->model->catalog.nodes[i].row;
        model->catalog.nodes[i] = (dn_catalog_entry){row, {node->name, node->operator_name}};
    }
    dn_add_batch_statistics(t, model);
    model->catalog.default_bits = dn_new(arena, uint64_t, m->slots.count);
    if (dn_failed(arena->error)) return false;
    dn_add_side_paths(t, &model->catalog,
                      t->step.inputs.items + original->graph->outputs.count + DN_STEP_INPUTS);
    dn_catalog_find_constants(&model->catalog);
    return true;
}

dn_model *dn_make_training_model(dn_trainer *t) {
    dn_engine *engine = t->model->engine;
    dn_model *model = dn_alloc(engine->heap, sizeof *model, t->arena.error);
    if (!model) return NULL;
    *model = (dn_model){1, dn_engine_retain(engine), .onnx.arena = {engine->heap, t->arena.error}};
    if (derive(t, model)) return model;
    dn_model_release(model);
    return NULL;
}
