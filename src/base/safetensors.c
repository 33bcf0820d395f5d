#include "base/safetensors.h"

#include <string.h>

#include "base/text.h"

#define METADATA_KEY "__metadata__"
#define HEX_DIGITS "0123456789abcdef"

enum { PREFIX_BYTES = 8 };

static const char TYPE_NAMES[][5] = {
    [DN_FLOAT32] = "F32",  [DN_UINT8] = "U8",    [DN_INT8] = "I8",    [DN_UINT16] = "U16",
    [DN_INT16] = "I16",    [DN_INT32] = "I32",   [DN_INT64] = "I64",  [DN_BOOL] = "BOOL",
    [DN_FLOAT16] = "F16",  [DN_FLOAT64] = "F64", [DN_UINT32] = "U32", [DN_UINT64] = "U64",
    [DN_BFLOAT16] = "BF16"};

static const char *name_of_type(dn_type type) {
    return (int)type < DN_COUNT(TYPE_NAMES) ? TYPE_NAMES[type] : "";
}

dn_stored_tensor dn_stored_as(const char *name, const dn_tensor *tensor) {
    dn_stored_tensor stored = {name, tensor->type, tensor->rank, .data = tensor->data};
    memcpy(stored.dims, tensor->dims, sizeof stored.dims);
    return stored;
}

static int64_t byte_count(const dn_stored_tensor *tensor) {
    int64_t bytes = (int64_t)dn_type_size(tensor->type);
    for (int i = 0; i < tensor->rank; i++) bytes = dn_size_product(bytes, tensor->dims[i]);
    return bytes;
}

size_t dn_stored_bytes(const dn_stored_tensor *tensor) {
    return (size_t)byte_count(tensor);
}

// ---- Writing

static void print_string(dn_text *text, const char *before, const char *string) {
    dn_print(text, "%s\"", before);
    for (const char *c = string; *c; c++) {
        if ((uint8_t)*c < ' ') {
            dn_print(text, "\\u00%s", (char[]){HEX_DIGITS[*c >> 4], HEX_DIGITS[*c & 15], 0});
        } else {
            dn_print(text, "%s%s", *c == '"' || *c == '\\' ? "\\" : "", (char[]){*c, 0});
        }
    }
    dn_print(text, "\"");
}

// Gives the size of the tensors.
static long long print_header(dn_text *header, const char *const *metadata, int count,
                              const dn_stored_tensor *tensors) {
    dn_print(header, "{\"" METADATA_KEY "\":{");
    for (int i = 0; metadata[i]; i++) print_string(header, i % 2 ? ":" : i ? "," : "", metadata[i]);
    dn_print(header, "}");
    long long size = 0;
    for (const dn_stored_tensor *t = tensors; t < tensors + count; size += byte_count(t++)) {
        if (!*name_of_type(t->type))
            dn_fail(header->arena->error, DN_UNSUPPORTED, "\"%s\" is %s, which cannot be saved", t->name,
                    dn_type_name(t->type));
        print_string(header, ",", t->name);
        dn_print(header, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%lld,%lld]}",
                 name_of_type(t->type), dn_dims_text(t->rank, t->dims).text, size, size + byte_count(t));
    }
    dn_print(header, "}%s", &"       "[header->length % PREFIX_BYTES]);
    return size;
}

static uint8_t *put(uint8_t *at, const void *bytes, size_t size) {
    return size ? (uint8_t *)memcpy(at, bytes, size) + size : at;
}

dn_tensor *dn_safetensors_write(dn_arena *arena, const char *const *metadata, int count,
                                const dn_stored_tensor *tensors) {
    if (dn_failed(arena->error)) return NULL;
    dn_text header = {arena};
    int64_t size = print_header(&header, metadata, count, tensors);
    uint64_t length = header.length;
    size += PREFIX_BYTES + (int64_t)length;
    dn_tensor *file =
        dn_failed(arena->error) ? NULL : dn_tensor_new(arena->heap, DN_UINT8, 1, &size, arena->error);
    if (!file) return NULL;
    uint8_t *at = put(put(file->data, &length, PREFIX_BYTES), header.characters, header.length);
    for (int i = 0; i < count; i++) at = put(at, tensors[i].data, dn_stored_bytes(&tensors[i]));
    return file;
}

// ---- Enough of JSON to find an object's members. What is malformed gives values that fail later checks.

typedef struct span {
    const char *at, *end;
} span;

// A copy without the spaces between tokens.
static span compact(dn_arena *arena, const char *json, size_t size) {
    char *copy = dn_arena_string(arena, json, size), *to = copy;
    bool quoted = false, escaped = false;
    for (size_t i = 0; copy && i < size; i++) {
        if (quoted || (uint8_t)json[i] > ' ') *to++ = json[i];
        quoted ^= json[i] == '"' && !escaped;
        escaped = json[i] == '\\' && !escaped;
    }
    return (span){copy, to};
}

static bool has_items(span rest) {
    return rest.end - rest.at > 2;
}

// Takes the next key or value of an object, or item of a list, whose bracket or separator is at the start.
static span next_item(span *rest) {
    span item = {rest->at + (rest->at < rest->end)};
    bool quoted = false;
    int depth = 0;
    for (item.end = item.at; item.end < rest->end; item.end++) {
        char c = *item.end;
        if (quoted) item.end += c == '\\' && item.end + 1 < rest->end;
        quoted ^= c == '"';
        if (quoted) continue;
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (depth < 0 || (!depth && (c == ',' || c == ':'))) break;
    }
    rest->at = item.end;
    return item;
}

// The digit's value, or -1.
static int hex_digit(char c) {
    const char *found = strchr(HEX_DIGITS, c | ' ');
    return found ? (int)(found - HEX_DIGITS) : -1;
}

// Passes the escape at `*at`, and gives its character. One past ASCII stays as it is spelled.
static char unescape(const char **at) {
    static const char SHORT_FORMS[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
    const char *c = *at, *form = c[1] ? strchr(SHORT_FORMS, c[1]) : NULL;
    if (form) return ++*at, MEANINGS[form - SHORT_FORMS];
    if (strncmp(c, "\\u00", 4) != 0 || c[4] < '0' || c[4] > '7' || hex_digit(c[5]) < 0) return *c;
    *at += 5;
    return (char)(16 * hex_digit(c[4]) + hex_digit(c[5]));
}

// Empty if the item is no string.
static const char *next_string(dn_arena *arena, span *rest) {
    span item = next_item(rest);
    bool is_string = item.end - item.at >= 2 && *item.at == '"' && item.end[-1] == '"';
    char *copy = is_string ? dn_arena_string(arena, item.at + 1, (size_t)(item.end - item.at - 2)) : NULL;
    if (!copy) return "";
    char *to = copy;
    for (const char *c = copy; *c; c++) *to++ = (char)(*c == '\\' ? unescape(&c) : *c);
    *to = 0;
    return copy;
}

// Huge unless it is all digits.
static int64_t next_number(span *list) {
    span item = next_item(list);
    int64_t value = 0;
    for (; item.at < item.end && *item.at >= '0' && *item.at <= '9' && value < INT64_C(1) << 56; item.at++)
        value = 10 * value + (*item.at - '0');
    return item.at < item.end ? INT64_C(1) << 62 : value;
}

// ---- Reading

static dn_type type_named(const char *name) {
    for (int type = 0; type < DN_COUNT(TYPE_NAMES); type++)
        if (!strcmp(name, TYPE_NAMES[type])) return (dn_type)type;
    return DN_UNDEFINED;
}

static void read_tensor(dn_safetensors *file, const char *name, span members, span body) {
    dn_stored_tensor tensor = {name};
    int64_t start = 0, end = -1;
    while (has_items(members)) {
        const char *key = next_string(file->arena, &members);
        span again = members, list = next_item(&members);
        if (!strcmp(key, "dtype")) tensor.type = type_named(next_string(file->arena, &again));
        if (!strcmp(key, "data_offsets")) start = next_number(&list), end = next_number(&list);
        while (!strcmp(key, "shape") && has_items(list) && tensor.rank < DN_MAX_RANK)
            tensor.dims[tensor.rank++] = next_number(&list);
    }
    bool is_inside = start <= end && end <= body.end - body.at;
    if (is_inside && (!tensor.type || end - start == byte_count(&tensor))) {
        tensor.data = body.at + start;
        (void)dn_push(file->arena, &file->tensors, tensor);
    } else {
        dn_safetensors_reject(file, name);
    }
}

static void read_metadata(dn_safetensors *file, span members) {
    while (has_items(members) && !dn_failed(file->arena->error)) {
        const char *text = next_string(file->arena, &members);
        (void)dn_push(file->arena, &file->metadata, text);
    }
}

bool dn_safetensors_read(dn_safetensors *file, const char *kind, const void *bytes, size_t size) {
    dn_error *error = file->arena->error;
    uint64_t length = 0;
    if (size > PREFIX_BYTES) memcpy(&length, bytes, PREFIX_BYTES);
    if (!length || length > size - PREFIX_BYTES)
        return dn_fail(error, DN_INVALID_ARGUMENT, "this is not %s, or it is cut off", kind);
    const char *json = (const char *)bytes + PREFIX_BYTES;
    span header = compact(file->arena, json, (size_t)length),
         body = {json + length, (const char *)bytes + size};
    if (header.at && *header.at != '{') dn_fail(error, DN_INVALID_ARGUMENT, "this is not %s", kind);
    while (!dn_failed(error) && has_items(header)) {
        const char *name = next_string(file->arena, &header);
        if (!strcmp(name, METADATA_KEY))
            read_metadata(file, next_item(&header));
        else
            read_tensor(file, name, next_item(&header), body);
    }
    return !dn_failed(error);
}

const char *dn_safetensors_metadata(const dn_safetensors *file, const char *key) {
    for (int i = 0; i + 1 < file->metadata.count; i += 2)
        if (!strcmp(file->metadata.items[i], key)) return file->metadata.items[i + 1];
    return "";
}

const dn_stored_tensor *dn_safetensors_find(const dn_safetensors *file, const char *name) {
    for (int i = 0; i < file->tensors.count; i++)
        if (!strcmp(file->tensors.items[i].name, name)) return &file->tensors.items[i];
    return NULL;
}

static bool has_form_of(const dn_stored_tensor *a, const dn_stored_tensor *b) {
    return a->type == b->type && a->rank == b->rank &&
           !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims);
}

const void *dn_safetensors_require(const dn_safetensors *file, const dn_stored_tensor *wanted) {
    dn_error *error = file->arena->error;
    const dn_stored_tensor *found = dn_failed(error) ? NULL : dn_safetensors_find(file, wanted->name);
    if (found && has_form_of(found, wanted)) return found->data;
    if (found)
        dn_fail(error, DN_INVALID_ARGUMENT, "the %s's \"%s\" is not %s %s", file->noun, wanted->name,
                name_of_type(wanted->type), dn_dims_text(wanted->rank, wanted->dims).text);
    dn_fail(error, DN_INVALID_ARGUMENT, "the %s lacks \"%s\"", file->noun, wanted->name);
    return NULL;
}

bool dn_safetensors_reject(const dn_safetensors *file, const char *name) {
    return dn_fail(file->arena->error, DN_INVALID_ARGUMENT, "the %s is cut off or damaged at \"%s\"",
                   file->noun, name);
}
