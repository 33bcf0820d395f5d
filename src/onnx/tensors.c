// TensorProto and SparseTensorProto. Files are little-endian, as every machine that we build for is.
#include <string.h>

#include "onnx/parse.h"

enum { DIMS = 1, TYPE = 2, NAME = 8, RAW_DATA = 9, EXTERNAL_DATA = 13, LOCATION = 14 };
enum { FLOAT_DATA = 4, INT32_DATA = 5, STRING_DATA = 6, INT64_DATA = 7, DOUBLE_DATA = 10, UINT64_DATA = 11 };

typedef struct header {
    const char *name;
    uint64_t type;
    int rank;
    int64_t dims[DN_MAX_RANK];
    dn_message raw;
    dn_payload *payload;
    bool is_external;
    dn_external external;
    int64_t length; // of the external data; 0 if it is not stated
} header;

size_t dn_packed_bytes(const dn_tensor *tensor) {
    int bits = dn_type_bits(tensor->type);
    return bits < 8 ? (size_t)(((uint64_t)tensor->count * (unsigned)bits + 7) / 8) : dn_tensor_bytes(tensor);
}

void dn_unpack_elements(dn_tensor *tensor) {
    uint8_t *bytes = tensor->data;
    size_t bits = (size_t)dn_type_bits(tensor->type);
    if (bits >= 8 && tensor->type != DN_BOOL) return;
    for (size_t i = tensor->count; i--;) {
        const uint8_t *first = bytes + i / 8 * bits + i % 8 * bits / 8;
        size_t shift = i % 8 * bits % 8;
        int code = (first[0] | (shift + bits > 8 ? first[1] << 8 : 0)) >> shift & ((1 << bits) - 1);
        bytes[i] = (uint8_t)(dn_is_float(tensor->type) ? code : dn_wrap_integer(tensor->type, code));
    }
}

static void parse_dims(dn_message bytes, int *rank, int64_t *dims) {
    for (uint64_t size; dn_next_number(&bytes, DN_VARINT, &size); *rank = DN_MIN(*rank + 1, INT16_MAX))
        if (*rank < DN_MAX_RANK) dims[*rank] = (int64_t)size;
}

// -1 unless it is all digits.
static int64_t parse_decimal(const char *text) {
    int64_t value = 0;
    for (; *text >= '0' && *text <= '9' && value < INT64_C(1) << 56; text++)
        value = 10 * value + (*text - '0');
    return *text ? -1 : value;
}

static void parse_external_entry(dn_parser *p, dn_message message, header *h) {
    const char *key = "", *value = "";
    DN_FOR_FIELDS (f, message) {
        if (f.number == 1) key = dn_parse_string(p, f.bytes);
        if (f.number == 2) value = dn_parse_string(p, f.bytes);
    }
    if (!strcmp(key, "location")) h->external.file = value;
    if (!strcmp(key, "offset")) h->external.offset = parse_decimal(value);
    if (!strcmp(key, "length")) h->length = parse_decimal(value);
}

static header parse_header(dn_parser *p, dn_message message) {
    header h = {.name = "", .external.file = ""};
    DN_FOR_FIELDS (f, message) {
        switch (f.number) {
        case DIMS: parse_dims(f.bytes, &h.rank, h.dims); break;
        case TYPE: h.type = f.value; break;
        case NAME: h.name = dn_parse_string(p, f.bytes); break;
        case RAW_DATA: h.raw = f.bytes; break;
        case DN_PAYLOAD_FIELD: h.payload = dn_stream_payload(p->stream, f.value); break;
        case EXTERNAL_DATA: parse_external_entry(p, f.bytes, &h); break;
        case LOCATION: h.is_external = f.value == 1; break;
        default: break;
        }
    }
    return h;
}

// Copies the elements from the list for their type, and returns their size. With no `out` it only measures.
static size_t read_list(dn_message message, dn_type type, uint8_t *out) {
    uint32_t number = type == DN_FLOAT32                       ? FLOAT_DATA
                      : type == DN_FLOAT64                     ? DOUBLE_DATA
                      : type == DN_INT64                       ? INT64_DATA
                      : type == DN_UINT32 || type == DN_UINT64 ? UINT64_DATA
                                                               : INT32_DATA;
    dn_wire wire = number == FLOAT_DATA ? DN_FIXED32 : number == DOUBLE_DATA ? DN_FIXED64 : DN_VARINT;
    size_t size = 0, step = dn_type_size(type);
    DN_FOR_FIELDS (f, message) {
        for (uint64_t value; f.number == number && dn_next_number(&f.bytes, wire, &value); size += step)
            if (out) memcpy(out + size, &value, step);
    }
    return size;
}

static bool allocate_data(dn_parser *p, dn_tensor *tensor) {
    tensor->data = dn_alloc_zeroed(tensor->heap, (int64_t)dn_tensor_bytes(tensor), p->arena->error);
    return tensor->data != NULL;
}

static bool check_size(dn_parser *p, const dn_tensor *tensor, int64_t given) {
    size_t needed = dn_packed_bytes(tensor);
    return given == (int64_t)needed ||
           dn_fail(p->arena->error, DN_INVALID_MODEL, "%s %s takes %zu bytes, but the file has %lld",
                   dn_type_name(tensor->type), dn_dims_text(tensor->rank, tensor->dims).text, needed,
                   (long long)given);
}

static bool fill(dn_parser *p, dn_tensor *tensor, const header *h, dn_message message) {
    dn_payload *payload = h->payload && h->payload->data ? h->payload : NULL;
    size_t raw_size = h->raw.at ? dn_message_size(h->raw) : 0;
    size_t given = payload ? payload->size : raw_size ? raw_size : read_list(message, tensor->type, NULL);
    // A list has an entry for each element of 6 bits, where it packs the narrower ones.
    if (!payload && !raw_size && dn_type_bits(tensor->type) == 6 && given == tensor->count)
        return allocate_data(p, tensor) && read_list(message, tensor->type, tensor->data);
    if (!check_size(p, tensor, (int64_t)given)) return false;
    if (payload && payload->is_on_device) {
        // One that is left behind fails the load.
        if (!dn_weight_store_takes(&p->stream->store, tensor->type, given)) return false;
        dn_tensor_set_handle(tensor, payload->data);
        payload->data = NULL;
        return true;
    }
    if (payload && given == dn_tensor_bytes(tensor)) {
        tensor->data = payload->data;
        payload->data = NULL;
    } else if (!allocate_data(p, tensor)) {
        return false;
    } else if (payload || raw_size) {
        memcpy(tensor->data, payload ? payload->data : h->raw.at, given);
    } else {
        read_list(message, tensor->type, tensor->data);
    }
    dn_unpack_elements(tensor);
    return true;
}

// The strings are counted first, so that a short file cannot ask for a huge tensor.
static void fill_strings(dn_parser *p, dn_tensor *tensor, dn_message message) {
    size_t count = 0;
    dn_message counted = message;
    DN_FOR_FIELDS (f, counted) count += f.number == STRING_DATA;
    if (count != tensor->count)
        dn_fail(p->arena->error, DN_INVALID_MODEL, "it takes %zu strings, but the file has %zu",
                tensor->count, count);
    if (count != tensor->count || !allocate_data(p, tensor)) return;
    tensor->strings = dn_strings_retain(p->model->strings);
    int32_t *next = tensor->data;
    DN_FOR_FIELDS (f, message)
        if (f.number == STRING_DATA) *next++ = dn_string_number(dn_parse_text(p, f.bytes));
}

static dn_tensor *new_shell(dn_parser *p, dn_type type, int rank, const int64_t *dims) {
    dn_error *error = p->arena->error;
    dn_tensor *tensor =
        dn_failed(error) ? NULL : dn_tensor_new_shell(p->arena->heap, type, rank, dims, error);
    if (error->status == DN_INVALID_ARGUMENT) error->status = DN_INVALID_MODEL;
    if (tensor && dn_push(p->arena, &p->model->tensors, tensor)) return tensor;
    dn_tensor_release(tensor);
    return NULL;
}

static dn_initializer named(dn_parser *p, const char *name, dn_tensor *tensor) {
    if (!dn_failed(p->arena->error)) return (dn_initializer){name, tensor};
    dn_error_prepend(p->arena->error, "tensor \"%s\": ", name);
    return (dn_initializer){name, NULL};
}

dn_initializer dn_parse_tensor(dn_parser *p, dn_message message) {
    header h = parse_header(p, message);
    if (!dn_is_element_type((int64_t)h.type))
        dn_fail(p->arena->error, DN_UNSUPPORTED, "its type, %s, is not supported",
                dn_onnx_type_name((int64_t)h.type));
    dn_tensor *tensor = new_shell(p, (dn_type)h.type, h.rank, h.dims);
    if (tensor && h.type == DN_STRING) { // It has no place, and so is written back as the file has it.
        fill_strings(p, tensor, message);
        return named(p, h.name, tensor);
    }
    if (tensor) (void)dn_push(p->arena, &p->model->places, (dn_tensor_place){message.at, dn_all_of(tensor)});
    if (tensor && h.is_external) {
        if (h.length) check_size(p, tensor, h.length);
        h.external.part = dn_all_of(tensor);
        h.external.name = h.name;
        (void)dn_push(p->arena, &p->model->externals, h.external);
    } else if (tensor) {
        fill(p, tensor, &h, message);
    }
    return named(p, h.name, tensor);
}

// Indices are [count] places in the flattened tensor, or [count, rank] coordinates.
static bool spread(dn_tensor *dense, const dn_tensor *values, const dn_tensor *indices) {
    size_t width = indices->rank == 2 ? (size_t)dense->rank : 1, size = dn_type_size(dense->type);
    if (indices->type != DN_INT64 || indices->count != values->count * width) return false;
    for (size_t i = 0; i < values->count; i++) {
        int64_t place = 0;
        for (size_t axis = 0; axis < width; axis++) {
            int64_t at = ((const int64_t *)indices->data)[i * width + axis];
            int64_t extent = indices->rank == 2 ? dense->dims[axis] : (int64_t)dense->count;
            if (at < 0 || at >= extent || !dense->count) return false;
            place = place * extent + at;
        }
        memcpy((uint8_t *)dense->data + (size_t)place * size, (const uint8_t *)values->data + i * size, size);
    }
    return true;
}

dn_initializer dn_parse_sparse_tensor(dn_parser *p, dn_message message) {
    dn_error *error = p->arena->error;
    dn_initializer values = {""}, indices = {""};
    int64_t dims[DN_MAX_RANK];
    int rank = 0;
    DN_FOR_FIELDS (f, message) {
        if (f.number == 1) values = dn_parse_tensor(p, f.bytes);
        if (f.number == 2) indices = dn_parse_tensor(p, f.bytes);
        if (f.number == 3) parse_dims(f.bytes, &rank, dims);
    }
    dn_tensor *dense = NULL;
    if (!values.tensor || !indices.tensor)
        dn_fail(error, DN_INVALID_MODEL, "a sparse tensor needs values and indices");
    else if (!values.tensor->data || !indices.tensor->data)
        dn_fail(error, DN_UNSUPPORTED, "a sparse tensor in external data is not supported");
    else if (values.tensor->type == DN_STRING)
        dn_fail(error, DN_UNSUPPORTED, "a sparse tensor of strings is not supported");
    else
        dense = new_shell(p, values.tensor->type, rank, dims);
    if (dense && allocate_data(p, dense) && !spread(dense, values.tensor, indices.tensor))
        dn_fail(error, DN_INVALID_MODEL, "its sparse indices do not fit %s", dn_dims_text(rank, dims).text);
    return named(p, values.name, dense);
}
