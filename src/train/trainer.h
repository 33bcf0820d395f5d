// A trainer is an ordinary session over a model of its own making: the original, with its weights turned into
// inputs and one more node at the end, whose lowering adds the loss, the gradients and the update.
//
// trainable.c picks the weights, adapters.c is LoRA, training_model.c makes that model, trainer.c runs it,
// and checkpoint.c saves it.
#ifndef DN_TRAIN_TRAINER_H
#define DN_TRAIN_TRAINER_H

#include "session/session.h"
#include "train/lora.h"

// Each gets a plan of its own, and leaves the results that it does not make empty.
typedef enum dn_training_task {
    DN_PREDICT,       // the model's outputs
    DN_DIFFERENTIATE, // the loss, the norm, and each gradient in the place of its weight
    DN_ACCUMULATE,    // the loss, the norm, and the sums
    DN_UPDATE,        // the loss, the norm, the weights and the moments
} dn_training_task;

// The training model's inputs are the original's, these, then the state.
enum { DN_TASK_INPUT, DN_TARGET_INPUT, DN_MASK_INPUT, DN_SCHEDULE_INPUT, DN_CARRY_INPUT, DN_STEP_INPUTS };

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

struct dn_trainer {
    dn_onnx_node step; // first, so that lowering finds the rest
    dn_arena arena;
    dn_model *model; // the original
    dn_session *session;
    dn_trainer_options options; // with the defaults filled in, and no strings
    int output;                 // which one the loss takes

    DN_LIST(dn_weight) weights;
    DN_LIST(dn_adapter) adapters;
    bool *has_gradient; // by slot of the original
    dn_slots blocked;   // results in branches that should pass a gradient and cannot

    // For each weight `width` tensors: itself, its moments, and with accumulation the sum of its gradients.
    dn_tensor **state;
    int width;
    int64_t updates, accumulated;

    // During a run.
    dn_training_task task;
    dn_tensor **feeds, **results;
    bool *is_remote; // by state
};

static inline const dn_onnx_graph *dn_trained_graph(const dn_trainer *t) {
    return t->model->onnx.graph;
}
static inline int dn_state_count(const dn_trainer *t) {
    return t->weights.count * t->width;
}
static inline int dn_state_index(const dn_trainer *t, int weight, int part) {
    return weight * t->width + part;
}

static inline dn_tensor **dn_step_results(const dn_trainer *t) {
    return t->results + dn_trained_graph(t)->outputs.count;
}
// Among the results of DN_DIFFERENTIATE.
static inline dn_tensor *dn_gradient_result(const dn_trainer *t, int weight) {
    return dn_step_results(t)[DN_STEP_RESULTS + dn_state_index(t, weight, 0)];
}

// All report to the error of the trainer's arena.
bool dn_choose_weights(dn_trainer *t, const dn_trainer_options *given);
bool dn_refuse_obstacle(const dn_onnx_node *node, dn_error *error); // false
void dn_add_weight(dn_trainer *t, const char *name, int rank, const int64_t *dims, int slot);
dn_model *dn_make_training_model(dn_trainer *t);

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
