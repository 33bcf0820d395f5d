// The primitives that work on each element, and those that combine elements along axes.
#include <math.h>

#include "graph/formulas.h"

static dn_value map(dn_scalar_op op, dn_type type, int count, dn_value *inputs) {
    dn_graph *g = inputs[0]->graph;
    dn_shape shape = inputs[0]->shape;
    for (int i = 1; i < count; i++)
        if (!dn_shape_broadcast(&shape, &inputs[i]->shape, &shape))
            return dn_reject(g, "cannot broadcast %s with %s", dn_shape_text(&shape).text,
                             dn_shape_text(&inputs[i]->shape).text);
    for (int i = 0; i < count; i++) inputs[i] = dn_expand(inputs[i], shape);
    return dn_add_node(g, &(dn_node){DN_MAP, type, shape, count, inputs, .map = {op}});
}

static bool same_type(dn_value a, dn_value b) {
    if (a->type != b->type)
        dn_reject(a->graph, "the operands have different types, %s and %s", dn_type_name(a->type),
                  dn_type_name(b->type));
    return a->type == b->type;
}

static dn_value apply(dn_scalar_op op, int count, dn_value *inputs) {
    dn_type type = inputs[0]->type;
    bool fits = true;
#define X(name, ...) case DN_##name:
    switch (op) {
        DN_TEST_OPS(X) type = DN_BOOL;
        break;
        DN_REAL_OPS(X) fits = dn_is_float(type);
        break;
        DN_BIT_OPS(X) fits = !dn_is_float(type);
        break;
    default: break;
    }
#undef X
    if (!fits) return dn_reject(inputs[0]->graph, "it is not defined for %s", dn_type_name(type));
    return map(op, type, count, inputs);
}

dn_value dn_unary(dn_scalar_op op, dn_value x) {
    bool rounds = op == DN_FLOOR || op == DN_CEIL || op == DN_ROUND;
    return rounds && !dn_is_float(x->type) ? x : apply(op, 1, &x);
}

dn_value dn_binary(dn_scalar_op op, dn_value a, dn_value b) {
    return same_type(a, b) ? apply(op, 2, (dn_value[]){a, b}) : &a->graph->poison;
}

dn_value dn_where(dn_value condition, dn_value yes, dn_value no) {
    if (condition->type != DN_BOOL)
        return dn_reject(yes->graph, "the condition is %s, not bool", dn_type_name(condition->type));
    return same_type(yes, no) ? map(DN_SELECT, yes->type, 3, (dn_value[]){condition, yes, no})
                              : &no->graph->poison;
}

static dn_value retype(dn_value x, dn_type type) {
    if (x->kind == DN_RETYPE) x = x->inputs[0];
    if (x->type == type) return x;
    if (x->kind == DN_SCALAR) return dn_scalar(x->graph, type, x->scalar.number);
    return dn_add_node(x->graph, &(dn_node){DN_RETYPE, type, x->shape, 1, &x});
}

dn_value dn_cast(dn_value x, dn_type type) {
    if (x->type == type) return x;
    bool computes_alike = dn_is_float32_or_half(x->type) && dn_is_float32_or_half(type);
    return computes_alike ? retype(x, type) : map(DN_CAST, type, 1, &x);
}

dn_value dn_cast_rounded(dn_value x, dn_type type) {
    return dn_is_half(type) && x->type != type ? map(DN_CAST, type, 1, &x) : dn_cast(x, type);
}

dn_value dn_bitcast(dn_value x, dn_type type) {
    if (dn_type_bits(x->type) != dn_type_bits(type))
        return dn_reject(x->graph, "%s and %s differ in width", dn_type_name(x->type), dn_type_name(type));
    return x->type == type ? x : map(DN_BITCAST, type, 1, &x);
}

dn_number dn_identity_of(dn_scalar_op op, dn_type type) {
    if (dn_is_float(type))
        return (dn_number){.real = op == DN_MIN   ? INFINITY
                                   : op == DN_MAX ? -INFINITY
                                                  : (float)(op == DN_MUL)};
    if (op == DN_MIN) return dn_type_highest(type);
    return op == DN_MAX ? dn_type_lowest(type) : (dn_number){.integer = op == DN_MUL};
}

dn_value dn_reduce(dn_scalar_op op, dn_value x, dn_axes axes) {
    dn_graph *g = x->graph;
    if (axes >> dn_rank(x)) dn_check_axis(x, 31 - __builtin_clz(axes));
    axes &= ~dn_shape_unit_axes(&x->shape);
    if (!axes) return x;
    dn_shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        if (dn_has_axis(axes, i)) shape.dims[i] = dn_fixed(1);
    if (x->kind == DN_EMPTY) return dn_expand(dn_scalar(g, x->type, dn_identity_of(op, x->type)), shape);
    return dn_add_node(g, &(dn_node){DN_REDUCE, x->type, shape, 1, &x, .reduce = {op, axes}});
}

dn_value dn_scan(dn_scalar_op op, dn_value x, int axis) {
    if (!dn_check_axis(x, axis) || dn_dim_is(x->shape.dims[axis], 1)) return x;
    return dn_add_node(x->graph, &(dn_node){DN_SCAN, x->type, x->shape, 1, &x, .scan = {op, axis}});
}

dn_value dn_argsort_first(dn_value x, int axis, bool descending, dn_dim count) {
    dn_check_axis(x, axis);
    dn_value order = dn_add_node(
        x->graph, &(dn_node){DN_SORT, DN_INT32, x->shape, 1, &x, .sort = {axis, descending, count}});
    return dn_narrow(order, axis, dn_fixed(0), count);
}

dn_value dn_argsort(dn_value x, int axis, bool descending) {
    return dn_argsort_first(x, axis, descending, dn_size(x, axis));
}
