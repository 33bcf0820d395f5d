#include "support/onnx_writer.h"

#include "support/check.h"
#include "support/random.h"

// Messages are values, so each change makes a new block. This list keeps them from counting as leaks.
static struct block {
    struct block *previous;
    uint8_t bytes[];
} *blocks;

static void append(message *m, const void *bytes, size_t size) {
    struct block *block = malloc(sizeof *block + m->size + size);
    assert_non_null(block);
    block->previous = blocks;
    blocks = block;
    if (m->size) memcpy(block->bytes, m->data, m->size);
    if (size) memcpy(block->bytes + m->size, bytes, size);
    *m = (message){block->bytes, m->size + size};
}

static void append_varint(message *m, uint64_t value) {
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    append(m, bytes, size);
}

void put_number(message *m, int field, uint64_t value) {
    append_varint(m, (uint64_t)field << 3);
    append_varint(m, value);
}

void put_bytes(message *m, int field, const void *bytes, size_t size) {
    message whole = {0};
    append_varint(&whole, (uint64_t)field << 3 | 2);
    append_varint(&whole, size);
    append(&whole, bytes, size);
    append(m, whole.data, whole.size);
}

void put_text(message *m, int field, const char *text) {
    put_bytes(m, field, text, strlen(text));
}
void put_message(message *m, int field, message inner) {
    put_bytes(m, field, inner.data, inner.size);
}

static size_t item_length(const char *item) {
    return strcspn(item, ",");
}

#define EACH_ITEM(item, list)                                                                                \
    for (const char *item = list; *item; item += item_length(item) + (item[item_length(item)] == ','))

int parse_integers(const char *text, int64_t *values) {
    int count = 0;
    EACH_ITEM(item, text) {
        assert_true(count < 16);
        values[count++] = atoll(item);
    }
    return count;
}

static void put_integers(message *m, int field, const char *list) {
    EACH_ITEM(item, list) put_number(m, field, (uint64_t)atoll(item));
}

static message port(const char *name, dn_type type, const char *sizes) {
    message shape = {0}, tensor = {0}, kind = {0}, whole = {0};
    EACH_ITEM(item, sizes ? sizes : "") {
        message size = {0};
        if (*item >= '0' && *item <= '9')
            put_number(&size, 1, (uint64_t)atoll(item));
        else
            put_bytes(&size, 2, item, item_length(item));
        put_message(&shape, 1, size);
    }
    put_number(&tensor, 1, type);
    if (sizes) put_message(&tensor, 2, shape);
    put_message(&kind, 1, tensor);
    put_text(&whole, 1, name);
    put_message(&whole, 2, kind);
    return whole;
}

void add_input(message *graph, const char *name, dn_type type, const char *sizes) {
    put_message(graph, 11, port(name, type, sizes));
}
void add_output(message *graph, const char *name, dn_type type) {
    put_message(graph, 12, port(name, type, NULL));
}

static message tensor_header(const char *name, dn_type type, const char *sizes) {
    message tensor = {0};
    put_integers(&tensor, 1, sizes);
    put_number(&tensor, 2, type);
    put_text(&tensor, 8, name);
    return tensor;
}

void add_weight(message *graph, const char *name, dn_type type, const char *sizes, const void *bytes,
                size_t size) {
    message tensor = tensor_header(name, type, sizes);
    put_bytes(&tensor, 9, bytes, size);
    put_message(graph, 5, tensor);
}

void add_integers(message *graph, const char *name, const char *sizes, const char *elements) {
    message tensor = tensor_header(name, DN_INT64, sizes);
    put_integers(&tensor, 7, elements);
    put_message(graph, 5, tensor);
}

void add_float(message *graph, const char *name, float value) {
    add_weight(graph, name, DN_FLOAT32, "", &value, sizeof value);
}

void add_random_weight(message *graph, const char *name, const char *sizes) {
    size_t count = 1;
    EACH_ITEM(item, sizes) count *= (size_t)atoll(item);
    uint64_t state = count;
    float *elements = malloc(count * sizeof *elements);
    for (size_t i = 0; i < count; i++) elements[i] = 0.25F + (float)random_below(&state, 64) / 64;
    add_weight(graph, name, DN_FLOAT32, sizes, elements, count * sizeof *elements);
    free(elements);
}

void add_external_weight(message *graph, const char *name, const char *sizes, const char *file,
                         const char *offset, const char *length) {
    message tensor = tensor_header(name, DN_FLOAT32, sizes);
    const char *entries[][2] = {{"location", file}, {"offset", offset}, {"length", length}};
    for (int i = 0; i < 3; i++) {
        message entry = {0};
        put_text(&entry, 1, entries[i][0]);
        put_text(&entry, 2, entries[i][1]);
        put_message(&tensor, 13, entry);
    }
    put_number(&tensor, 14, 1);
    put_message(graph, 5, tensor);
}

void add_node_with(message *graph, const char *op, const char *inputs, const char *outputs, ...) {
    message node = {0};
    EACH_ITEM(item, inputs) put_bytes(&node, 1, item, item_length(item));
    EACH_ITEM(item, outputs) put_bytes(&node, 2, item, item_length(item));
    put_text(&node, 4, op);
    va_list attributes;
    va_start(attributes, outputs);
    for (message next; (next = va_arg(attributes, message)).size;) put_message(&node, 5, next);
    va_end(attributes);
    put_message(graph, 1, node);
}

message integers(const char *name, const char *values) {
    message attribute = {0};
    put_text(&attribute, 1, name);
    put_integers(&attribute, 8, values);
    return attribute;
}

message subgraph(const char *name, message graph) {
    message attribute = {0};
    put_text(&attribute, 1, name);
    put_message(&attribute, 6, graph);
    return attribute;
}

message model_of(message graph) {
    message model = {0}, opset = {0};
    put_number(&model, 1, 8);
    put_message(&model, 7, graph);
    put_number(&opset, 2, 17);
    put_message(&model, 8, opset);
    return model;
}
