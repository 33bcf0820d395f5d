#include "tree.h"

#include <string.h>

static role role_of(role parent, const dn_field *field) {
    static const struct {
        role parent;
        uint32_t number;
        role role;
    } schema[] = {
        {MODEL, 7, GRAPH},       {MODEL, 8, OPSET},          {MODEL, 25, FUNCTION},
        {FUNCTION, 7, NODE},     {FUNCTION, 9, OPSET},       {FUNCTION, 11, ATTRIBUTE},
        {GRAPH, 1, NODE},        {GRAPH, 5, TENSOR},         {GRAPH, 11, PORT},
        {GRAPH, 12, PORT},       {GRAPH, 15, SPARSE_TENSOR}, {NODE, 1, READ_NAME},
        {NODE, 2, DEFINED_NAME}, {NODE, 4, OPERATOR},        {NODE, 5, ATTRIBUTE},
        {ATTRIBUTE, 4, WORD},    {ATTRIBUTE, 5, TENSOR},     {ATTRIBUTE, 6, GRAPH},
        {ATTRIBUTE, 9, WORD},    {ATTRIBUTE, 20, OTHER},     {ATTRIBUTE, 22, SPARSE_TENSOR},
        {TENSOR, 1, SIZE},       {TENSOR, 2, ELEMENT_TYPE},  {TENSOR, 8, DEFINED_NAME},
        {TENSOR, 9, ELEMENTS},   {SPARSE_TENSOR, 1, TENSOR}, {SPARSE_TENSOR, 2, TENSOR},
        {PORT, 2, TYPE},         {TYPE, 1, TENSOR_TYPE},     {TENSOR_TYPE, 2, SHAPE},
        {SHAPE, 1, DIMENSION},
    };
    bool is_number = field->wire != DN_DELIMITED;
    for (int i = 0; i < DN_COUNT(schema); i++) {
        role found = schema[i].role;
        if (schema[i].parent == parent && schema[i].number == field->number &&
            (found == OTHER || is_number == (found == SIZE || found == ELEMENT_TYPE)))
            return found;
    }
    return is_number ? NUMBER : OTHER;
}

static bool read_message(tree *t, dn_message message, role parent, int depth) {
    DN_FOR_FIELDS (f, message) {
        if (t->count == MAX_TWIGS) return false;
        role found = role_of(parent, &f);
        t->twigs[t->count++] =
            (twig){found, depth, f.number, f.wire, f.value, f.bytes.at, dn_message_size(f.bytes)};
        if (found < OPERATOR && !read_message(t, f.bytes, found, depth + 1)) return false;
    }
    return !dn_failed(message.error);
}

bool tree_read(tree *t, const uint8_t *file, size_t size) {
    dn_error error = {DN_OK};
    t->count = 0;
    return read_message(t, (dn_message){file, file + size, &error}, MODEL, 0) && t->count;
}

// The file is written from its end, so that a message's length is known before it is needed.
typedef struct writer {
    uint8_t *start, *at;
    bool is_full;
} writer;

static void prepend(writer *w, const void *bytes, size_t size) {
    w->is_full |= size > (size_t)(w->at - w->start);
    if (!w->is_full && size) w->at = memcpy(w->at - size, bytes, size);
}

static void prepend_varint(writer *w, uint64_t value) {
    uint8_t bytes[10];
    size_t size = 0;
    for (; value > 127; value >>= 7) bytes[size++] = (uint8_t)(value | 128);
    bytes[size++] = (uint8_t)value;
    prepend(w, bytes, size);
}

size_t tree_write(const tree *t, uint8_t *file, size_t room) {
    static const uint8_t *starts[MAX_TWIGS + 1];
    writer w = {file, file + room};
    starts[t->count] = w.at;
    for (int i = t->count - 1; i >= 0; i--) {
        const twig *field = &t->twigs[i];
        if (field->wire == DN_VARINT) {
            prepend_varint(&w, field->value);
        } else if (field->wire == DN_DELIMITED) {
            if (field->role >= OPERATOR) prepend(&w, field->bytes, field->size);
            prepend_varint(&w, (uint64_t)(starts[tree_end(t, i)] - w.at));
        } else {
            prepend(&w, &field->value, field->wire == DN_FIXED32 ? 4 : 8);
        }
        prepend_varint(&w, (uint64_t)field->number << 3 | field->wire);
        starts[i] = w.at;
    }
    size_t size = w.is_full ? 0 : (size_t)(file + room - w.at);
    memmove(file, w.at, size);
    return size;
}

int tree_end(const tree *t, int at) {
    int end = at + 1;
    while (end < t->count && t->twigs[end].depth > t->twigs[at].depth) end++;
    return end;
}

void tree_remove(tree *t, int at) {
    int end = tree_end(t, at);
    memmove(t->twigs + at, t->twigs + end, (size_t)(t->count - end) * sizeof(twig));
    t->count -= end - at;
}

void tree_insert(tree *t, int at, int depth, const tree *from, int source) {
    static twig copied[MAX_TWIGS];
    int count = tree_end(from, source) - source;
    if (t->count + count > MAX_TWIGS) return;
    memcpy(copied, from->twigs + source, (size_t)count * sizeof(twig));
    memmove(t->twigs + at + count, t->twigs + at, (size_t)(t->count - at) * sizeof(twig));
    t->count += count;
    for (int i = 0; i < count; i++) {
        t->twigs[at + i] = copied[i];
        t->twigs[at + i].depth += depth - copied[0].depth;
    }
}
