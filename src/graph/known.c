// A small interpreter over dimensions, which keeps shape arithmetic out of the kernels.
#include "graph/known.h"

enum {
    MAX_ELEMENTS = 256,
    // Each decision on data is a guard that new data may break, so only shape-sized data is followed.
    MAX_DATA_ELEMENTS = 2 * DN_MAX_RANK,
    MAX_DEPTH = 200,
};

static const dn_dim *elements_of(dn_value x, int depth);

static int count_of(dn_value x) {
    return (int)dn_shape_count_now(&x->shape);
}
static int size_of(dn_value x, int axis) {
    return (int)dn_dim_now(x->shape.dims[axis]);
}

static void find_position(dn_value x, int index, int *position) {
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        position[axis] = index % size_of(x, axis);
        index /= size_of(x, axis);
    }
}

// Along an axis of size 1 every position is the first.
static int index_of(dn_value x, const int *position) {
    int index = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        index = index * size_of(x, axis) + position[axis] % size_of(x, axis);
    return index;
}

static dn_dim wrap(dn_type type, dn_dim value) {
    if (type == DN_BOOL) return dn_fixed(!dn_dim_equal(value, dn_fixed(0)));
    if (type == DN_INT64 || (!dn_dim_less(value, dn_fixed(dn_type_lowest(type).integer)) &&
                             !dn_dim_less(dn_fixed(dn_type_highest(type).integer), value)))
        return value;
    return dn_fixed(dn_wrap_integer(type, dn_dim_pin(value)));
}

static dn_dim magnitude(dn_dim a) {
    return dn_dim_negative(a) ? dn_dim_times(a, -1) : a;
}

static dn_dim truncated_quotient(dn_dim a, dn_dim b) {
    dn_dim down = dn_dim_div(a, b);
    bool exact_or_positive = dn_dim_negative(a) == dn_dim_negative(b) || dn_dim_equal(b, dn_fixed(0)) ||
                             dn_dim_equal(dn_dim_mul(down, b), a);
    return exact_or_positive ? down : dn_dim_plus(down, 1);
}

static bool apply(dn_scalar_op op, dn_dim a, dn_dim b, dn_dim c, dn_dim *result) {
    switch (op) {
    case DN_CAST: *result = a; break;
    case DN_NEG: *result = dn_dim_times(a, -1); break;
    case DN_ABS: *result = magnitude(a); break;
    case DN_ADD: *result = dn_dim_add(a, b); break;
    case DN_SUB: *result = dn_dim_sub(a, b); break;
    case DN_MUL: *result = dn_dim_mul(a, b); break;
    case DN_DIV: *result = truncated_quotient(a, b); break;
    case DN_REM:
        *result = dn_dim_equal(b, dn_fixed(0)) ? b : dn_dim_sub(a, dn_dim_mul(truncated_quotient(a, b), b));
        break;
    case DN_MIN: *result = dn_dim_min(a, b); break;
    case DN_MAX: *result = dn_dim_max(a, b); break;
    case DN_EQUAL: *result = dn_fixed(dn_dim_equal(a, b)); break;
    case DN_LESS: *result = dn_fixed(dn_dim_less(a, b)); break;
    case DN_LESS_EQUAL: *result = dn_fixed(!dn_dim_less(b, a)); break;
    case DN_AND: *result = dn_fixed(dn_dim_pin(a) & dn_dim_pin(b)); break;
    case DN_OR: *result = dn_fixed(dn_dim_pin(a) | dn_dim_pin(b)); break;
    case DN_XOR: *result = dn_fixed(dn_dim_pin(a) ^ dn_dim_pin(b)); break;
    case DN_SELECT: *result = dn_dim_pin(a) ? b : c; break;
    default: return false;
    }
    return true;
}

static dn_dim input_at(dn_value x, int input, int index) {
    return input < x->input_count ? x->inputs[input]->elements[index] : dn_fixed(0);
}

static bool reduce_at(dn_value x, int index, dn_dim *result) {
    bool started = false;
    for (int i = 0, position[DN_MAX_RANK]; i < count_of(x->inputs[0]); i++) {
        find_position(x->inputs[0], i, position);
        if (index_of(x, position) != index) continue;
        if (!started) *result = input_at(x, 0, i);
        if (started && !apply(x->reduce.op, *result, input_at(x, 0, i), dn_fixed(0), result)) return false;
        started = true;
    }
    return true;
}

// One element of x, whose inputs' elements are known.
static bool element_at(dn_value x, int index, dn_dim *result) {
    int position[DN_MAX_RANK] = {0}, input = 0;
    find_position(x, index, position);
    switch (x->kind) {
    case DN_SCALAR: *result = dn_fixed(x->scalar.number.integer); return true;
    case DN_CONSTANT:
        *result = dn_fixed(dn_read_element(x->type, x->constant.tensor->data, (size_t)index).integer);
        return true;
    case DN_IOTA: *result = dn_fixed(index); return true;
    case DN_RESHAPE: *result = input_at(x, 0, index); return true;
    case DN_REDUCE: return reduce_at(x, index, result);
    case DN_MAP:
        return apply(x->map.op, input_at(x, 0, index), input_at(x, 1, index), input_at(x, 2, index), result);

    // The rest take the element from some position in an input.
    case DN_EXPAND: break;
    case DN_SLICE:
        position[x->slice.axis] = (int)(dn_dim_pin(x->slice.start) + position[x->slice.axis] * x->slice.step);
        break;
    case DN_PERMUTE: {
        int permuted[DN_MAX_RANK] = {0};
        find_position(x, index, permuted);
        for (int i = 0; i < x->shape.rank; i++) position[x->permute.order[i]] = permuted[i];
        break;
    }
    case DN_CONCAT:
        for (int axis = x->concat.axis; position[axis] >= size_of(x->inputs[input], axis);)
            position[axis] -= size_of(x->inputs[input++], axis);
        break;
    case DN_GATHER: {
        int axis = x->gather.axis;
        if (!dn_is_fixed(input_at(x, 1, index))) return false;
        int64_t at = dn_dim_now(input_at(x, 1, index)), extent = size_of(x->inputs[0], axis);
        if (at < 0 && x->gather.checked) at += extent;
        if (at < 0 || at >= extent) return false;
        position[axis] = (int)at;
        break;
    }
    default: return false;
    }
    *result = input_at(x, input, index_of(x->inputs[input], position));
    return true;
}

static bool is_interpreted(dn_value x) {
    if (!dn_is_computed(x)) return x->kind != DN_POISON && x->kind != DN_ITEMS;
    return x->kind == DN_MAP || x->kind == DN_REDUCE || x->kind == DN_GATHER || x->kind == DN_CONCAT;
}

static bool is_followed(dn_value x, int depth) {
    if (dn_is_float(x->type) || x->type == DN_UINT64 || !is_interpreted(x)) return false;
    if (!dn_shape_is_fixed(&x->shape) || depth > MAX_DEPTH) return false;
    return dn_shape_count_now(&x->shape) <= (x->origin == DN_FROM_DATA ? MAX_DATA_ELEMENTS : MAX_ELEMENTS);
}

// This is how a decoder finds its lengths from an attention mask, which may be of any size.
static bool sums_rows_of_input(dn_value x) {
    return x->kind == DN_REDUCE && x->type == DN_INT64 && x->reduce.op == DN_ADD &&
           x->reduce.axes == dn_axis_bit(x->shape.rank - 1) && x->inputs[0]->kind == DN_INPUT;
}

static const dn_dim *compute(dn_value x, int depth) {
    dn_graph *g = x->graph;
    if (!is_followed(x, depth)) return NULL;
    dn_value source = sums_rows_of_input(x) ? x->inputs[0] : x;
    if (source->kind == DN_INPUT)
        return g->reader.read ? g->reader.read(g->reader.user, source, count_of(x)) : NULL;
    for (int i = 0; i < x->input_count; i++)
        if (!elements_of(x->inputs[i], depth + 1)) return NULL;
    dn_dim *elements = dn_new(&g->arena, dn_dim, count_of(x));
    for (int i = 0; elements && i < count_of(x); i++) {
        if (!element_at(x, i, &elements[i])) return NULL;
        if (x->kind == DN_MAP || x->kind == DN_REDUCE) elements[i] = wrap(x->type, elements[i]);
    }
    return elements;
}

static const dn_dim *elements_of(dn_value x, int depth) {
    if (!x->elements && !x->unknowable) x->elements = compute(x, depth);
    x->unknowable = !x->elements;
    return x->elements;
}

const dn_dim *dn_known_dims(dn_value x) {
    return dn_failed(x->graph->error) ? NULL : elements_of(x, 0);
}

static bool pin_sizes(dn_value x) {
    dn_node_list nodes;
    if (!dn_collect(x->graph, &x->graph->arena, 1, &x, &nodes)) return false;
    for (int i = 0; i < nodes.count; i++) {
        dn_value node = nodes.items[i];
        dn_dim_pin(dn_variable_setting(node));
        for (int axis = 0; axis < node->shape.rank; axis++) dn_dim_pin(node->shape.dims[axis]);
        for (int k = 0; node->kind == DN_DIMS && k < count_of(node); k++) dn_dim_pin(node->elements[k]);
    }
    return true;
}

const dn_number *dn_known_numbers(dn_value x) {
    dn_graph *g = x->graph;
    if (x->origin == DN_FROM_SHAPES && !pin_sizes(x)) return NULL;
    while (x->kind == DN_RESHAPE) x = x->inputs[0];
    dn_number *numbers =
        dn_failed(g->error) ? NULL : dn_new(&g->arena, dn_number, dn_shape_count_now(&x->shape));
    if (!numbers || x->kind == DN_EMPTY) return numbers;
    if (x->kind == DN_SCALAR) {
        numbers[0] = x->scalar.number;
        return numbers;
    }
    dn_tensor *tensor = x->kind == DN_CONSTANT ? x->constant.tensor : NULL;
    if (!tensor && !(g->evaluator.evaluate(g->evaluator.user, g, 1, &x, &tensor) && dn_graph_keep(g, tensor)))
        return NULL;
    if (!dn_tensor_pin(tensor, g->error)) return NULL;
    for (size_t i = 0; i < tensor->count; i++) numbers[i] = dn_read_element(tensor->type, tensor->data, i);
    dn_tensor_unpin(tensor);
    return numbers;
}
