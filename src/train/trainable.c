// Which weights train: the verdict on each initializer, then the options.
#include <string.h>

#include "onnx/paths.h"
#include "train/trainer.h"

void dn_add_weight(dn_trainer *t, const char *name, int rank, const int64_t *dims, int slot) {
    (void)dn_push(&t->arena, &t->weights, (dn_weight){dn_port_of(name, DN_FLOAT32, rank, dims), slot});
}

// ---- Patterns

typedef struct search {
    const char *pattern;
    bool at_any_depth;
} search;

static bool matches(const dn_trainer *t, search s, const dn_evidence *e) {
    if (t->is_first_selection) return dn_pattern_matches(s.pattern, e->port.name);
    return dn_path_matches(s.pattern, e->port.name, s.at_any_depth) ||
           dn_path_matches(s.pattern, e->report.path, s.at_any_depth);
}

typedef bool marker(dn_trainer *t, const dn_usage *usage, dn_evidence *e, const char *pattern);

// A pattern starts at the root. Only if that finds nothing may it start at any module, so "head.*" never
// takes "decoder.head.weight" along with "head.weight".
static bool mark_matches(dn_trainer *t, const dn_usage *usage, const char *pattern, marker *mark) {
    bool found = false;
    for (int depth = 0; depth < 2 && !found; depth++)
        for (int i = 0; i < t->revision->initializers.count; i++) {
            dn_evidence *e = t->revision->initializers.items[i];
            if (matches(t, (search){pattern, depth}, e)) found |= mark(t, usage, e, pattern);
        }
    return found;
}

static bool freeze(dn_trainer *t, const dn_usage *usage, dn_evidence *e, const char *pattern) {
    (void)t, (void)usage, (void)pattern;
    return (e->source ? e->source : e)->is_frozen = e->is_frozen = true;
}

static bool add_initializer(dn_trainer *t, dn_evidence *e) {
    if (e->port.type != DN_FLOAT32)
        return dn_fail(t->arena.error, DN_UNSUPPORTED, "weight \"%s\" is %s, and only float32 weights train",
                       e->port.name, dn_type_name(e->port.type));
    if (!e->report.trains) dn_add_weight(t, e->port.name, e->port.rank, e->port.dims, e->slot);
    return e->report.trains = true;
}

// A pattern picks among the weights, and a tied copy stands for its source. A whole name may also pick what
// is fixed, and the file's name for a copy picks that alone.
static bool pick(dn_trainer *t, const dn_usage *usage, dn_evidence *e, const char *pattern) {
    bool is_named = !strcmp(pattern, e->port.name);
    e->is_picked |= is_named || !strcmp(pattern, e->report.path);
    bool may_train = dn_is_weight(e->verdict) || (e->is_picked && e->verdict > DN_IS_OUT_OF_REACH);
    if (!may_train || !usage[e->slot].reaches_loss || e->is_running) return false;
    if (e->source && !is_named) e = e->source;
    return e->is_frozen || add_initializer(t, e);
}

static void pick_weights(dn_trainer *t, const dn_usage *usage) {
    dn_error *error = t->arena.error;
    for (const char *const *name = t->options.frozen; name && *name; name++)
        if (!mark_matches(t, usage, *name, freeze))
            dn_fail(error, DN_INVALID_ARGUMENT, "\"%s\" matches no initializer to freeze", *name);
    if (!t->options.trainable && !t->options.lora_rank) mark_matches(t, usage, "*", pick);
    for (const char *const *name = t->options.trainable; name && *name; name++)
        if (!mark_matches(t, usage, *name, pick))
            dn_fail(error, DN_INVALID_ARGUMENT, "\"%s\" matches no weight that the loss depends on", *name);
}

// ---- LoRA

// The first release adapted only plain weights, whole, and by the file's names.
static bool adapt_if_named(dn_trainer *t, const dn_module *module, const char *pattern) {
    if (!t->is_first_selection) return dn_adapt_if_named(t, module, pattern);
    const char *name = t->model->onnx.slots.items[module->layer.weights].name;
    return module->layer.is_plain && dn_pattern_matches(pattern, name) && dn_adapt_if_named(t, module, name);
}

// Plain weights that something else reads cannot be merged into.
static bool add_adapters(dn_trainer *t, const dn_usage *usage, const dn_modules *modules,
                         const char *pattern) {
    bool found = false;
    for (const dn_module *module = modules->items; module < dn_list_end(modules); module++) {
        const dn_layer *layer = &module->layer;
        bool is_shared = layer->is_plain && usage[layer->weights].read_count != 1;
        if (layer->end->graph == dn_trained_graph(t) && dn_has_output_in_loss(layer->end, usage) &&
            !is_shared)
            found |= adapt_if_named(t, module, pattern);
    }
    return found;
}

static void pick_adapters(dn_trainer *t, const dn_usage *usage) {
    static const char *const EVERY[] = {"*", NULL};
    dn_modules modules = dn_list_modules(&t->arena, &t->model->onnx);
    for (const char *const *name = t->options.lora_targets ? t->options.lora_targets : EVERY; *name; name++)
        if (!add_adapters(t, usage, &modules, *name))
            dn_fail(t->arena.error, DN_INVALID_ARGUMENT,
                    "\"%s\" matches no weight of a MatMul, Gemm or Conv that LoRA can adapt", *name);
}

// ---- In order

// Before version 4 an initializer had to be an input too, so none is added to such a file.
static bool revise(dn_trainer *t) {
    dn_revision *r = t->revision;
    dn_read_origins(r);
    if (t->is_first_selection) return !dn_failed(t->arena.error);
    if ((r->signature.count || dn_is_from_pytorch(r)) && t->model->onnx.ir_version >= 4) {
        dn_untie(r);
        dn_restore_lost(r);
    }
    dn_find_ties(r);
    if (!dn_failed(t->arena.error)) dn_choose_modes(t);
    return dn_order_nodes(r);
}

static void judge_all(dn_revision *r, const dn_usage *usage, bool is_first_selection) {
    for (int i = 0; i < r->initializers.count; i++) {
        dn_evidence *e = r->initializers.items[i];
        e->verdict = dn_judge(r, e, usage[e->slot].uses, is_first_selection);
    }
}

static bool apply_ties(dn_revision *r) {
    for (int i = 0; i < r->initializers.count; i++) {
        dn_evidence *e = r->initializers.items[i];
        if (dn_follows_source(e)) dn_apply_tie(r, e);
    }
    return dn_order_nodes(r);
}

static void check_some_weights(const dn_trainer *t, const dn_onnx_node *obstacle) {
    if (t->weights.count || dn_failed(t->arena.error)) return;
    dn_fail(t->arena.error, DN_INVALID_ARGUMENT, "there are no weights to train");
    if (obstacle)
        dn_error_append(t->arena.error, "; node \"%s\" (%s) passes no gradient", obstacle->name,
                        obstacle->operator_name);
}

bool dn_choose_weights(dn_trainer *t) {
    const dn_onnx_node *obstacle;
    dn_usage *usage = revise(t) ? dn_trace_back(t, &obstacle) : NULL;
    if (!usage) return false;
    judge_all(t->revision, usage, t->is_first_selection);
    pick_weights(t, usage);
    usage = apply_ties(t->revision) ? dn_trace_back(t, &obstacle) : NULL;
    t->has_gradient = dn_new(&t->arena, bool, t->model->onnx.slots.count);
    if (!usage || !t->has_gradient) return false;

    for (int i = 0; i < t->weights.count; i++) t->has_gradient[t->weights.items[i].slot] = true;
    if (t->options.lora_rank) pick_adapters(t, usage);
    check_some_weights(t, obstacle);
    dn_explain_choice(t, usage);
    return !dn_failed(t->arena.error) && dn_trace_forward(t, usage);
}
