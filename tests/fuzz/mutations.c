// Changes to a model that keep it well formed, so that most get past the reader to lowering and the kernels.
#include <math.h>
#include <string.h>

#include "fuzz.h"
#include "ops/table.h"
#include "support/random.h"
#include "tree.h"

enum { MAX_CHANGES = 3, TENSOR_ROOM = 4096, FILE_ROOM = 1 << 17 };

typedef struct editor {
    uint64_t random;
    tree model;
    uint8_t elements[MAX_CHANGES][TENSOR_ROOM];
    int elements_used;
} editor;

// A random twig that has the role, or -1.
static int pick(editor *e, const tree *t, role wanted) {
    int found = -1;
    for (int i = 0, seen = 0; i < t->count; i++)
        if (t->twigs[i].role == wanted && random_one_in(&e->random, ++seen)) found = i;
    return found;
}

static int64_t awkward_integer(editor *e, int64_t near) {
    static const int64_t extremes[] = {255, 256, 65536, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    switch (random_below(&e->random, 8)) {
    case 0: return extremes[random_below(&e->random, DN_COUNT(extremes))];
    case 1: return (int64_t)((uint64_t)random_between(&e->random, -3, 3) << random_below(&e->random, 63));
    case 2: return (int64_t)((uint64_t)near + (uint64_t)random_between(&e->random, -2, 2));
    case 3: return random_between(&e->random, 0, DN_NEWEST_OPSET);
    default: return random_between(&e->random, -3, 5);
    }
}

static uint32_t awkward_float_bits(editor *e) {
    static const float values[] = {0,      -0.0F, 1,    -1,    0.5F,   2.5F,     7,  1e-3F,
                                   1e-40F, 1e6F,  3e9F, 1e19F, -3e38F, INFINITY, NAN};
    uint32_t bits;
    memcpy(&bits, &values[random_below(&e->random, DN_COUNT(values))], sizeof bits);
    return bits;
}

static twig *child(tree *t, int parent, role wanted) {
    for (int i = parent + 1, end = tree_end(t, parent); i < end; i++)
        if (t->twigs[i].role == wanted) return &t->twigs[i];
    return NULL;
}

// Repeats or cuts the elements to suit the tensor's sizes and type. Returns them, writable, or NULL.
static uint8_t *refill(editor *e, int tensor) {
    twig *elements = child(&e->model, tensor, ELEMENTS), *type = child(&e->model, tensor, ELEMENT_TYPE);
    if (!elements || !type || !dn_type_is_known((int64_t)type->value)) return NULL;
    double bits = dn_type_bits((dn_type)type->value);
    for (int i = tensor + 1, end = tree_end(&e->model, tensor); i < end; i++)
        if (e->model.twigs[i].role == SIZE) bits *= (double)e->model.twigs[i].value;
    if (!(bits <= 8.0 * TENSOR_ROOM)) return NULL;
    uint8_t *bytes = e->elements[e->elements_used++];
    size_t size = (size_t)(bits + 7) / 8;
    for (size_t i = 0; i < size; i++) bytes[i] = elements->size ? elements->bytes[i % elements->size] : 0;
    elements->bytes = bytes;
    elements->size = size;
    return bytes;
}

static void change_element(editor *e, int tensor) {
    uint8_t *bytes = refill(e, tensor);
    if (!bytes) return;
    dn_type type = (dn_type)child(&e->model, tensor, ELEMENT_TYPE)->value;
    size_t width = dn_type_size(type), count = child(&e->model, tensor, ELEMENTS)->size / width;
    uint64_t value = type == DN_FLOAT32 ? awkward_float_bits(e) : (uint64_t)awkward_integer(e, 0);
    if (count) memcpy(bytes + width * random_below(&e->random, (uint32_t)count), &value, width);
}

static void change_tensor(editor *e, int tensor) {
    tree *t = &e->model;
    int end = tree_end(t, tensor);
    if (end == tensor + 1) return;
    int at = random_between(&e->random, tensor + 1, end - 1);
    twig *field = &t->twigs[at];
    if (field->role == ELEMENT_TYPE) {
        field->value = (uint64_t)random_between(&e->random, DN_FLOAT32, DN_INT2);
    } else if (field->role != SIZE) {
        change_element(e, tensor);
        return;
    } else if (random_one_in(&e->random, 5)) {
        tree_remove(t, at);
    } else if (random_one_in(&e->random, 4)) {
        tree_insert(t, at, field->depth, t, at);
    } else {
        field->value = (uint64_t)RANDOM_OF(&e->random, 0, 1, 1, 2, 3, 4, 5, 8, 17, 33);
    }
    refill(e, tensor);
}

static void borrow_text(twig *field, const tree *from, int source) {
    if (source < 0) return;
    field->bytes = from->twigs[source].bytes;
    field->size = from->twigs[source].size;
}

static void change_operator(editor *e, twig *field) {
    uint32_t count = 0;
    while (dn_operator_at((int)count)) count++;
    const char *name = dn_operator_at((int)random_below(&e->random, count))->name, *dot = strrchr(name, '.');
    field->bytes = (const uint8_t *)(dot ? dot + 1 : name);
    field->size = strlen((const char *)field->bytes);
}

static void change(editor *e) {
    tree *t = &e->model;
    role kind = (role)RANDOM_OF(&e->random, TENSOR, TENSOR, TENSOR, TENSOR, NUMBER, NUMBER, NUMBER, OPERATOR,
                                READ_NAME, READ_NAME, ATTRIBUTE, NODE, PORT);
    int at = pick(e, t, kind);
    if (at < 0) return;
    twig *field = &t->twigs[at];
    if (kind == TENSOR)
        change_tensor(e, at);
    else if (kind == OPERATOR)
        change_operator(e, field);
    else if (kind == READ_NAME && !random_one_in(&e->random, 4))
        borrow_text(field, t, pick(e, t, DEFINED_NAME));
    else if (kind == NUMBER && !random_one_in(&e->random, 8))
        field->value = field->wire == DN_FIXED32 ? awkward_float_bits(e)
                                                 : (uint64_t)awkward_integer(e, (int64_t)field->value);
    else if (random_one_in(&e->random, 2))
        tree_remove(t, at);
    else
        tree_insert(t, at, field->depth, t, at);
}

static size_t finish(const editor *e, uint8_t *file, size_t room) {
    static uint8_t written[FILE_ROOM];
    size_t size = tree_write(&e->model, written, DN_MIN(room, sizeof written));
    memcpy(file, written, size);
    return size;
}

static editor shared_editor;

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    editor *e = &shared_editor;
    e->random = seed;
    e->elements_used = 0;
    if (random_one_in(&e->random, 10) || !tree_read(&e->model, data, size))
        return LLVMFuzzerMutate(data, size, room);
    for (int left = random_between(&e->random, 1, MAX_CHANGES); left; left--) change(e);
    size_t new_size = finish(e, data, room);
    return new_size ? new_size : size;
}

// The place of the main graph, or -1.
static int main_graph(const tree *t) {
    for (int i = 0; i < t->count; i = tree_end(t, i))
        if (t->twigs[i].role == GRAPH) return i;
    return -1;
}

// Joins two graphs, and has a node of the second read a value of the first. Seeds share no names.
static void join(editor *e, tree *donor) {
    int graph = main_graph(&e->model), other = main_graph(donor), reader = pick(e, donor, READ_NAME);
    if (graph < 0 || other < 0 || reader < 0) return;
    borrow_text(&donor->twigs[reader], &e->model, pick(e, &e->model, DEFINED_NAME));
    for (int i = other + 1, end = tree_end(donor, other); i < end; i = tree_end(donor, i))
        tree_insert(&e->model, tree_end(&e->model, graph), 1, donor, i);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *child, size_t room, unsigned seed) {
    static tree donor;
    editor *e = &shared_editor;
    e->random = seed;
    if (!tree_read(&e->model, first, first_size) || !tree_read(&donor, second, second_size)) return 0;
    role kind = (role)RANDOM_OF(&e->random, GRAPH, GRAPH, GRAPH, ATTRIBUTE, WORD);
    int at = pick(e, &e->model, kind == ATTRIBUTE ? OPERATOR : kind), source = pick(e, &donor, kind);
    if (at < 0 || source < 0) return 0;
    if (kind == GRAPH) join(e, &donor);
    if (kind == ATTRIBUTE) tree_insert(&e->model, at, e->model.twigs[at].depth, &donor, source);
    if (kind == WORD) borrow_text(&e->model.twigs[at], &donor, source);
    return finish(e, child, room);
}
