// Just enough of the ONNX format to write small models. Lists of names and sizes are text, with commas
// between. What is written lasts until the program ends.
#ifndef TEST_SUPPORT_ONNX_WRITER_H
#define TEST_SUPPORT_ONNX_WRITER_H

#include "dunlin.h"

// Protobuf bytes. Zero is an empty message, such as a new graph.
typedef struct message {
    uint8_t *data;
    size_t size;
} message;

void put_number(message *m, int field, uint64_t value);
void put_bytes(message *m, int field, const void *bytes, size_t size);
void put_text(message *m, int field, const char *text);
void put_message(message *m, int field, message inner);

// A size that is not a number is a name. NULL leaves the rank open.
void add_input(message *graph, const char *name, dn_type type, const char *sizes);
void add_output(message *graph, const char *name, dn_type type);

void add_weight(message *graph, const char *name, dn_type type, const char *sizes, const void *bytes,
                size_t size);
void add_integers(message *graph, const char *name, const char *sizes, const char *elements); // int64
void add_float(message *graph, const char *name, float value);
// float32, from 0.25 to 1.25, and the same for the same sizes.
void add_random_weight(message *graph, const char *name, const char *sizes);
void add_external_weight(message *graph, const char *name, const char *sizes, const char *file,
                         const char *offset, const char *length);

// add_node(&graph, "Concat", "a,b", "c", integers("axis", "0"))
#define add_node(graph, op, inputs, ...) add_node_with(graph, op, inputs, __VA_ARGS__, (message){0})
void add_node_with(message *graph, const char *op, const char *inputs, const char *outputs, ...);
message integers(const char *name, const char *values);
message subgraph(const char *name, message graph);

// At opset 17.
message model_of(message graph);

// Reads a list of up to 16 integers, and returns how many.
int parse_integers(const char *text, int64_t *values);

#endif
