// Chooses what the new file holds. It works on the nodes as the file has them, where a call of a function is
// still one node.
#include <string.h>

#include "compile/compiler.h"
#include "onnx/fields.h"

static bool has_name(const void *member, const void *key) {
    const char *name = ((const dn_slot *)member)->name;
    const dn_message *wanted = key;
    return strlen(name) == dn_message_size(*wanted) && !memcmp(name, wanted->at, strlen(name));
}

// A value of the main graph, or DN_NO_SLOT.
static int slot_named(const dn_compiler *c, dn_message name) {
    const dn_slot *slot = dn_set_find(&c->names, dn_hash(0, name.at, dn_message_size(name)), has_name, &name);
    return slot ? (int)(slot - c->model->onnx.slots.items) : DN_NO_SLOT;
}

static int slot_of_port(const dn_compiler *c, dn_message port) {
    int slot = DN_NO_SLOT;
    DN_FOR_FIELDS (f, port)
        if (f.number == PORT_NAME) slot = slot_named(c, f.bytes);
    return slot;
}

// The file's own names were given their slots before any from inside a function.
static void index_names(dn_compiler *c) {
    const dn_onnx_model *onnx = &c->model->onnx;
    for (dn_slot *slot = onnx->slots.items; slot < dn_list_end(&onnx->slots); slot++) {
        const uint8_t *name = (const uint8_t *)slot->name;
        size_t size = strlen(slot->name);
        if (slot->graph == onnx->graph && slot_named(c, (dn_message){name, name + size}) == DN_NO_SLOT)
            dn_set_add(&c->arena, &c->names, dn_hash(0, name, size), slot);
    }
}

static void choose_prefix(dn_compiler *c) {
    const dn_onnx_model *onnx = &c->model->onnx;
    dn_text prefix = {&c->arena};
    dn_print(&prefix, "dunlin/");
    for (int i = 0; i < onnx->slots.count; i++)
        while (!dn_failed(c->arena.error) &&
               !strncmp(onnx->slots.items[i].name, dn_string(&prefix), prefix.length))
            dn_print(&prefix, "/");
    c->prefix = dn_string(&prefix);
}

static dn_finding *result_in(const dn_compiler *c, dn_field field) {
    int slot = field.number == NODE_OUTPUT ? slot_named(c, field.bytes) : DN_NO_SLOT;
    return slot == DN_NO_SLOT ? NULL : &c->findings[slot];
}

// A node is folded whole or not at all.
static void note_node(dn_compiler *c, dn_message node) {
    bool is_folded = true;
    dn_message first = node, second = node;
    DN_FOR_FIELDS (f, first)
        if (result_in(c, f) && !result_in(c, f)->constant) is_folded = false;
    DN_FOR_FIELDS (f, second) {
        dn_finding *result = result_in(c, f);
        if (result) result->node = node, result->is_folded = is_folded;
    }
}

bool dn_keeps_node(const dn_compiler *c, dn_message node) {
    DN_FOR_FIELDS (f, node) {
        const dn_finding *result = result_in(c, f);
        if (result && result->is_needed && !result->is_folded) return true;
    }
    return false;
}

static void need(dn_compiler *c, dn_slots *unvisited, int slot) {
    if (slot == DN_NO_SLOT || c->findings[slot].is_needed) return;
    c->findings[slot].is_needed = true;
    (void)dn_push(&c->arena, unvisited, slot);
}

static void find_needed(dn_compiler *c, dn_message graph) {
    dn_slots unvisited = {0};
    DN_FOR_FIELDS (f, graph) {
        if (f.number == GRAPH_NODE) note_node(c, f.bytes);
        if (f.number == GRAPH_OUTPUT) need(c, &unvisited, slot_of_port(c, f.bytes));
    }
    // A caller may still feed an input that has a default and no reader.
    const dn_slots *inputs = &c->model->onnx.graph->input_slots;
    for (int i = 0; i < inputs->count; i++) need(c, &unvisited, inputs->items[i]);

    while (unvisited.count) {
        int slot = unvisited.items[--unvisited.count];
        const dn_onnx_node *producer = c->model->onnx.slots.items[slot].producer;
        dn_message node = c->findings[slot].node;
        if (!node.at || c->findings[slot].is_folded) continue;
        DN_FOR_FIELDS (f, node)
            if (f.number == NODE_INPUT) need(c, &unvisited, slot_named(c, f.bytes));
        for (int i = 0; i < producer->captures.count; i++) need(c, &unvisited, producer->captures.items[i]);
    }
}

static void store_values(dn_compiler *c, dn_weight_format format) {
    const dn_onnx_model *onnx = &c->model->onnx;
    for (int i = 0; i < onnx->slots.count && !dn_failed(c->arena.error); i++) {
        dn_finding *finding = &c->findings[i];
        dn_tensor *tensor = finding->is_folded ? finding->constant : onnx->slots.items[i].initializer;
        if (!tensor || !finding->is_needed) continue;
        if (!finding->is_folded && !dn_onnx_can_replace(onnx, tensor)) continue; // sparse, and copied so
        bool is_shrunk = dn_shrink(c, i, tensor, format);
        if (!is_shrunk) dn_store(c, onnx->slots.items[i].name, dn_tensor_retain(tensor));
        finding->is_encoded = is_shrunk || dn_is_split(c, tensor);
    }
}

int dn_arrange(dn_compiler *c, dn_weight_format format, int32_t shard_bytes) {
    const dn_bytes *outline = &c->model->onnx.outline;
    dn_message file = {outline->data, outline->data + outline->size, c->arena.error}, graph = {0};
    DN_FOR_FIELDS (f, file)
        if (f.number == MODEL_GRAPH && f.wire == DN_DELIMITED) graph = f.bytes;
    c->shard_bytes = (size_t)shard_bytes;
    index_names(c);
    choose_prefix(c);
    if (dn_failed(c->arena.error)) return 0;
    find_needed(c, graph);
    store_values(c, format);
    return dn_choose_shards(c);
}
