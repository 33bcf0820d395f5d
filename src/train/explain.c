// Why each initializer trains or does not, and the one warning about what the file could not settle.
#include "base/text.h"
#include "train/trainer.h"

enum { MAX_NAMES = 3 }; // in each part of the warning

// ---- Reasons

static bool is_adapted(const dn_trainer *t, const dn_evidence *e) {
    for (int i = 0; i < t->adapters.count; i++)
        if (t->adapters.items[i].module->layer.weights == e->slot) return true;
    return false;
}

static const char *tie_text(dn_trainer *t, const dn_evidence *e) {
    dn_text text = {&t->arena};
    dn_print(&text, "it is tied to %s, and follows that", e->source->port.name);
    return dn_string(&text);
}

static const char *reason_for(dn_trainer *t, const dn_usage *usage, const dn_evidence *e) {
    if (e->report.trains) return e->is_picked ? "`trainable` names it" : dn_verdict_text(e->verdict);
    if (dn_follows_source(e)) return tie_text(t, e);
    if (e->is_running) return "it is a running statistic, which each step updates";
    if (is_adapted(t, e)) return "LoRA adapts it";
    if (!dn_is_weight(e->verdict)) return dn_verdict_text(e->verdict);
    if (e->is_frozen || (e->source && e->source->is_frozen)) return "`frozen` names it";
    return usage[e->slot].reaches_loss ? "`trainable` does not name it" : "the loss does not depend on it";
}

// ---- The warning

typedef struct name_list {
    dn_text *text;
    int count;
} name_list;

static void add_name(name_list *list, const char *name) {
    const char *before = list->count ? ", " : list->text->length ? ". " : "";
    if (list->count++ < MAX_NAMES) dn_print(list->text, "%s\"%s\"", before, name);
}

static void end_list(name_list *list, const char *remark, const char *advice) {
    if (list->count > MAX_NAMES) dn_print(list->text, " and %d more", list->count - MAX_NAMES);
    if (list->count) dn_print(list->text, ": %s%s", remark, advice);
    list->count = 0;
}

static const char *advice_for(const dn_revision *r, dn_verdict verdict) {
    if (verdict == DN_IS_UNDECLARED) return "; name it in `frozen` if it should not train";
    if (verdict == DN_WAS_MERGED_LATER) return "; train the exporter's own file";
    return r->signature.count ? "; export with optimize=False" : "; export with do_constant_folding=False";
}

static void warn_of_doubts(const dn_revision *r, name_list *list) {
    for (dn_verdict doubt = DN_IS_UNDECLARED; doubt < DN_VERDICT_COUNT; doubt++) {
        for (int i = 0; i < r->initializers.count; i++) {
            const dn_evidence *e = r->initializers.items[i];
            if (e->verdict == doubt && e->report.trains && !e->is_picked) add_name(list, e->report.path);
        }
        end_list(list, dn_verdict_text(doubt), advice_for(r, doubt));
    }
}

static void warn_of_missing(const dn_revision *r, name_list *list) {
    for (const dn_declared *d = r->signature.items; d < dn_list_end(&r->signature); d++)
        if (d->is_parameter && !d->is_found) add_name(list, d->path);
    end_list(list, "the file lacks this parameter, which is unused or was folded away",
             advice_for(r, DN_UNJUDGED));
}

static void warn_of_other_outputs(const dn_revision *r, const dn_usage *usage, name_list *list) {
    for (int i = 0; i < r->initializers.count; i++) {
        const dn_evidence *e = r->initializers.items[i];
        bool is_left_out = usage[e->slot].reaches_output && !usage[e->slot].reaches_loss;
        if (is_left_out && dn_is_weight(e->verdict) && !e->is_frozen) add_name(list, e->report.path);
    }
    end_list(list, "it does not train, since it leads only to an output with no loss",
             "; give `loss` a term for each");
}

void dn_explain_choice(dn_trainer *t, const dn_usage *usage) {
    const dn_revision *r = t->revision;
    dn_text warning = {&t->arena};
    name_list list = {&warning};
    bool wants_every_weight = !t->options.trainable && !t->options.lora_rank && !t->is_first_selection;
    for (int i = 0; i < r->initializers.count; i++)
        r->initializers.items[i]->report.reason = reason_for(t, usage, r->initializers.items[i]);
    warn_of_doubts(r, &list);
    if (wants_every_weight) warn_of_missing(r, &list);
    if (wants_every_weight && !t->setup.names_outputs) warn_of_other_outputs(r, usage, &list);
    t->warning = dn_string(&warning);
}

int dn_trainer_initializer_count(const dn_trainer *t) {
    return t->revision->initializers.count;
}

const dn_initializer_report *dn_trainer_initializer(const dn_trainer *t, int index) {
    return index >= 0 && index < dn_trainer_initializer_count(t)
               ? &t->revision->initializers.items[index]->report
               : NULL;
}

const char *dn_trainer_warning(const dn_trainer *t) {
    return t->warning;
}
