// The model's file, with the revision's nodes and the present weights.
#include "train/trainer.h"

typedef struct exporter {
    const dn_trainer *t;
    dn_joined_list adapters;
} exporter;

// NULL for an initializer that never changes.
static dn_tensor *state_of(const dn_trainer *t, const dn_evidence *e) {
    for (int i = 0; i < dn_state_count(t); i++)
        if (dn_state_slot(t, i) == e->slot) return t->state[i];
    return NULL;
}

static dn_tensor *present_value(const void *context, dn_tensor *original, dn_error *error) {
    const exporter *x = context;
    const dn_trainer *t = x->t;
    for (int i = 0; i < t->revision->initializers.count; i++) {
        const dn_evidence *e = t->revision->initializers.items[i];
        if (e->tensor != original) continue;
        if (dn_follows_source(e)) return dn_tied_value(e, state_of(t, e->source), error);
        if (state_of(t, e)) return dn_tensor_retain(state_of(t, e));
    }
    return dn_merged_weights(&t->model->onnx, &x->adapters, original, error);
}

static bool edit_field(dn_writer *w, dn_message_kind kind, dn_field field) {
    const exporter *x = w->context;
    return dn_put_side_nodes(w, kind, field, &x->adapters) ||
           dn_put_revised_field(x->t->revision, w, kind, field);
}

dn_status dn_trainer_export(dn_trainer *t, dn_tensor **file, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_arena arena = {t->arena.heap, error};
    exporter e = {t, dn_join_adapters(t, &arena)};
    *file = dn_onnx_write(&t->model->onnx, present_value, edit_field, &e, error);
    dn_release_factors(&e.adapters);
    dn_arena_free(&arena);
    return error->status;
}
