// Where initializers come from. torch.export records three things: the module's parameters and buffers, the
// values from which the optimiser folded an initializer, and for each node the call that it is part of:
//
//     %linear : [num_users=1] = call_function[target=torch.ops.aten.linear.default](args = (%x,
//     %p_fc_weight), ...)
#include <string.h>

#include "onnx/fields.h"
#include "onnx/paths.h"
#include "train/revision.h"

enum { GRAPH_VALUE_INFO = 13, GRAPH_METADATA = 16, VALUE_INFO_METADATA = 4 };
enum { MAX_ARGUMENTS = 8 }; // that are looked at

bool dn_is_from_pytorch(const dn_revision *r) {
    return dn_message_is(dn_field_of(r->file, MODEL_PRODUCER), "pytorch");
}

// ---- Reading the records

static const char *after(const char *text, const char *mark) {
    size_t length = strlen(mark);
    for (; *text; text++)
        if (!strncmp(text, mark, length)) return text + length;
    return text;
}

// Up to the first of these characters.
static const char *word_at(const dn_revision *r, const char *text, const char *ends) {
    size_t length = 0;
    while (!strchr(ends, text[length])) length++;
    const char *word = dn_arena_string(r->arena, text, length);
    return word ? word : "";
}

static dn_declared *find_declared(const dn_revision *r, const char *name, bool is_placeholder) {
    for (dn_declared *d = r->signature.items; d < dn_list_end(&r->signature); d++)
        if (!strcmp(is_placeholder ? d->placeholder : d->path, name)) return d;
    return NULL;
}

// An entry is "p_fc_weight: PARAMETER target='fc.weight'" on a line, or in older files
// "...(name='p_fc_weight'), target='fc.weight'". Buffers start with "b_", and other constants with "c_".
static void read_signature(dn_revision *r) {
    const char *key = "pkg.torch.export.ExportedProgram.graph_signature";
    for (const char *at = dn_metadata(r->arena, r->graph, GRAPH_METADATA, key); *at; at++) {
        bool starts_name = (*at == '\n' || *at == '\'') && at[1] && strchr("pbc", at[1]) && at[2] == '_';
        if (!starts_name) continue;
        const char *placeholder = word_at(r, at + 1, ":'"), *target = after(at, "target='");
        if (!*target) return;
        (void)dn_push(r->arena, &r->signature,
                      (dn_declared){placeholder, word_at(r, target, "'"), at[1] == 'p'});
        at = target;
    }
}

void dn_set_declared(dn_evidence *e, dn_declared *declared) {
    e->declared = declared;
    if (declared) e->report.path = declared->path;
}

// The list is as "['fc.weight', 'val_3']". A parameter among the sources counts for more than a buffer.
static void read_sources(const dn_revision *r, dn_evidence *e, const char *list) {
    for (; *(list = after(list, "'")); list = after(list, "'")) {
        const char *name = word_at(r, list, "'");
        dn_declared *source = find_declared(r, name, false);
        e->is_part |= dn_matches_any(DN_PART_NAMES, name);
        if (!source) continue;
        source->is_stored = source->is_found = true;
        if (!e->declared || (source->is_parameter && !e->declared->is_parameter)) dn_set_declared(e, source);
    }
}

static void read_folds(const dn_revision *r) {
    dn_message graph = {r->graph.at, r->graph.end, r->arena->error};
    DN_FOR_FIELDS (f, graph) {
        if (f.number != GRAPH_VALUE_INFO) continue;
        const char *list =
            dn_metadata(r->arena, f.bytes, VALUE_INFO_METADATA, "pkg.onnxscript.optimizer.folded_from");
        dn_message name = dn_field_of(f.bytes, PORT_NAME);
        for (int i = 0; *list && i < r->initializers.count; i++) {
            dn_evidence *e = r->initializers.items[i];
            if (!dn_message_is(name, e->port.name)) continue;
            e->is_part = dn_matches_any(DN_PART_NAMES, e->port.name);
            read_sources(r, e, list);
        }
    }
}

// ---- Calls

typedef struct call {
    const char *function;
    dn_declared *arguments[MAX_ARGUMENTS]; // the parameters and buffers among them
    int count;
} call;

static call call_of(const dn_revision *r, const dn_onnx_node *node) {
    const char *text = after(dn_node_metadata(r->arena, node, "pkg.torch.onnx.fx_node"), "aten.");
    call c = {word_at(r, text, "]")};
    while (*(text = after(text, "%")) && c.count < MAX_ARGUMENTS) {
        dn_declared *argument = text[1] == '_' ? find_declared(r, word_at(r, text, ",)]"), true) : NULL;
        if (argument) c.arguments[c.count++] = argument;
    }
    return c;
}

const char *dn_function_of(const dn_revision *r, const dn_onnx_node *node) {
    return call_of(r, node).function;
}

static bool has_role(const dn_declared *d, const char *role) {
    const char *leaf = dn_last_part(d->path);
    return *after(leaf, role) ||
           (strlen(leaf) >= strlen(role) && !strcmp(leaf + strlen(leaf) - strlen(role), role));
}

static dn_declared *argument_named(const call *c, const char *role) {
    for (int i = 0; role && i < c->count; i++)
        if (has_role(c->arguments[i], role)) return c->arguments[i];
    return NULL;
}

dn_declared *dn_argument_named(const dn_revision *r, const dn_onnx_node *node, const char *role) {
    call c = call_of(r, node);
    return argument_named(&c, role);
}

// A layer's function takes its weight, bias and statistics in that order, whatever the module calls them.
static dn_declared *argument_for(const call *c, const dn_onnx_node *node, int input) {
    const char *role = dn_parameter_name(node, input);
    if (!dn_matches_any("*norm* conv* linear* lstm* gru* rnn*", c->function))
        return c->count == 1 ? c->arguments[0] : argument_named(c, role);
    bool is_helper =
        dn_is_among(node, "InstanceNormalization") && dn_matches_any("*group_norm*", c->function);
    if (is_helper || !role) return NULL;
    int place = dn_is_among(node, "Add") ? 1 : dn_is_among(node, "Mul") ? 0 : input - 1;
    dn_declared *named = argument_named(c, role), *placed = place < c->count ? c->arguments[place] : NULL;
    if (named || !placed) return named;
    return dn_matches_any("*weight* *bias* running_*", dn_last_part(placed->path)) ? NULL : placed;
}

// A node that the optimiser made has no records, and belongs with the one that reads it.
static const char *module_of(const dn_revision *r, const dn_onnx_node *node) {
    const dn_onnx_graph *graph = node->graph;
    for (int i = node->position + 1;
         i < graph->nodes.count && node->outputs.count && !*dn_function_of(r, node); i++)
        for (int k = 0; k < graph->nodes.items[i]->inputs.count; k++)
            if (graph->nodes.items[i]->inputs.items[k] == node->outputs.items[0])
                return module_of(r, graph->nodes.items[i]);
    return dn_module_path(r->arena, node);
}

// A parameter that was reshaped before the call is not among its arguments. Then the best guess is the one of
// the node's module with the same name as the parameter that the initializer was made for.
static dn_declared *namesake_in_module(const dn_revision *r, const dn_onnx_node *node,
                                       const dn_declared *own) {
    dn_declared *found =
        find_declared(r, dn_join_path(r->arena, module_of(r, node), dn_last_part(own->path)), false);
    return found && !found->is_mentioned && (found == own || !found->is_stored) ? found : NULL;
}

bool dn_has_absorbed_norm(const dn_revision *r, const dn_onnx_node *node) {
    return dn_is_among(node, "Conv ConvTranspose Gemm") &&
           dn_matches_any("*batch_norm*", dn_function_of(r, node));
}

dn_declared *dn_declared_input(const dn_revision *r, const dn_onnx_node *node, int input,
                               const dn_evidence *stored) {
    call c = call_of(r, node);
    dn_declared *own = stored->declared, *meant = argument_for(&c, node, input);
    if (dn_has_absorbed_norm(r, node)) return own; // the call is the norm's
    if (meant && (meant == own || !meant->is_stored)) return meant;
    if (!own) return NULL;
    if ((meant = namesake_in_module(r, node, own))) return meant;
    bool is_folded = strcmp(own->path, stored->port.name) != 0;
    bool is_only_claim = node == stored->reader && (is_folded || !own->is_mentioned);
    return is_only_claim || !stored->is_uniform ? own : NULL;
}

// ---- Readers

// A tied weight is listed under the name of each layer that has it, though the calls use only one.
static void note_reads(const dn_revision *r, const dn_onnx_node *node) {
    call c = r->signature.count ? call_of(r, node) : (call){0};
    for (int i = 0; i < c.count; i++) c.arguments[i]->is_mentioned = true;
    const char *weight = c.count ? dn_join_path(r->arena, dn_module_path(r->arena, node), "weight") : "";
    dn_declared *alias = find_declared(r, weight, false), *used = argument_named(&c, "weight");
    if (alias && used && alias != used) alias->is_found = true;

    for (int i = 0; i < node->inputs.count && !dn_is_among(node, "Identity"); i++) {
        dn_evidence *e = dn_evidence_at(r, node, i);
        if (!e || e->reader) continue;
        e->reader = node;
        e->input = i;
        if (!e->declared) e->report.path = dn_input_path(r->arena, &r->model.onnx, node, i);
    }
}

// In an export of a revision, the second part of a parameter has its name and a number.
static void find_whole(const dn_revision *r, dn_evidence *e) {
    const char *name = e->port.name;
    dn_set_declared(e, find_declared(r, dn_without_number(r->arena, name, strlen(name)), false));
    e->is_part = e->declared != NULL;
}

void dn_read_origins(dn_revision *r) {
    read_signature(r);
    for (int i = 0; i < r->initializers.count; i++) {
        dn_evidence *e = r->initializers.items[i];
        dn_set_declared(e, find_declared(r, e->port.name, false));
        if (!e->declared && r->signature.count) find_whole(r, e);
        if (e->declared) e->declared->is_stored = e->declared->is_found = true;
    }
    if (r->signature.count) read_folds(r);
    for (int i = 0; i < r->model.onnx.nodes.count; i++) note_reads(r, r->model.onnx.nodes.items[i]);
}
