#include "onnx/fields.h"

#include <string.h>

#include "onnx/parse.h"

static dn_tensor *unchanged(const void *context, dn_tensor *original, dn_error *error) {
    (void)context, (void)error;
    return dn_tensor_retain(original);
}

dn_writer dn_plain_writer(const dn_onnx_model *model, dn_error *error) {
    return (dn_writer){model, unchanged, NULL, error};
}

void dn_put_integer(dn_writer *w, uint32_t number, int64_t value) {
    dn_put_head(w, number, DN_VARINT, 0);
    dn_put_varint(w, (uint64_t)value);
}

void dn_put_string(dn_writer *w, uint32_t number, const char *text) {
    dn_put_head(w, number, DN_DELIMITED, strlen(text));
    dn_put(w, text, strlen(text));
}

void dn_put_field(dn_writer *w, dn_field field) {
    dn_put_head(w, field.number, field.wire, dn_message_size(field.bytes));
    dn_put(w, field.bytes.at, dn_message_size(field.bytes));
}

void dn_enclose(dn_writer *w, uint32_t number, int64_t start) {
    size_t size = (size_t)(w->size - start);
    uint8_t bytes[16];
    dn_writer head = {.out = bytes};
    dn_put_head(&head, number, DN_DELIMITED, size);
    if (w->out) {
        memmove(w->out + start + head.size, w->out + start, size);
        memcpy(w->out + start, bytes, (size_t)head.size);
    }
    w->size += head.size;
}

void dn_put_tensor_header(dn_writer *w, const char *name, const dn_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++) dn_put_integer(w, TENSOR_DIMS, tensor->dims[axis]);
    dn_put_integer(w, TENSOR_TYPE, tensor->type);
    dn_put_string(w, TENSOR_NAME, name);
}

void dn_put_tensor(dn_writer *w, const char *name, dn_tensor *tensor) {
    dn_put_tensor_header(w, name, tensor);
    dn_put_head(w, TENSOR_RAW, DN_DELIMITED, dn_packed_bytes(tensor));
    dn_put_elements(w, dn_all_of(tensor));
}

dn_tensor *dn_read_tensor_file(const dn_tensor *file, dn_error *error) {
    const uint8_t *bytes = file->data;
    dn_onnx_model holder = {{file->heap, error}, .strings = dn_strings_new(file->heap, NULL, error)};
    dn_parser parser = {&holder, &holder.arena, &(dn_stream){file->heap}};
    dn_tensor *tensor = dn_parse_tensor(&parser, (dn_message){bytes, bytes + file->count, error}).tensor;
    if (holder.externals.count) dn_fail(error, DN_UNSUPPORTED, "its elements lie in another file");
    tensor = dn_failed(error) ? NULL : dn_tensor_retain(tensor);
    dn_onnx_model_free(&holder);
    return tensor;
}

static void put_named(dn_writer *w, const void *subject) {
    const dn_initializer *named = subject;
    dn_put_tensor(w, named->name, named->tensor);
}

dn_tensor *dn_write_tensor_file(const char *name, dn_tensor *tensor, dn_error *error) {
    dn_onnx_model holder = {{tensor->heap, error}};
    return dn_write_file(dn_plain_writer(&holder, error), put_named, &(dn_initializer){name, tensor});
}
