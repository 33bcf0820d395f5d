// The model that a trainer's session runs, and the lowering of its last node.
#include "grad/gradients.h"
#include "grad/losses.h"
#include "grad/optimizers.h"
#include "grad/rematerialize.h"
#include "graph/known.h"
#include "ops/lowering.h"
#include "train/trainer.h"

// ---- The last node. Its inputs and outputs line up with the model's outputs, then as trainer.h lists them.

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

static void add_step(dn_op *op, const dn_trainer *t, dn_training_task task) {
    int count = t->weights.count, ports = dn_trained_graph(t)->outputs.count;
    const dn_value *in = op->in + ports;
    dn_value *out = op->out + ports, *state = out + DN_STEP_RESULTS;
    dn_value *weights = dn_op_new(op, dn_value, count), *gradients = dn_op_new(op, dn_value, count);
    check_branches(op, t);
    check_one_segment(op, t);
    if (dn_op_failed(op)) return;
    for (int i = 0; i < count; i++) weights[i] = in[DN_STEP_INPUTS + dn_state_index(t, i, 0)];

    out[DN_LOSS_RESULT] = dn_loss_of(t->options.loss, dn_fold_scales(op->in[t->output]), in[DN_TARGET_INPUT],
                                     in[DN_MASK_INPUT], t->options.class_axis);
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
    const dn_dim *known = dn_known_dims(op->in[ports + DN_TASK_INPUT]);
    dn_training_task task = known ? (dn_training_task)dn_dim_pin(*known) : DN_PREDICT;
    for (int i = 0; i < ports && task == DN_PREDICT; i++) op->out[i] = op->in[i];
    if (task != DN_PREDICT) add_step(op, t, task);
}

static const dn_operator STEP = {"training", 1, 1, DN_ANY, lower_step};

// ---- The model. It shares whatever it does not change with the original.

#define COPY_LIST(arena, list)                                                                               \
    ((list).items = dn_arena_copy(arena, (const void *)(list).items, (list).count, sizeof *(list).items),    \
     (list).capacity = (list).count)

static int add_slot(dn_onnx_model *m, dn_slot slot) {
    slot.graph = m->graph;
    slot.last_use = INT32_MAX;
    return dn_push(&m->arena, &m->slots, slot) ? m->slots.count - 1 : 0;
}

static void add_input(dn_trainer *t, dn_onnx_model *m, int slot) {
    (void)dn_push(&m->arena, &m->graph->inputs, (dn_port){m->slots.items[slot].name, .rank = -1});
    (void)dn_push(&m->arena, &m->graph->input_slots, slot);
    (void)dn_push(&m->arena, &t->step.inputs, slot);
}

// A weight that the file also lists as an input leaves that port a slot which nothing reads.
static int turn_into_input(dn_onnx_model *m, int slot) {
    for (int i = 0; i < m->graph->input_slots.count; i++)
        if (m->graph->input_slots.items[i] == slot)
            m->graph->input_slots.items[i] = add_slot(m, m->slots.items[slot]);
    m->slots.items[slot].initializer = NULL;
    m->slots.items[slot].last_use = INT32_MAX;
    return slot;
}

static void add_ports(dn_trainer *t, dn_onnx_model *m) {
    static const char *const NAMES[DN_STEP_INPUTS] = {"task", "target", "mask", "schedule", "carry"};
    dn_onnx_graph *graph = m->graph;
    int ports = graph->outputs.count;
    for (int i = 0; i < ports; i++) {
        m->slots.items[graph->output_slots.items[i]].last_use = t->step.position;
        (void)dn_push(&m->arena, &t->step.inputs, graph->output_slots.items[i]);
    }
    for (int i = 0; i < DN_STEP_INPUTS; i++) add_input(t, m, add_slot(m, (dn_slot){NAMES[i]}));
    for (int i = 0; i < dn_state_count(t); i++) {
        const dn_weight *weight = &t->weights.items[i / t->width];
        bool is_original = i % t->width == 0 && weight->slot != DN_NO_SLOT;
        add_input(t, m,
                  is_original ? turn_into_input(m, weight->slot) : add_slot(m, (dn_slot){weight->port.name}));
    }

    graph->outputs = (dn_ports){0};
    for (int i = 0; i < ports + DN_STEP_RESULTS + dn_state_count(t); i++) {
        const char *name = i < ports ? dn_trained_graph(t)->outputs.items[i].name : t->step.name;
        (void)dn_push(&m->arena, &t->step.outputs, add_slot(m, (dn_slot){name, .producer = &t->step}));
        (void)dn_push(&m->arena, &graph->outputs, (dn_port){name, .rank = -1});
    }
    graph->output_slots = t->step.outputs;
}

static bool derive(dn_trainer *t, dn_model *model) {
    const dn_onnx_model *original = &t->model->onnx;
    dn_onnx_model *m = &model->onnx;
    dn_arena *arena = &m->arena;
    dn_onnx_graph *graph = m->graph = dn_arena_copy(arena, original->graph, 1, sizeof *graph);
    if (!graph) return false;
    m->slots = original->slots;
    m->nodes = original->nodes;
    COPY_LIST(arena, m->slots);
    COPY_LIST(arena, m->nodes);
    COPY_LIST(arena, graph->nodes);
    COPY_LIST(arena, graph->inputs);
    COPY_LIST(arena, graph->input_slots);
    if (dn_failed(arena->error)) return false;
    for (int i = 0; i < m->slots.count; i++)
        if (m->slots.items[i].graph == original->graph) m->slots.items[i].graph = graph;

    t->step = (dn_onnx_node){"loss", STEP.name, "", .graph = graph, graph->nodes.count, m->nodes.count};
    (void)dn_push(arena, &graph->nodes, &t->step);
    (void)dn_push(arena, &m->nodes, &t->step);
    add_ports(t, m);
    model->catalog = (dn_catalog){m, dn_new(arena, dn_catalog_entry, m->nodes.count),
                                  dn_new(arena, bool, m->slots.count), .unrolls_loops = true};
    if (dn_failed(arena->error)) return false;
    for (int i = 0; i < m->nodes.count; i++) {
        const dn_onnx_node *node = m->nodes.items[i];
        const dn_operator *row = node == &t->step ? &STEP : t->model->catalog.nodes[i].row;
        model->catalog.nodes[i] = (dn_catalog_entry){row, {node->name, node->operator_name}};
    }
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
