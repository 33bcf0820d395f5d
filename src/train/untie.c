// Exporters store equal tensors once, and in a fresh network every norm's weight is all ones. Trained as one
// tensor they would stay equal. So each read of an initializer gets a key, which says what the network meant
// there, and reads with different keys get different copies.
//
// TorchScript leaves an alias, an Identity node with the name of the tensor that it merged away. torch.export
// leaves none, but its nodes name their arguments.
#include <string.h>

#include "onnx/paths.h"
#include "onnx/schedule.h"
#include "train/revision.h"

typedef struct read {
    dn_onnx_node *node;
    int input;
    dn_onnx_node *alias; // between the node and the initializer, or NULL
    dn_evidence *stored;
} read;

// ---- Copies

static bool can_copy(const dn_evidence *e) {
    return e && e->tensor->type == DN_FLOAT32 && e->tensor->count;
}

static bool is_alias(const dn_revision *r, const dn_onnx_node *node) {
    if (!node || r->signature.count || !dn_is_among(node, "Identity") || !dn_can_edit(r, node)) return false;
    int output = node->outputs.count == 1 ? node->outputs.items[0] : DN_NO_SLOT;
    return can_copy(dn_evidence_at(r, node, 0)) && node->graph == dn_revised_graph(r) &&
           output != DN_NO_SLOT && dn_revised_slot(r, output)->last_use != INT32_MAX;
}

static dn_evidence *promote_alias(dn_revision *r, dn_onnx_node *alias, dn_tensor *copy) {
    dn_replace_node(r, alias, NULL);
    return dn_make_initializer(r, alias->outputs.items[0], copy);
}

static dn_evidence *copy_for(dn_revision *r, read at, const char *path) {
    dn_tensor *tensor = at.stored->tensor,
              *copy = dn_revision_tensor(r, tensor->rank, tensor->dims, tensor, 0);
    dn_evidence *e = at.alias ? promote_alias(r, at.alias, copy) : dn_add_initializer(r, path, copy);
    if (!e) return NULL;
    e->report.path = path;
    e->reader = at.node;
    e->input = at.input;
    e->is_part = at.stored->is_part;
    e->next_copy = at.stored->next_copy;
    return at.stored->next_copy = e;
}

static dn_evidence *copy_with_key(dn_evidence *stored, const char *key) {
    while (stored && !(stored->key && !strcmp(stored->key, key))) stored = stored->next_copy;
    return stored;
}

static void redirect(dn_revision *r, read at, const dn_evidence *to) {
    dn_onnx_node *node = at.alias ? at.alias : at.node;
    int input = at.alias ? 0 : at.input;
    if (to && node->inputs.items[input] != to->slot) dn_set_input(r, node, input, to->slot);
}

// ---- With torch.export's records

// The parts of a bias of zeros are equal too, though one parameter has them all.
static void untie_declared(dn_revision *r, read at) {
    dn_evidence *stored = at.stored;
    dn_declared *meant = dn_declared_input(r, at.node, at.input, stored);
    bool is_first = at.node == stored->reader && at.input == stored->input;
    if (is_first && !stored->declared) dn_set_declared(stored, meant);
    if (!stored->key) stored->key = stored->declared ? stored->declared->path : "";
    if (meant) meant->is_found = true;

    bool is_own_part = meant && stored->is_part && stored->is_uniform && !is_first;
    dn_evidence *copy = is_own_part ? NULL : copy_with_key(stored, meant ? meant->path : "");
    if (!copy && (copy = copy_for(r, at, meant ? meant->path : "constant"))) {
        copy->key = meant ? meant->path : "";
        copy->declared = meant;
    }
    redirect(r, at, copy);
}

// ---- With the names of nodes

static const char *role_of(const dn_revision *r, const dn_onnx_node *node, int input) {
    const char *leaf = dn_parameter_name(node, input);
    return dn_join_path(r->arena, dn_module_path(r->arena, node), leaf ? leaf : node->operator_name);
}

// TorchScript calls the second use of a module "fc_1". This turns "fc_1.weight" into "fc.weight".
static const char *of_first_use(const dn_revision *r, const char *role) {
    const char *leaf = dn_last_part(role);
    const char *module = dn_without_number(r->arena, role, leaf > role ? (size_t)(leaf - role) - 1 : 0);
    return *module ? dn_join_path(r->arena, module, leaf) : NULL;
}

// Equal matrices in two layers may be a tie or a copy. Only a copy would have brought its bias along.
static bool has_own_bias(const dn_revision *r, const dn_onnx_node *node) {
    const char *pattern = dn_join_path(r->arena, dn_module_path(r->arena, node), "*bias");
    for (int i = 0; i < r->model.onnx.slots.count; i++) {
        const dn_slot *slot = dn_revised_slot(r, i);
        bool was_merged = slot->producer || (r->by_slot.items[i] && r->by_slot.items[i]->is_added);
        if (was_merged && dn_pattern_matches(pattern, slot->name)) return true;
    }
    return false;
}

static dn_verdict verdict_on_copy(const dn_revision *r, read at) {
    if (!at.alias) return dn_is_constant_name(at.stored->port.name) ? DN_UNJUDGED : DN_WAS_MERGED_LATER;
    return at.stored->is_uniform || has_own_bias(r, at.node) ? DN_UNJUDGED : DN_IS_TAKEN_FOR_COPY;
}

// For a tensor with a made-up name, which may be another use of the same module's parameter.
static void untie_by_module(dn_revision *r, read at) {
    dn_evidence *stored = at.stored;
    const char *role = role_of(r, at.node, at.input), *first_use = of_first_use(r, role);
    if (!stored->key && stored->reader) stored->key = role_of(r, stored->reader, stored->input);
    dn_evidence *copy = first_use ? copy_with_key(stored, first_use) : NULL;
    if (!copy && !(at.alias && stored->is_uniform)) copy = copy_with_key(stored, role);
    const char *name = dn_is_constant_name(stored->port.name) ? stored->port.name : role;
    if (!copy && (copy = copy_for(r, at, name))) {
        copy->key = role;
        copy->verdict = verdict_on_copy(r, at);
        if (at.alias) return; // which has become the copy
    }
    redirect(r, at, copy);
}

// Fixed tables that each layer has a copy of may be large, and can stay merged.
static void untie_alias(dn_revision *r, read at) {
    const char *name = dn_revised_slot(r, at.alias->outputs.items[0])->name;
    if (dn_is_generated_name(name))
        untie_by_module(r, at);
    else if (!dn_is_buffer_name(name) || at.stored->is_uniform || dn_is_among(at.node, "BatchNormalization"))
        copy_for(r, at, name);
}

// ---- All reads

// A simplifier removes the aliases. Then a fresh layer's ones or zeros are told apart by their modules.
static void untie_direct_read(dn_revision *r, read at, bool has_aliases) {
    if (!can_copy(at.stored) || at.stored->is_added || !dn_can_edit(r, at.node)) return;
    bool is_in_layer = dn_use_of(&r->model.onnx, at.node, at.input) & DN_USED_IN_LAYER;
    bool is_scale_or_shift = dn_is_among(at.node, "Add Mul") && at.stored->tensor->count > 1 &&
                             !dn_is_buffer_name(at.stored->port.name);
    if (r->signature.count)
        untie_declared(r, at);
    else if (!has_aliases && at.stored->is_uniform && (is_in_layer || is_scale_or_shift))
        untie_by_module(r, at);
}

static void untie_read(dn_revision *r, dn_onnx_node *node, int input, bool has_aliases) {
    int slot = dn_read_slot(node, input);
    const dn_onnx_node *producer = slot == DN_NO_SLOT ? NULL : dn_revised_slot(r, slot)->producer;
    if (is_alias(r, producer))
        untie_alias(r, (read){node, input, r->model.onnx.nodes.items[producer->index],
                              dn_evidence_at(r, producer, 0)});
    else
        untie_direct_read(r, (read){node, input, NULL, dn_evidence_at(r, node, input)}, has_aliases);
}

static void remove_promoted_aliases(dn_revision *r) {
    dn_onnx_graph *graph = dn_revised_graph(r);
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        dn_onnx_node *node = graph->nodes.items[i];
        if (!is_alias(r, node) || !r->by_slot.items[node->outputs.items[0]])
            graph->nodes.items[kept++] = node;
    }
    graph->nodes.count = kept;
}

void dn_untie(dn_revision *r) {
    const dn_onnx_graph *graph = dn_revised_graph(r);
    bool has_aliases = false;
    for (int i = 0; i < graph->nodes.count; i++) has_aliases |= is_alias(r, graph->nodes.items[i]);
    for (int i = 0; i < graph->nodes.count; i++) {
        dn_onnx_node *node = graph->nodes.items[i];
        for (int k = 0; k < dn_read_count(node) && !is_alias(r, node) && !dn_failed(r->arena->error); k++)
            untie_read(r, node, k, has_aliases);
    }
    if (!dn_failed(r->arena->error)) remove_promoted_aliases(r);
}
