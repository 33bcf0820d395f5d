// Editing a copy of a model, and writing the edits into its file.
#include "train/revision.h"

#include <string.h>

#include "base/text.h"
#include "onnx/fields.h"
#include "onnx/schedule.h"

// ---- The copy

bool dn_copy_main_graph(dn_arena *arena, dn_onnx_model *m) {
    const dn_onnx_graph *original = m->graph;
    m->graph = dn_arena_copy(arena, original, 1, sizeof *original);
    if (!m->graph) return false;
    DN_COPY_LIST(arena, m->slots);
    DN_COPY_LIST(arena, m->nodes);
    DN_COPY_LIST(arena, m->graph->nodes);
    for (int i = 0; m->slots.items && i < m->slots.count; i++)
        if (m->slots.items[i].graph == original) m->slots.items[i].graph = m->graph;
    return !dn_failed(arena->error);
}

dn_port dn_port_of(const char *name, dn_type type, int rank, const int64_t *dims) {
    static const char *const UNNAMED[DN_MAX_RANK] = {"", "", "", "", "", "", "", "", "", ""};
    return (dn_port){name, type, rank, dims, UNNAMED};
}

static dn_evidence *note_initializer(dn_revision *r, int index) {
    const dn_slot *slot = dn_revised_slot(r, index);
    dn_tensor *tensor = slot->initializer;
    dn_evidence *e = dn_new(r->arena, dn_evidence, 1);
    if (!e || !dn_push(r->arena, &r->initializers, e)) return NULL;
    *e = (dn_evidence){{&e->port, slot->name},
                       dn_port_of(slot->name, tensor->type, tensor->rank, tensor->dims),
                       index,
                       tensor};
    dn_summarise_values(e, r->arena->error);
    return r->by_slot.items[index] = e;
}

static void copy_node(dn_revision *r, dn_onnx_node **place) {
    dn_onnx_model *m = &r->model.onnx;
    dn_onnx_node *node = dn_arena_copy(r->arena, *place, 1, sizeof *node);
    if (!node) return;
    node->graph = m->graph;
    DN_COPY_LIST(r->arena, node->inputs);
    *place = m->nodes.items[node->index] = node;
    for (int i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i] != DN_NO_SLOT) dn_revised_slot(r, node->outputs.items[i])->producer = node;
}

bool dn_begin_revision(dn_revision *r, dn_arena *arena, const dn_model *original) {
    *r = (dn_revision){*original, arena};
    dn_onnx_model *m = &r->model.onnx;
    if (!dn_copy_main_graph(arena, m)) return false;
    DN_COPY_LIST(arena, m->places);
    r->by_slot.items = dn_new(arena, dn_evidence *, m->slots.count);
    r->by_slot.count = r->by_slot.capacity = m->slots.count;
    r->entries.items = original->catalog.nodes;
    r->entries.count = m->nodes.count;
    DN_COPY_LIST(arena, r->entries);
    r->model.catalog = (dn_catalog){m, r->entries.items};
    r->file = (dn_message){m->outline.data, m->outline.data + m->outline.size};
    r->graph = dn_field_of(r->file, MODEL_GRAPH);
    for (int i = 0; i < m->graph->nodes.count && !dn_failed(arena->error); i++)
        copy_node(r, &m->graph->nodes.items[i]);
    for (int i = 0; i < m->slots.count && !dn_failed(arena->error); i++)
        if (m->slots.items[i].initializer) note_initializer(r, i);
    return !dn_failed(arena->error);
}

void dn_free_revision(dn_revision *r) {
    for (int i = 0; r && i < r->tensors.count; i++) dn_tensor_release(r->tensors.items[i]);
}

bool dn_order_nodes(dn_revision *r) {
    dn_onnx_model *m = &r->model.onnx;
    for (dn_slot *slot = m->slots.items; slot < dn_list_end(&m->slots); slot++)
        if (slot->graph == m->graph && slot->last_use != INT32_MAX) slot->last_use = -1;
    return !dn_failed(r->arena->error) && dn_schedule(m, m->graph, r->arena);
}

dn_evidence *dn_evidence_at(const dn_revision *r, const dn_onnx_node *node, int input) {
    int slot = input < node->inputs.count ? node->inputs.items[input] : DN_NO_SLOT;
    return slot == DN_NO_SLOT ? NULL : r->by_slot.items[slot];
}

// ---- Editing

dn_tensor *dn_new_filled(dn_heap *heap, int rank, const int64_t *dims, dn_tensor *from, float fill,
                         dn_error *error) {
    if (dn_failed(error) || (from && !dn_tensor_pin(from, error))) return NULL;
    dn_tensor *tensor = dn_tensor_new(heap, DN_FLOAT32, rank, dims, error);
    for (size_t i = 0; tensor && i < tensor->count; i++)
        ((float *)tensor->data)[i] = from ? ((const float *)from->data)[i] : fill;
    if (from) dn_tensor_unpin(from);
    return tensor;
}

dn_tensor *dn_revision_tensor(dn_revision *r, int rank, const int64_t *dims, dn_tensor *from, float fill) {
    dn_tensor *tensor = dn_new_filled(r->arena->heap, rank, dims, from, fill, r->arena->error);
    if (tensor) tensor->is_weight = true;
    if (tensor && dn_push(r->arena, &r->tensors, tensor)) return tensor;
    dn_tensor_release(tensor);
    return NULL;
}

static bool is_taken(const dn_revision *r, const char *name) {
    for (int i = 0; i < r->model.onnx.slots.count; i++)
        if (!strcmp(dn_revised_slot(r, i)->name, name)) return true;
    return false;
}

// After a failure it gives slot 0.
int dn_add_value(dn_revision *r, const char *name) {
    dn_slot slot = {name, dn_revised_graph(r), .last_use = -1};
    for (int number = 1; is_taken(r, slot.name) && !dn_failed(r->arena->error); number++) {
        dn_text numbered = {r->arena};
        dn_print(&numbered, "%s_%d", name, number);
        slot.name = dn_string(&numbered);
    }
    bool is_added = dn_push(r->arena, &r->by_slot, NULL) && dn_push(r->arena, &r->model.onnx.slots, slot);
    return is_added ? r->model.onnx.slots.count - 1 : 0;
}

// A place past the end of the file keeps the places in order, and marks the tensor as one that is written.
dn_evidence *dn_make_initializer(dn_revision *r, int slot, dn_tensor *tensor) {
    dn_onnx_model *m = &r->model.onnx;
    dn_tensor_place place = {r->file.end, {tensor}};
    if (dn_failed(r->arena->error) || !dn_push(r->arena, &m->places, place)) return NULL;
    dn_revised_slot(r, slot)->initializer = tensor;
    dn_revised_slot(r, slot)->producer = NULL;
    dn_evidence *e = note_initializer(r, slot);
    if (e) e->is_added = true;
    return e;
}

dn_evidence *dn_add_initializer(dn_revision *r, const char *path, dn_tensor *tensor) {
    dn_evidence *e = dn_make_initializer(r, dn_add_value(r, path), tensor);
    if (e) e->report.path = path;
    return e;
}

static dn_node_edit *edit_of(const dn_revision *r, const uint8_t *message) {
    for (int i = r->edits.count - 1; i >= 0; i--)
        if (r->edits.items[i].message == message) return &r->edits.items[i];
    return NULL;
}

bool dn_can_edit(const dn_revision *r, const dn_onnx_node *node) {
    return node->message.at && r->graph.at <= node->message.at && node->message.at < r->graph.end;
}

dn_node_edit *dn_edit_node(dn_revision *r, const dn_onnx_node *node) {
    assert(dn_can_edit(r, node));
    if (!edit_of(r, node->message.at))
        (void)dn_push(r->arena, &r->edits, (dn_node_edit){node->message.at, node});
    return edit_of(r, node->message.at);
}

void dn_replace_node(dn_revision *r, const dn_onnx_node *node, const dn_onnx_node *replacement) {
    dn_node_edit *edit = dn_edit_node(r, node);
    if (edit) edit->node = replacement;
}

void dn_set_input(dn_revision *r, dn_onnx_node *node, int input, int slot) {
    if (input < node->inputs.count)
        node->inputs.items[input] = slot;
    else
        (void)dn_push(r->arena, &node->inputs, slot);
    if (node->message.at) dn_edit_node(r, node);
}

static bool is_read_in_export(const dn_revision *r, int slot) {
    const dn_onnx_model *m = &r->model.onnx;
    for (int i = 0; i < m->graph->input_slots.count; i++)
        if (m->graph->input_slots.items[i] == slot) return true;
    for (int i = 0; i < m->nodes.count; i++) {
        const dn_onnx_node *node = m->nodes.items[i];
        for (int k = 0; k < node->inputs.count; k++) {
            if (node->inputs.items[k] != slot) continue;
            const dn_node_edit *edit = edit_of(r, node->message.at);
            if (!edit || (edit->node && k < edit->node->inputs.count)) return true;
        }
    }
    return m->slots.items[slot].last_use == INT32_MAX;
}

void dn_drop_if_unread(dn_revision *r, int slot) {
    if (slot == DN_NO_SLOT || dn_revised_slot(r, slot)->graph != dn_revised_graph(r) ||
        is_read_in_export(r, slot))
        return;
    const dn_onnx_node *producer = dn_revised_slot(r, slot)->producer;
    if (r->by_slot.items[slot]) r->by_slot.items[slot]->is_dropped = true;
    if (producer && dn_is_among(producer, "Constant") && dn_can_edit(r, producer))
        dn_replace_node(r, producer, NULL);
}

void dn_append_node(dn_revision *r, dn_onnx_node *node, const dn_operator *row, int output) {
    dn_onnx_model *m = &r->model.onnx;
    node->graph = m->graph;
    node->index = m->nodes.count;
    node->domain = "";
    node->name = dn_revised_slot(r, output)->name;
    dn_revised_slot(r, output)->producer = node;
    (void)dn_push(r->arena, &node->outputs, output);
    (void)dn_push(r->arena, &m->nodes, node);
    (void)dn_push(r->arena, &m->graph->nodes, node);
    (void)dn_push(r->arena, &r->entries, (dn_catalog_entry){row});
    r->model.catalog.nodes = r->entries.items;
}

// ---- Writing

static void put_names(dn_writer *w, uint32_t number, const dn_slots *slots) {
    for (const int *slot = slots->items; slot < dn_list_end(slots); slot++)
        dn_put_string(w, number, *slot == DN_NO_SLOT ? "" : w->model->slots.items[*slot].name);
}

static void put_attribute(dn_writer *w, const dn_onnx_node *node, dn_message attribute) {
    dn_message name = dn_field_of(attribute, ATTRIBUTE_NAME);
    bool is_dropped =
        dn_message_is(name, "training_mode") && !dn_find_attribute(&node->attributes, "training_mode");
    int64_t start = w->size;
    if (is_dropped) return;
    dn_put_message(w, DN_ATTRIBUTE_MESSAGE, attribute);
    dn_enclose(w, NODE_ATTRIBUTE, start);
}

static void put_node(dn_writer *w, const dn_onnx_node *node) {
    if (!node) return;
    int64_t start = w->size;
    dn_message fields = {node->message.at, node->message.end, w->error};
    put_names(w, NODE_INPUT, &node->inputs);
    put_names(w, NODE_OUTPUT, &node->outputs);
    if (!fields.at) dn_put_string(w, NODE_OPERATOR, node->operator_name);
    DN_FOR_FIELDS (f, fields) {
        if (f.number == NODE_ATTRIBUTE)
            put_attribute(w, node, f.bytes);
        else if (f.number != NODE_INPUT && f.number != NODE_OUTPUT)
            dn_put_field(w, f);
    }
    dn_enclose(w, GRAPH_NODE, start);
}

static void put_graph(const dn_revision *r, dn_writer *w, dn_message graph) {
    int64_t start = w->size;
    dn_put_message(w, DN_GRAPH_MESSAGE, graph);
    for (int i = 0; i < r->initializers.count; i++) {
        const dn_evidence *e = r->initializers.items[i];
        int64_t tensor_start = w->size;
        if (!e->is_added || e->is_dropped) continue;
        dn_put_tensor(w, e->port.name, e->tensor);
        dn_enclose(w, GRAPH_INITIALIZER, tensor_start);
    }
    dn_enclose(w, MODEL_GRAPH, start);
}

static bool is_dropped_initializer(const dn_revision *r, dn_message name) {
    for (int i = 0; i < r->initializers.count; i++) {
        const dn_evidence *e = r->initializers.items[i];
        if (e->is_dropped && dn_message_is(name, e->port.name)) return true;
    }
    return false;
}

bool dn_put_revised_field(const dn_revision *r, dn_writer *w, dn_message_kind kind, dn_field field) {
    if (kind == DN_MODEL_MESSAGE && field.bytes.at == r->graph.at) {
        put_graph(r, w, field.bytes);
        return true;
    }
    if (kind == DN_GRAPH_MESSAGE && field.number == GRAPH_INITIALIZER)
        return is_dropped_initializer(r, dn_field_of(field.bytes, TENSOR_NAME));
    if (kind == DN_GRAPH_MESSAGE && field.number == GRAPH_INPUT) // before IR version 4, each is one too
        return is_dropped_initializer(r, dn_field_of(field.bytes, PORT_NAME));
    const dn_node_edit *edit =
        kind == DN_GRAPH_MESSAGE && field.number == GRAPH_NODE ? edit_of(r, field.bytes.at) : NULL;
    if (!edit) return false;
    put_node(w, edit->node);
    put_node(w, edit->follower);
    return true;
}
