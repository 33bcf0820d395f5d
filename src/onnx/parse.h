// The second stage of reading: from a stream's outline and payloads to a model.
#ifndef DN_ONNX_PARSE_H
#define DN_ONNX_PARSE_H

#include "onnx/model.h"
#include "onnx/protobuf.h"
#include "onnx/stream.h"

typedef struct dn_parser {
    dn_onnx_model *model;
    dn_arena *arena;
    const dn_stream *stream;
    int depth;
} dn_parser;

// Failures go to the error of the model's arena. The model must be freed either way.
bool dn_onnx_parse(dn_onnx_model *model, const dn_stream *stream);

// "" after a failure.
const char *dn_parse_string(dn_parser *p, dn_message bytes);

// The same, interned in the model's table. NULL after a failure.
const char *dn_parse_text(dn_parser *p, dn_message bytes);

// The model keeps the tensor. It is NULL after a failure.
dn_initializer dn_parse_tensor(dn_parser *p, dn_message message);
dn_initializer dn_parse_sparse_tensor(dn_parser *p, dn_message message);

// A tensor's size in a file. Once that many bytes lie at the start of its data, unpacking makes them
// elements.
size_t dn_packed_bytes(const dn_tensor *tensor);
void dn_unpack_elements(dn_tensor *tensor);

static inline dn_tensor_part dn_all_of(dn_tensor *tensor) {
    return (dn_tensor_part){tensor, 0, dn_packed_bytes(tensor)};
}

#endif
