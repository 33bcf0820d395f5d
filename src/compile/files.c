// Writes what dn_arrange has chosen. Nodes are copied from the file, less the notes that exporters leave.
#include <string.h>

#include "compile/compiler.h"
#include "onnx/fields.h"
#include "onnx/parse.h"

// Before this version every initializer had to be listed as an input.
enum { MIN_IR_VERSION = 4 };
enum { INT_ATTRIBUTE = 2, EXTERNAL_LOCATION = 1 };

typedef struct shard {
    const dn_compiler *c;
    int number;
} shard;

static void put_shard(dn_writer *w, const void *subject) {
    const shard *s = subject;
    for (int i = 0; i < s->c->stored.count; i++) {
        const dn_stored *stored = &s->c->stored.items[i];
        if (stored->shard != s->number) continue;
        while (w->size < stored->offset) dn_put(w, &(uint8_t){0}, 1);
        dn_put_elements(w, stored->part);
    }
}

dn_tensor *dn_write_shard(const dn_compiler *c, int number) {
    return dn_write_file(dn_plain_writer(&c->model->onnx, c->arena.error), put_shard, &(shard){c, number});
}

typedef struct graph_file {
    const dn_compiler *c;
    const char *const *shard_names;
} graph_file;

static void put_place(dn_writer *w, const char *key, const char *value) {
    int64_t start = w->size;
    dn_put_string(w, ENTRY_KEY, key);
    dn_put_string(w, ENTRY_VALUE, value);
    dn_enclose(w, TENSOR_EXTERNAL, start);
}

static void put_part_header(dn_writer *w, const dn_stored *stored) {
    const dn_tensor *whole = stored->part.tensor;
    int64_t bits = dn_type_bits(whole->type), before = (int64_t)stored->part.start * 8 / bits;
    int64_t count = DN_MIN((int64_t)stored->part.bytes * 8 / bits, (int64_t)whole->count - before);
    dn_put_tensor_header(w, stored->name, &(dn_tensor){.type = whole->type, .rank = 1, .dims = {count}});
}

static void put_initializer(dn_writer *w, const dn_stored *stored, const char *const *shard_names) {
    int64_t start = w->size;
    if (stored->shard < 0) {
        dn_put_tensor(w, stored->name, stored->part.tensor);
    } else {
        char offset[24], length[24];
        dn_format(offset, sizeof offset, "%lld", (long long)stored->offset);
        dn_format(length, sizeof length, "%zu", stored->part.bytes);
        if (stored->is_split)
            put_part_header(w, stored);
        else
            dn_put_tensor_header(w, stored->name, stored->part.tensor);
        put_place(w, "location", shard_names[stored->shard]);
        put_place(w, "offset", offset);
        put_place(w, "length", length);
        dn_put_integer(w, TENSOR_LOCATION, EXTERNAL_LOCATION);
    }
    dn_enclose(w, GRAPH_INITIALIZER, start);
}

static void put_marked_name(dn_writer *w, const char *mark, const char *name) {
    int64_t start = w->size;
    dn_put(w, mark, strlen(mark));
    dn_put(w, name, strlen(name));
    dn_enclose(w, NODE_NAME, start);
}

static void put_attribute(dn_writer *w, const char *name, int value) {
    int64_t start = w->size;
    dn_put_string(w, ATTRIBUTE_NAME, name);
    dn_put_integer(w, ATTRIBUTE_INT, value);
    dn_put_integer(w, ATTRIBUTE_TYPE, INT_ATTRIBUTE);
    dn_enclose(w, NODE_ATTRIBUTE, start);
}

static void put_decoder(dn_writer *w, const dn_decoder *node) {
    int64_t start = w->size;
    for (int i = 0; i < DN_COUNT(node->inputs) && node->inputs[i]; i++)
        dn_put_string(w, NODE_INPUT, node->inputs[i]);
    dn_put_string(w, NODE_OUTPUT, node->output);
    if (node->is_marked) put_marked_name(w, DN_RESTORE_MARK, node->output);
    dn_put_string(w, NODE_OPERATOR, node->operator_name);
    if (node->attribute) put_attribute(w, node->attribute, node->value);
    dn_enclose(w, GRAPH_NODE, start);
}

static void put_join(dn_writer *w, const dn_compiler *c, const dn_split_tensor *join) {
    const dn_stored *parts = c->stored.items + join->first_part;
    int64_t start = w->size;
    for (int i = 0; i < join->part_count; i++) dn_put_string(w, NODE_INPUT, parts[i].name);
    dn_put_string(w, NODE_OUTPUT, join->flat);
    put_marked_name(w, DN_JOIN_MARK, join->output);
    dn_put_string(w, NODE_OPERATOR, "Concat");
    put_attribute(w, "axis", 0);
    dn_enclose(w, GRAPH_NODE, start);
    put_decoder(w, &(dn_decoder){"Reshape", {join->flat, parts[join->part_count].name}, join->output});
}

static void copy_field(dn_writer *w, dn_message_kind outer, dn_field field) {
    if (field.wire != DN_DELIMITED || dn_inner_message(outer, field.number) == DN_OTHER_MESSAGE) {
        dn_put_field(w, field);
        return;
    }
    int64_t start = w->size;
    dn_put_message(w, dn_inner_message(outer, field.number), field.bytes);
    dn_enclose(w, field.number, start);
}

static void copy_node(dn_writer *w, dn_message node) {
    int64_t start = w->size;
    DN_FOR_FIELDS (f, node)
        if (f.number != NODE_DOC && f.number != NODE_METADATA) copy_field(w, DN_NODE_MESSAGE, f);
    dn_enclose(w, GRAPH_NODE, start);
}

static void put_port(dn_writer *w, uint32_t number, const dn_port *port) {
    int64_t start = w->size;
    dn_put_string(w, PORT_NAME, port->name);
    int64_t type = w->size;
    dn_put_integer(w, TYPE_ELEMENT, port->type);
    int64_t shape = w->size;
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t dim = w->size;
        if (port->dims[axis] >= 0)
            dn_put_integer(w, DIM_SIZE, port->dims[axis]);
        else if (*port->dim_names[axis])
            dn_put_string(w, DIM_NAME, port->dim_names[axis]);
        dn_enclose(w, SHAPE_DIM, dim);
    }
    if (port->rank >= 0) dn_enclose(w, TYPE_SHAPE, shape);
    dn_enclose(w, TYPE_TENSOR, type);
    dn_enclose(w, PORT_TYPE, type);
    dn_enclose(w, number, start);
}

static bool has_name(dn_message port, const char *name) {
    DN_FOR_FIELDS (f, port)
        if (f.number == PORT_NAME)
            return dn_message_size(f.bytes) == strlen(name) && !memcmp(f.bytes.at, name, strlen(name));
    return false;
}

// A port that is not a plain tensor has no sizes to fix, and stays as the file has it.
static void put_any_port(dn_writer *w, uint32_t number, const dn_port *port, dn_message graph) {
    if (!dn_has_items(port->type) && !port->is_optional) {
        put_port(w, number, port);
        return;
    }
    DN_FOR_FIELDS (f, graph) {
        if (f.number != number || !has_name(f.bytes, port->name)) continue;
        dn_put_field(w, f);
        return;
    }
}

static bool holds_strings(dn_message tensor) {
    DN_FOR_FIELDS (f, tensor)
        if (f.number == TENSOR_TYPE) return f.value == DN_STRING;
    return false;
}

static void put_graph(dn_writer *w, const graph_file *file, dn_message original) {
    const dn_compiler *c = file->c;
    const dn_onnx_graph *graph = c->model->onnx.graph;
    int64_t start = w->size;
    for (int i = 0; i < c->joins.count; i++) put_join(w, c, &c->joins.items[i]);
    for (int i = 0; i < c->decoders.count; i++) put_decoder(w, &c->decoders.items[i]);
    dn_message fields = original;
    DN_FOR_FIELDS (f, fields) {
        if (f.number == GRAPH_INITIALIZER && holds_strings(f.bytes)) dn_put_field(w, f);
        if (f.number == GRAPH_NODE && dn_keeps_node(c, f.bytes)) copy_node(w, f.bytes);
        if (f.number == GRAPH_NAME || f.number == GRAPH_SPARSE_INITIALIZER)
            copy_field(w, DN_GRAPH_MESSAGE, f);
    }
    for (int i = 0; i < c->stored.count; i++) put_initializer(w, &c->stored.items[i], file->shard_names);
    for (int i = 0; i < graph->inputs.count; i++)
        if (!c->findings[graph->input_slots.items[i]].is_encoded)
            put_any_port(w, GRAPH_INPUT, &graph->inputs.items[i], original);
    for (int i = 0; i < graph->outputs.count; i++)
        put_any_port(w, GRAPH_OUTPUT, &graph->outputs.items[i], original);
    dn_enclose(w, MODEL_GRAPH, start);
}

static void put_model(dn_writer *w, const void *file) {
    const dn_onnx_model *model = w->model;
    dn_message original = {model->outline.data, model->outline.data + model->outline.size, w->error};
    dn_put_integer(w, MODEL_IR_VERSION, DN_MAX(model->ir_version, MIN_IR_VERSION));
    DN_FOR_FIELDS (f, original) {
        if (f.number == MODEL_GRAPH && f.wire == DN_DELIMITED)
            put_graph(w, file, f.bytes);
        else if (f.number != MODEL_IR_VERSION)
            copy_field(w, DN_MODEL_MESSAGE, f);
    }
    if (model->opsets.count) return;
    int64_t start = w->size;
    dn_put_integer(w, OPSET_VERSION, 1);
    dn_enclose(w, MODEL_OPSET, start);
}

dn_tensor *dn_write_graph(const dn_compiler *c, const char *const *shard_names) {
    return dn_write_file(dn_plain_writer(&c->model->onnx, c->arena.error), put_model,
                         &(graph_file){c, shard_names});
}
