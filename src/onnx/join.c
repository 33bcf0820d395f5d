// In ONNX a tensor cannot span files, so `dunlin compile` writes a very large one as
//
//     whole = Reshape(Concat(part, part, ...), shape)
//
// which any runtime reads. Computing that would hold the tensor twice. Here the two nodes become one
// initializer, which each part's file is read straight into. Whatever is not exactly in the compiler's form
// is left alone, and is computed like any other nodes.
#include <string.h>

#include "onnx/parse.h"

// Positions in the model's lists. The parts are neighbours in each, and in the order of their nodes, so one
// pass serves all the joins.
typedef struct cursor {
    int initializer, external, place;
} cursor;

static bool is_join(const dn_onnx_node *concat, const dn_onnx_node *reshape) {
    bool is_marked = !strncmp(concat->name, DN_JOIN_MARK, sizeof DN_JOIN_MARK - 1);
    return is_marked && !strcmp(concat->operator_name, "Concat") && concat->input_names.count > 0 &&
           !strcmp(reshape->operator_name, "Reshape") && reshape->input_names.count == 2 &&
           reshape->output_names.count == 1;
}

// Moves to the first part, and says whether each list has room for all, and for the shape after them.
static bool find_parts(const dn_onnx_model *model, const dn_names *names, cursor *at) {
    const dn_onnx_graph *graph = model->graph;
    while (at->initializer < graph->initializers.count &&
           strcmp(graph->initializers.items[at->initializer].name, names->items[0]) != 0)
        at->initializer++;
    if (at->initializer + names->count >= graph->initializers.count) return false;
    const dn_tensor *first = graph->initializers.items[at->initializer].tensor;
    while (at->external < model->externals.count && model->externals.items[at->external].part.tensor != first)
        at->external++;
    while (at->place < model->places.count && model->places.items[at->place].part.tensor != first)
        at->place++;
    return at->external + names->count <= model->externals.count &&
           at->place + names->count <= model->places.count;
}

// The number of elements in the parts, or 0 unless they arrive in order and meet at whole bytes.
static int64_t count_elements(const dn_onnx_model *model, const dn_names *names, cursor at) {
    const dn_initializer *parts = model->graph->initializers.items + at.initializer;
    const dn_external *externals = model->externals.items + at.external;
    int64_t count = 0;
    for (int i = 0; i < names->count; i++) {
        const dn_tensor *part = parts[i].tensor;
        bool is_listed = !strcmp(parts[i].name, names->items[i]) && externals[i].part.tensor == part &&
                         model->places.items[at.place + i].part.tensor == part;
        bool is_alike = part->type == parts[0].tensor->type && part->rank == 1 && part->count > 0;
        bool is_in_order = i == 0 || strcmp(externals[i - 1].file, externals[i].file) < 0;
        if (!is_listed || !is_alike || !is_in_order || count * dn_type_bits(part->type) % 8 != 0) return 0;
        count += (int64_t)part->count;
    }
    return count;
}

static bool is_shape_of(const dn_tensor *shape, int64_t count) {
    if (shape->type != DN_INT64 || !shape->data || shape->count > DN_MAX_RANK) return false;
    int64_t product = 1;
    for (size_t axis = 0; axis < shape->count; axis++) {
        int64_t size = ((const int64_t *)shape->data)[axis];
        if (size < 1) return false;
        product = dn_size_product(product, size);
    }
    return product == count;
}

// The first part's initializer becomes the whole, and the others lose their tensors.
static bool join(dn_onnx_model *model, const dn_onnx_node *concat, const dn_onnx_node *reshape, cursor *at) {
    const dn_names *names = &concat->input_names;
    if (!find_parts(model, names, at)) return false;
    dn_initializer *parts = model->graph->initializers.items + at->initializer;
    const dn_tensor *shape = parts[names->count].tensor;
    if (strcmp(parts[names->count].name, reshape->input_names.items[1]) != 0 ||
        !is_shape_of(shape, count_elements(model, names, *at)))
        return false;

    dn_tensor *whole = dn_tensor_new_shell(model->arena.heap, parts->tensor->type, (int)shape->count,
                                           shape->data, model->arena.error);
    if (!whole || !dn_push(&model->arena, &model->tensors, whole)) {
        dn_tensor_release(whole);
        return false;
    }
    size_t start = 0;
    for (int i = 0; i < names->count; i++) {
        dn_tensor_part part = {whole, start, dn_packed_bytes(parts[i].tensor)};
        model->externals.items[at->external++].part = model->places.items[at->place++].part = part;
        parts[i].tensor = NULL;
        start += part.bytes;
    }
    parts[0] = (dn_initializer){reshape->output_names.items[0], whole};
    at->initializer += names->count;
    return true;
}

bool dn_onnx_join_parts(dn_onnx_model *model) {
    dn_onnx_graph *graph = model->graph;
    dn_onnx_node **nodes = graph->nodes.items;
    cursor at = {0};
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        bool has_next = i + 1 < graph->nodes.count;
        if (has_next && is_join(nodes[i], nodes[i + 1]) && join(model, nodes[i], nodes[i + 1], &at))
            i++;
        else
            nodes[kept++] = nodes[i];
    }
    graph->nodes.count = kept;

    kept = 0;
    for (int i = 0; i < graph->initializers.count; i++)
        if (graph->initializers.items[i].tensor)
            graph->initializers.items[kept++] = graph->initializers.items[i];
    graph->initializers.count = kept;
    return !dn_failed(model->arena.error);
}
