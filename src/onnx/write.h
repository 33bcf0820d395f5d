// Writing a model back: its own file, field for field, with other elements in some tensors.
#ifndef DN_ONNX_WRITE_H
#define DN_ONNX_WRITE_H

#include "onnx/model.h"
#include "onnx/protobuf.h"
#include "onnx/stream.h"

// A new reference to the tensor to write in place of the original, with its type and shape. NULL on failure.
typedef dn_tensor *dn_substitute(const void *context, dn_tensor *original, dn_error *error);

// Sees each field of a message of this kind, several times over. True if it has written what takes its place.
struct dn_writer;
typedef bool dn_editor(struct dn_writer *w, dn_message_kind kind, dn_field field);

// The file, as a uint8 vector. It holds any external data too. `edit` may be NULL.
dn_tensor *dn_onnx_write(const dn_onnx_model *model, dn_substitute *substitute, dn_editor *edit,
                         const void *context, dn_error *error);

// False for a sparse initializer, which is written as it was.
bool dn_onnx_can_replace(const dn_onnx_model *model, const dn_tensor *tensor);

// ---- The parts, for other files

// A file is written twice, first with no `out` to learn its size.
typedef struct dn_writer {
    const dn_onnx_model *model;
    dn_substitute *substitute;
    const void *context;
    dn_error *error;
    uint8_t *out;
    int64_t size;
    dn_editor *edit;
} dn_writer;

typedef void dn_content(dn_writer *w, const void *subject);
dn_tensor *dn_write_file(dn_writer w, dn_content *put_content, const void *subject);

void dn_put(dn_writer *w, const void *bytes, size_t size);
void dn_put_varint(dn_writer *w, uint64_t value);
void dn_put_head(dn_writer *w, uint32_t number, dn_wire wire, size_t size);
void dn_put_elements(dn_writer *w, dn_tensor_part original);

// Copies a message of the outline, with the elements of the tensors in it.
void dn_put_message(dn_writer *w, dn_message_kind kind, dn_message message);

#endif
