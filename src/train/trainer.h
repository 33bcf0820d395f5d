// A trainer is an ordinary session over a model of its own making: the original, with its weights turned into
// inputs and one more node at the end, whose lowering adds the loss, the gradients and the update.
//
// options.c settles the options, revision.h undoes what an exporter did to the parameters, trainable.c picks
// the weights, reach.c follows their gradients, modes.c has batch norm and dropout, adapters.c is LoRA,
// training_model.c makes that model, trainer.c sets it up, steps.c runs it, and checkpoint.c and export.c
// save it.
#ifndef DN_TRAIN_TRAINER_H
#define DN_TRAIN_TRAINER_H

#include "session/session.h"
#include "train/lora.h"
#include "train/revision.h"

// Each gets a plan of its own, and leaves the results that it does not make empty.
typedef enum dn_training_task {
    DN_PREDICT,       // the model's outputs
    DN_DIFFERENTIATE, // the loss, the norm, and each gradient in the place of its weight
    DN_ACCUMULATE,    // the loss, the norm, the sums and the statistics
    DN_UPDATE,        // the loss, the norm, the weights, the moments and the statistics
    DN_EVALUATE,      // the loss
} dn_training_task;

// The training model's inputs are the original's, a target and a mask for each term, these, then the state.
enum { DN_TASK_INPUT, DN_SCHEDULE_INPUT, DN_CARRY_INPUT, DN_STEP_INPUTS };

// Its outputs are the original's, these, then the state.
enum { DN_LOSS_RESULT, DN_NORM_RESULT, DN_STEP_RESULTS };

typedef struct dn_weight {
    dn_port port;
    int slot; // in the original model, or DN_NO_SLOT for an adapter's
} dn_weight;

typedef struct dn_adapter {
    const dn_module *module;
    int first_weight; // A, which B follows
    dn_side_path path;
} dn_adapter;

typedef struct dn_term {
    dn_loss_term settings; // with the defaults filled in
    int output;
    dn_tensor *class_weights; // or NULL
} dn_term;

// What the caller gave, which lasts as long as the trainer.
typedef struct dn_trainer_setup {
    dn_arena arena;
    dn_model *original;
    DN_LIST(dn_term) terms;
    bool names_outputs;
    dn_arena first_arena; // after a restore has made the trainer anew, for the ports that were handed out
} dn_trainer_setup;

struct dn_trainer {
    dn_onnx_node step; // first, so that lowering finds the rest
    dn_trainer_setup setup;
    dn_trainer_options options; // with the defaults filled in, and no `output` or `losses`

    // The weights are chosen as in the first release, for one of its checkpoints, and nothing is revised.
    bool is_first_selection;

    dn_arena arena;
    dn_revision *revision;
    dn_model *model; // the revision's
    dn_session *session;
    const char *warning;

    DN_LIST(dn_weight) weights;
    DN_LIST(dn_adapter) adapters;
    dn_slots statistics;                 // the running ones that steps update
    DN_LIST(const dn_onnx_node *) norms; // that take the batch's statistics
    bool *has_gradient;                  // by slot of the revision
    dn_slots blocked;                    // results in branches that should pass a gradient and cannot

    // For each weight `width` tensors: itself, its moments, and with accumulation the sum of its gradients.
    // The statistics follow.
    dn_tensor **state;
    int width;
    int64_t updates, accumulated;

    // During a run.
    dn_training_task task;
    uint64_t random_state; // the session's, from before the run
    dn_tensor **feeds, **results;
    bool *is_remote; // by state
};

static inline const dn_onnx_graph *dn_trained_graph(const dn_trainer *t) {
    return t->model->onnx.graph;
}
static inline int dn_first_statistic(const dn_trainer *t) {
    return t->weights.count * t->width;
}
static inline int dn_state_count(const dn_trainer *t) {
    return dn_first_statistic(t) + t->statistics.count;
}
static inline int dn_state_index(const dn_trainer *t, int weight, int part) {
    return weight * t->width + part;
}

static inline dn_tensor **dn_step_results(const dn_trainer *t) {
    return t->results + dn_trained_graph(t)->outputs.count;
}
static inline double dn_result_loss(const dn_trainer *t) {
    return *(const float *)dn_step_results(t)[DN_LOSS_RESULT]->data;
}
// Among the results of DN_DIFFERENTIATE.
static inline dn_tensor *dn_gradient_result(const dn_trainer *t, int weight) {
    return dn_step_results(t)[DN_STEP_RESULTS + dn_state_index(t, weight, 0)];
}

// The initializer that a tensor of the state starts as, or DN_NO_SLOT.
static inline int dn_state_slot(const dn_trainer *t, int index) {
    if (index >= dn_first_statistic(t)) return t->statistics.items[index - dn_first_statistic(t)];
    return index % t->width ? DN_NO_SLOT : t->weights.items[index / t->width].slot;
}
static inline const dn_port *dn_state_port(const dn_trainer *t, int index) {
    return index < dn_first_statistic(t) ? &t->weights.items[index / t->width].port
                                         : &t->revision->by_slot.items[dn_state_slot(t, index)]->port;
}

// ---- Setting up. All report to the error of the trainer's arena.

bool dn_settle_options(dn_trainer *t, const dn_trainer_options *given);
bool dn_check_number(const char *name, double value, double limit, dn_error *error);

// Makes the trainer anew with the other selection of weights, and lets `fill` give it its state. If either
// fails, the trainer stays as it was.
void dn_switch_selection(dn_trainer *t, void (*fill)(dn_trainer *t, const dn_safetensors *file),
                         const dn_safetensors *file);

// How the main graph uses a value.
typedef struct dn_usage {
    bool reaches_loss, reaches_output;
    unsigned uses; // dn_use
    int read_count;
} dn_usage;

// By slot. `obstacle` takes the node nearest the loss that passes no gradient, if there is one.
dn_usage *dn_trace_back(dn_trainer *t, const dn_onnx_node **obstacle);
bool dn_has_output_in_loss(const dn_onnx_node *node, const dn_usage *usage);

// Spreads `has_gradient` from the weights to the loss.
bool dn_trace_forward(dn_trainer *t, dn_usage *usage);
bool dn_refuse_obstacle(const dn_onnx_node *node, dn_error *error); // false

bool dn_choose_weights(dn_trainer *t);
void dn_add_weight(dn_trainer *t, const char *name, int rank, const int64_t *dims, int slot);
void dn_explain_choice(dn_trainer *t, const dn_usage *usage);
dn_model *dn_make_training_model(dn_trainer *t);

// ---- modes.c

// Puts the revision's batch norms and dropouts in inference form, and notes which are to train.
void dn_choose_modes(dn_trainer *t);

// For the training model: gives the step node each statistic's new value as a last input.
void dn_add_batch_statistics(dn_trainer *t, dn_model *model);
int dn_add_training_slot(dn_onnx_model *m, dn_slot slot);

// Of the trainer whose model is being lowered. The plan is guarded on it.
dn_training_task dn_task_of(dn_op *op);

// ---- adapters.c

// Adds an adapter if the pattern names the module, and tells whether it does.
bool dn_adapt_if_named(dn_trainer *t, const dn_module *module, const char *pattern);
void dn_start_adapter(dn_trainer *t, const dn_adapter *adapter);

// For the training model, whose state is in these slots. It also lets gradients through dynamic quantisation.
void dn_add_side_paths(dn_trainer *t, dn_catalog *catalog, const int *state_slots);

// The present factors, for an export.
dn_joined_list dn_join_adapters(const dn_trainer *t, dn_arena *arena);

// ---- The halves of a run, between which a host runs the session from `feeds` to `results`

bool dn_trainer_begin(dn_trainer *t, dn_training_task task, const dn_batch *batch, dn_error *error);

// Once a session on a GPU has run, asks for the results that the task's end will read.
bool dn_trainer_fetch_results(dn_trainer *t, dn_error *error);

// The same for the state, before an export or a save. The copies last until dn_trainer_end.
bool dn_trainer_fetch_state(dn_trainer *t, dn_error *error);

// Takes in a step's results, whose loss and norm must be at hand.
dn_step_report dn_trainer_adopt(dn_trainer *t);

// Releases the feeds, the results and any fetched copies.
void dn_trainer_end(dn_trainer *t);

#endif
