// The field numbers of onnx.proto, and writing messages from nothing.
#ifndef DN_ONNX_FIELDS_H
#define DN_ONNX_FIELDS_H

#include "onnx/write.h"

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_DOMAIN = 4, MODEL_VERSION = 5 };
enum { MODEL_DOC = 6, MODEL_METADATA = 14 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { GRAPH_SPARSE_INITIALIZER = 15 };
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OPERATOR = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOC = 6,
    NODE_METADATA = 9
};
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INT = 3, ATTRIBUTE_TYPE = 20 };
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};
enum { PORT_NAME = 1, PORT_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_SIZE = 1, DIM_NAME = 2, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

// One that writes the model's tensors as they are.
dn_writer dn_plain_writer(const dn_onnx_model *model, dn_error *error);

void dn_put_integer(dn_writer *w, uint32_t number, int64_t value);
void dn_put_string(dn_writer *w, uint32_t number, const char *text);
void dn_put_field(dn_writer *w, dn_field field);

// Makes all that has been written since the size was `start` into one field.
void dn_enclose(dn_writer *w, uint32_t number, int64_t start);

// The fields of a TensorProto: without its elements, and with them.
void dn_put_tensor_header(dn_writer *w, const char *name, const dn_tensor *tensor);
void dn_put_tensor(dn_writer *w, const char *name, dn_tensor *tensor);

// A .pb file, which is one TensorProto, as a uint8 vector. Each gives a new tensor, or NULL.
dn_tensor *dn_read_tensor_file(const dn_tensor *file, dn_error *error);
dn_tensor *dn_write_tensor_file(const char *name, dn_tensor *tensor, dn_error *error);

#endif
