// Batch norm and dropout, which act otherwise in a step than in inference. The revision has them in inference
// form, as an export does. Their rows here ask for the task, so each task's plan gets the form that it needs.
#include <string.h>

#include "graph/known.h"
#include "onnx/paths.h"
#include "ops/lowering.h"
#include "ops/operands.h"
#include "train/trainer.h"

enum {
    MEAN_INPUT = 3,
    VARIANCE_INPUT = 4,
    NORM_INPUTS = 5,
    RATIO_INPUT = 1,
    FLAG_INPUT = 2,
    DROPOUT_INPUTS = 3
};

// ---- Lowering

static const dn_trainer *trainer_of(const dn_op *op) {
    const dn_onnx_graph *graph = op->lowering->catalog->model->graph;
    return (const dn_trainer *)graph->nodes.items[graph->nodes.count - 1];
}

dn_training_task dn_task_of(dn_op *op) {
    const dn_trainer *t = trainer_of(op);
    int slot = t->step.inputs.items[dn_trained_graph(t)->outputs.count + DN_TASK_INPUT];
    dn_value *task = &op->lowering->values[slot];
    if (!*task) *task = dn_feed_value(op->lowering, slot);
    const dn_dim *known = *task ? dn_known_dims(*task) : NULL;
    return known ? (dn_training_task)dn_dim_pin(*known) : DN_PREDICT;
}

static void lower_dropout(dn_op *op) {
    dn_training_task task = dn_task_of(op);
    dn_layer_mode mode = trainer_of(op)->options.dropout;
    bool is_step = task == DN_ACCUMULATE || task == DN_UPDATE;
    dn_value in[DROPOUT_INPUTS] = {op->in[0], op->in[RATIO_INPUT], op->in[FLAG_INPUT]};
    if (!is_step || mode != DN_LAYER_AS_EXPORTED)
        in[FLAG_INPUT] = dn_integer(op->g, DN_BOOL, is_step && mode == DN_LAYER_TRAINING);
    if (!in[RATIO_INPUT]) in[RATIO_INPUT] = dn_real(op->g, DN_FLOAT32, dn_attr_real(op, "ratio", 0.5));
    dn_op plain = *op;
    plain.in = in;
    dn_find_operator("Dropout")->lower(&plain);
}

static dn_value moved_toward(dn_op *op, dn_value running, dn_value current) {
    double kept = dn_attr_real(op, "momentum", 0.9F);
    return dn_add(dn_times(running, kept),
                  dn_times(dn_reshape(dn_cast(current, DN_FLOAT32), running->shape), 1 - kept));
}

// As in PyTorch, and unlike in ONNX, the running variance takes the unbiased estimate.
static void normalise_by_batch(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    dn_axes axes = dn_axes_between(0, dn_rank(x)) & ~dn_axis_bit(1);
    dn_shape places = dn_shape_without(x->shape, dn_axis_bit(1));
    dn_dim count = dn_shape_count(&places);
    if (!dn_dim_less(dn_fixed(1), count))
        dn_fail(op->g->error, DN_INVALID_ARGUMENT,
                "batch statistics need more than one value for each channel");
    dn_value mean = dn_mean(x, axes), centered = dn_sub(x, mean),
             variance = dn_mean(dn_mul(centered, centered), axes);
    dn_value standard = dn_mul(centered, dn_inverse_deviation(op, variance, 1e-5F));
    dn_give(op, dn_channel_biased(dn_mul(standard, dn_per_channel(op->in[1], x)), op->in[2]));
    dn_value size = dn_from_dim(op->g, x->type, count);
    op->out[1] = moved_toward(op, op->in[MEAN_INPUT], mean);
    op->out[2] = moved_toward(op, op->in[VARIANCE_INPUT], dn_mul(variance, dn_div(size, dn_plus(size, -1))));
}

static void lower_batch_norm(dn_op *op) {
    dn_training_task task = dn_task_of(op);
    op->out[1] = op->in[MEAN_INPUT];
    op->out[2] = op->in[VARIANCE_INPUT];
    if (task == DN_PREDICT || task == DN_EVALUATE)
        op->out[0] = dn_delegate(op, "BatchNormalization", NORM_INPUTS, op->in);
    else if (dn_expect_rank(op, "the input", op->in[0], 2, DN_MAX_RANK))
        normalise_by_batch(op);
}

// ---- The revision

static void revise_dropout(dn_revision *r, const dn_onnx_node *node) {
    static const dn_operator DROPOUT = {"Dropout", 1, 1, DROPOUT_INPUTS, lower_dropout, .flags = DN_RANDOM};
    r->entries.items[node->index].row = &DROPOUT;
    if (node->inputs.count <= FLAG_INPUT || !dn_can_edit(r, node)) return;
    dn_onnx_node *exported = dn_arena_copy(r->arena, node, 1, sizeof *node);
    if (!exported) return;
    exported->inputs.count = FLAG_INPUT;
    dn_replace_node(r, node, exported);
    dn_drop_if_unread(r, node->inputs.items[FLAG_INPUT]);
}

// Its statistics are initializers, and nothing reads the updated ones that it may give.
static bool has_own_statistics(const dn_revision *r, const dn_onnx_node *node) {
    for (int i = 1; i < node->outputs.count; i++)
        if (node->outputs.items[i] != DN_NO_SLOT && dn_revised_slot(r, node->outputs.items[i])->last_use >= 0)
            return false;
    for (int i = MEAN_INPUT; i <= VARIANCE_INPUT; i++) {
        const dn_evidence *e = dn_evidence_at(r, node, i);
        if (!e || e->port.type != DN_FLOAT32 || !dn_onnx_can_replace(&r->model.onnx, e->tensor)) return false;
    }
    return node->outputs.count > 0 && node->inputs.count == NORM_INPUTS;
}

// torch.export's optimiser clears `training_mode`, and may fold the norm away, but the call still shows it.
static bool was_exported_training(const dn_revision *r, const dn_onnx_node *node) {
    const dn_onnx_node *origin =
        node->message.at ? node : dn_revised_slot(r, node->inputs.items[0])->producer;
    bool gives_statistics = node->opset < 14 && node->outputs.count > 1 && !dn_node_int(node, "is_test", 0);
    return gives_statistics || dn_node_int(node, "training_mode", 0) ||
           dn_matches_any("*batch_norm*_functional*", dn_function_of(r, origin));
}

static void put_in_inference_form(dn_revision *r, dn_onnx_node *node) {
    const dn_attributes given = node->attributes;
    node->attributes = (dn_attributes){0};
    for (const dn_attribute *a = given.items; a < dn_list_end(&given); a++)
        if (strcmp(a->name, "training_mode") != 0) (void)dn_push(r->arena, &node->attributes, *a);
    node->outputs.count = 1;
    if (dn_can_edit(r, node)) dn_edit_node(r, node);
}

static void revise_batch_norm(dn_trainer *t, dn_onnx_node *node) {
    dn_revision *r = t->revision;
    bool was_training = was_exported_training(r, node);
    if (was_training) put_in_inference_form(r, node);
    if (t->options.batch_norm == DN_LAYER_AS_EXPORTED ? !was_training
                                                      : t->options.batch_norm == DN_LAYER_INFERENCE)
        return;
    (void)dn_push(&t->arena, &t->norms, node);
    for (int i = MEAN_INPUT; i <= VARIANCE_INPUT; i++) {
        dn_evidence *statistic = dn_evidence_at(r, node, i);
        if (!statistic->is_running) (void)dn_push(&t->arena, &t->statistics, statistic->slot);
        statistic->is_running = true;
    }
}

static void require_layers(const dn_trainer *t, dn_layer_mode mode, int count, const char *kind) {
    if (mode == DN_LAYER_TRAINING && !count)
        dn_fail(
            t->arena.error, DN_INVALID_ARGUMENT,
            "the file has no %s to train. Exporters remove those for inference: export in training mode, and "
            "with optimize=False or do_constant_folding=False",
            kind);
}

void dn_choose_modes(dn_trainer *t) {
    dn_revision *r = t->revision;
    int dropouts = 0;
    for (int i = 0; i < t->model->onnx.nodes.count; i++) {
        dn_onnx_node *node = t->model->onnx.nodes.items[i];
        bool is_norm = dn_is_among(node, "BatchNormalization") && node->graph == dn_trained_graph(t);
        if (is_norm && has_own_statistics(r, node)) revise_batch_norm(t, node);
        if (dn_is_among(node, "Dropout")) revise_dropout(r, node), dropouts++;
    }
    require_layers(t, t->options.batch_norm, t->norms.count, "batch norm");
    require_layers(t, t->options.dropout, dropouts, "dropout");
}

// ---- The training model

// A layer that is used twice reads, the second time, what it gave the first.
static void chain_statistic(const dn_trainer *t, dn_onnx_model *m, dn_onnx_node *norm, int input,
                            int *latest) {
    int index = 0;
    while (t->statistics.items[index] != norm->inputs.items[input]) index++;
    norm->inputs.items[input] = latest[index];
    latest[index] = dn_add_training_slot(m, (dn_slot){norm->name, .producer = norm});
    m->slots.items[latest[index]].last_use = t->step.position;
    (void)dn_push(&m->arena, &norm->outputs, latest[index]);
}

static void replace_norm(const dn_trainer *t, dn_model *model, const dn_onnx_node *node, int *latest) {
    static const dn_operator BATCH_NORM = {"BatchNormalization", 1, NORM_INPUTS, NORM_INPUTS,
                                           lower_batch_norm};
    dn_onnx_model *m = &model->onnx;
    dn_onnx_node *norm = dn_arena_copy(&m->arena, node, 1, sizeof *node);
    if (!norm) return;
    norm->outputs.count = 1;
    DN_COPY_LIST(&m->arena, norm->inputs);
    DN_COPY_LIST(&m->arena, norm->outputs);
    for (int i = MEAN_INPUT; i <= VARIANCE_INPUT && !dn_failed(m->arena.error); i++)
        chain_statistic(t, m, norm, i, latest);
    m->graph->nodes.items[node->position] = m->nodes.items[node->index] = norm;
    model->catalog.nodes[node->index].row = &BATCH_NORM;
}

void dn_add_batch_statistics(dn_trainer *t, dn_model *model) {
    dn_arena *arena = &model->onnx.arena;
    int first = t->step.inputs.count;
    for (int i = 0; i < t->statistics.count; i++)
        (void)dn_push(arena, &t->step.inputs, t->statistics.items[i]);
    for (int position = 0; t->norms.count && position < t->step.position; position++)
        for (int i = 0; i < t->norms.count && !dn_failed(arena->error); i++)
            if (t->norms.items[i]->position == position)
                replace_norm(t, model, t->norms.items[i], t->step.inputs.items + first);
}
