// The primitives that have no inputs, and sequences.
#include <string.h>

#include "graph/primitives.h"

dn_value dn_input(dn_graph *g, int index, dn_type type, dn_shape shape) {
    return dn_add_node(g, &(dn_node){DN_INPUT, type, shape, .input = {index}});
}

dn_value dn_scalar(dn_graph *g, dn_type type, dn_number number) {
    // Halves keep float32's precision, as their arithmetic does.
    dn_type precision = dn_is_half(type) ? DN_FLOAT32 : type;
    dn_number cell;
    if (precision == DN_FLOAT32) {
        number.real = (float)number.real;
    } else {
        dn_write_element(precision, &cell, 0, number);
        number = dn_read_element(precision, &cell, 0);
    }
    return dn_add_node(g, &(dn_node){DN_SCALAR, type, .scalar = {number}});
}

dn_value dn_constant(dn_graph *g, dn_tensor *tensor) {
    dn_shape shape = dn_shape_of_sizes(tensor->rank, tensor->dims);
    if (tensor->count == 1)
        return dn_reshape(dn_scalar(g, tensor->type, dn_read_element(tensor->type, tensor->data, 0)), shape);
    if (!dn_graph_keep(g, dn_tensor_retain(tensor))) return &g->poison;
    return dn_add_node(g, &(dn_node){DN_CONSTANT, tensor->type, shape, .constant = {tensor}});
}

static dn_tensor *new_vector(dn_graph *g, dn_type type, int64_t count) {
    if (dn_failed(g->error)) return NULL;
    dn_tensor *tensor = dn_tensor_new(g->arena.heap, type, 1, &count, g->error);
    return dn_graph_keep(g, tensor) ? tensor : NULL;
}

dn_value dn_array(dn_graph *g, dn_type type, int64_t count, const void *elements) {
    dn_tensor *tensor = new_vector(g, type, count);
    if (!tensor) return &g->poison;
    if (count) memcpy(tensor->data, elements, dn_tensor_bytes(tensor));
    return dn_constant(g, tensor);
}

dn_value dn_from_dims(dn_graph *g, dn_shape shape, const dn_dim *elements) {
    if (!dn_settle_shape(g, &shape)) return &g->poison;
    int64_t count = dn_shape_count_now(&shape), fixed = 0;
    while (fixed < count && dn_is_fixed(elements[fixed])) fixed++;
    if (fixed < count) {
        elements = dn_arena_copy(&g->arena, elements, count, sizeof *elements);
        return dn_add_node(g, &(dn_node){DN_DIMS, DN_INT64, shape, .elements = elements});
    }
    dn_tensor *tensor = new_vector(g, DN_INT64, count);
    if (!tensor) return &g->poison;
    for (int64_t i = 0; i < count; i++) ((int64_t *)tensor->data)[i] = dn_dim_now(elements[i]);
    return dn_reshape(dn_constant(g, tensor), shape);
}

dn_value dn_iota(dn_graph *g, dn_dim count) {
    return dn_add_node(g, &(dn_node){DN_IOTA, DN_INT32, DN_SHAPE(count)});
}

dn_value dn_items(dn_graph *g, dn_type type, int count, const dn_value *items) {
    return dn_add_node(g, &(dn_node){DN_ITEMS, type, DN_SHAPE(dn_fixed(count)), count, (dn_value *)items});
}
