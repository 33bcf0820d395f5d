#include "onnx/write.h"

#include <string.h>

#include "onnx/parse.h"

enum { RAW_DATA = 9 };

// The fields of a TensorProto that hold its elements or say where they are.
static const uint32_t ELEMENT_FIELDS =
    1 << 4 | 1 << 5 | 1 << 7 | 1 << 9 | 1 << 10 | 1 << 11 | 1 << 13 | 1 << 14;

void dn_put(dn_writer *w, const void *bytes, size_t size) {
    if (w->out && size) memcpy(w->out + w->size, bytes, size);
    w->size += (int64_t)size;
}

void dn_put_varint(dn_writer *w, uint64_t value) {
    for (; value >= 0x80; value >>= 7) dn_put(w, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    dn_put(w, &(uint8_t){(uint8_t)value}, 1);
}

void dn_put_head(dn_writer *w, uint32_t number, dn_wire wire, size_t size) {
    dn_put_varint(w, (uint64_t)number << 3 | wire);
    if (wire == DN_DELIMITED) dn_put_varint(w, size);
}

static void pack_elements(uint8_t *to, dn_tensor_part part) {
    const uint8_t *elements = part.tensor->data;
    size_t bits = (size_t)dn_type_bits(part.tensor->type);
    if (bits >= 8) {
        memcpy(to, elements + part.start, part.bytes);
        return;
    }
    // The elements make one stream of bits, lowest first, so one of 6 bits may lie across two bytes.
    for (size_t i = 0; i < part.bytes; i++) {
        uint64_t first_bit = 8 * (uint64_t)(part.start + i);
        size_t at = (size_t)(first_bit / bits), skipped = (size_t)(first_bit % bits);
        unsigned stream = 0;
        for (size_t shift = 0; shift < 8 + skipped && at < part.tensor->count; shift += bits)
            stream |= (elements[at++] & ((1U << bits) - 1)) << shift;
        to[i] = (uint8_t)(stream >> skipped);
    }
}

void dn_put_elements(dn_writer *w, dn_tensor_part original) {
    dn_tensor *tensor = w->out ? w->substitute(w->context, original.tensor, w->error) : NULL;
    if (tensor && dn_tensor_pin(tensor, w->error)) {
        pack_elements(w->out + w->size, (dn_tensor_part){tensor, original.start, original.bytes});
        dn_tensor_unpin(tensor);
    }
    dn_tensor_release(tensor);
    w->size += (int64_t)original.bytes;
}

// The places were noted in the order of the file. NULL for a message that the parser passed over.
static const dn_tensor_part *part_at(const dn_onnx_model *model, const uint8_t *message) {
    int low = 0, high = model->places.count;
    while (low < high) {
        int middle = (low + high) / 2;
        const dn_tensor_place *place = &model->places.items[middle];
        if (place->message == message) return &place->part;
        *(place->message < message ? &low : &high) = middle + (place->message < message);
    }
    return NULL;
}

void dn_put_message(dn_writer *w, dn_message_kind kind, dn_message message) {
    const dn_tensor_part *part = kind == DN_TENSOR_MESSAGE ? part_at(w->model, message.at) : NULL;
    DN_FOR_FIELDS (f, message) {
        if (part && (f.number == DN_PAYLOAD_FIELD || (f.number < 32 && ELEMENT_FIELDS >> f.number & 1)))
            continue;
        if (w->edit && w->edit(w, kind, f)) continue;
        dn_message_kind inner = f.wire == DN_DELIMITED ? dn_inner_message(kind, f.number) : DN_OTHER_MESSAGE;
        if (inner == DN_OTHER_MESSAGE) {
            dn_put_head(w, f.number, f.wire, dn_message_size(f.bytes));
            dn_put(w, f.bytes.at, dn_message_size(f.bytes));
            continue;
        }
        dn_writer measure = {w->model, w->substitute, w->context, w->error, .edit = w->edit};
        dn_put_message(&measure, inner, f.bytes);
        dn_put_head(w, f.number, f.wire, (size_t)measure.size);
        if (w->out)
            dn_put_message(w, inner, f.bytes);
        else
            w->size += measure.size;
    }
    if (part) dn_put_head(w, RAW_DATA, DN_DELIMITED, part->bytes);
    if (part) dn_put_elements(w, *part);
}

dn_tensor *dn_write_file(dn_writer w, dn_content *put_content, const void *subject) {
    put_content(&w, subject);
    if (w.size > INT32_MAX)
        dn_fail(w.error, DN_UNSUPPORTED, "the model takes %lld bytes, and one file can hold 2 GiB",
                (long long)w.size);
    dn_heap *heap = w.model->arena.heap;
    dn_tensor *file = dn_failed(w.error) ? NULL : dn_tensor_new(heap, DN_UINT8, 1, &w.size, w.error);
    if (!file) return NULL;
    w.out = file->data;
    w.size = 0;
    put_content(&w, subject);
    if (!dn_failed(w.error)) return file;
    dn_tensor_release(file);
    return NULL;
}

static void put_model(dn_writer *w, const void *outline) {
    const dn_bytes *bytes = outline;
    dn_put_message(w, DN_MODEL_MESSAGE, (dn_message){bytes->data, bytes->data + bytes->size, w->error});
}

dn_tensor *dn_onnx_write(const dn_onnx_model *model, dn_substitute *substitute, dn_editor *edit,
                         const void *context, dn_error *error) {
    return dn_write_file((dn_writer){model, substitute, context, error, .edit = edit}, put_model,
                         &model->outline);
}

bool dn_onnx_can_replace(const dn_onnx_model *model, const dn_tensor *tensor) {
    for (int i = 0; i < model->places.count; i++)
        if (model->places.items[i].part.tensor == tensor) return true;
    return false;
}
