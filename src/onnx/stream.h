// The first stage of reading: takes an .onnx file in pieces, and sends each large weight straight to a block
// of its own. What is left, the outline, is a small valid protobuf message for the parser.
#ifndef DN_ONNX_STREAM_H
#define DN_ONNX_STREAM_H

#include "base/heap.h"
#include "base/tensor.h"
#include "base/weight_store.h"

// In the outline, this field of a TensorProto takes the place of its elements and holds a payload's number.
#define DN_PAYLOAD_FIELD 2000

// How deep graphs and function calls may nest.
#define DN_MAX_NESTING 64

// The messages on the ways from a model to its tensors.
typedef enum dn_message_kind {
    DN_MODEL_MESSAGE,
    DN_GRAPH_MESSAGE,
    DN_NODE_MESSAGE,
    DN_ATTRIBUTE_MESSAGE,
    DN_TENSOR_MESSAGE,
    DN_OTHER_MESSAGE,
} dn_message_kind;
dn_message_kind dn_inner_message(dn_message_kind outer, uint64_t field);

typedef struct dn_payload {
    void *data; // a heap block; whoever takes it leaves NULL
    size_t size;
    bool is_on_device; // so the block is only its handle
} dn_payload;

// Make one with `{.heap = ...}`.
typedef struct dn_stream {
    dn_heap *heap;
    dn_weight_store store; // may be set between writes
    dn_bytes outline;
    dn_bytes payloads; // an array of dn_payload

    uint64_t position;
    uint8_t head[48]; // to tell what the file is, if it is not a model
    bool malformed;
    uint64_t malformed_at;

    enum { DN_AT_TAG, DN_AT_NUMBER, DN_AT_LENGTH, DN_IN_FIELD, DN_IN_PAYLOAD } state;
    uint64_t varint, tag, remaining;
    uint64_t tensor_type; // as far as the present message has said
    int shift, depth;
    struct dn_open_message {
        dn_message_kind kind;
        uint64_t end;
        size_t length_at; // in the outline
    } open[3 * DN_MAX_NESTING + 4];
} dn_stream;

bool dn_stream_write(dn_stream *stream, const uint8_t *bytes, size_t size, dn_error *error);
bool dn_stream_end(dn_stream *stream, dn_error *error);
void dn_stream_free(dn_stream *stream);

// NULL if there is no such payload.
dn_payload *dn_stream_payload(const dn_stream *stream, uint64_t number);

#endif
