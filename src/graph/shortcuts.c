// Where arithmetic may take a shortcut. A method such as Winograd's gives a sum to within rounding, but not
// the direct sum's exact zeros, signs and whole numbers. That is harmless until something turns a rounding
// error into a large one: a comparison, a rounding, a root, a logarithm or a division. So one sweep from the
// outputs marks what such nodes read, and carries the mark back through whatever only moves or maps elements.
#include "graph/graph.h"

static bool is_zero(dn_value x) {
    x = dn_under_views(x);
    return x->kind == DN_SCALAR && x->scalar.number.real == 0;
}

// Whether y goes to zero with x, as far as `depth` maps show.
static bool vanishes_with(dn_value y, dn_value x, int depth) {
    if (y == x || is_zero(y)) return true;
    if (y->kind != DN_MAP || !depth) return false;
    dn_scalar_op op = y->map.op;
    bool keeps_zero = op == DN_MUL || op == DN_DIV || op == DN_NEG || op == DN_EXPM1;
    return (keeps_zero && vanishes_with(y->inputs[0], x, depth - 1)) ||
           (op == DN_MUL && vanishes_with(y->inputs[1], x, depth - 1));
}

// A choice by the sign of x whose branches meet at zero, as in LeakyRelu, Elu and Softplus.
static bool is_rectifier(dn_value select) {
    enum { DEPTH = 3 };
    dn_value test = select->inputs[0];
    if (test->kind != DN_MAP || (test->map.op != DN_LESS && test->map.op != DN_LESS_EQUAL)) return false;
    int side = is_zero(test->inputs[0]);
    dn_value x = test->inputs[side];
    return dn_is_float(x->type) && is_zero(test->inputs[!side]) &&
           vanishes_with(select->inputs[1], x, DEPTH) && vanishes_with(select->inputs[2], x, DEPTH);
}

static bool is_whole_power(dn_value exponent) {
    exponent = dn_under_views(exponent);
    double power = exponent->kind == DN_SCALAR ? exponent->scalar.number.real : 0;
    return power == 1 || power == 2 || power == 3 || power == 4;
}

// Whether a map jumps, or has no bounded slope, somewhere along this input.
static bool magnifies(dn_value node, int input) {
    switch (node->map.op) {
    case DN_FLOOR:
    case DN_CEIL:
    case DN_ROUND:
    case DN_REM:
    case DN_SQRT:
    case DN_LOG:
    case DN_ASIN:
    case DN_ACOS:
    case DN_ACOSH:
    case DN_ATANH:
    case DN_BITCAST: return true;
    case DN_DIV: return input == 1;
    case DN_POW: return !is_whole_power(node->inputs[1]);
    default: return false;
    }
}

// A sum of many elements rounds in its own way, and an exponential has no zero or sign to keep. That ends
// the mark at the norms and at softmax.
static bool passes_exactness(dn_value node) {
    switch (node->kind) {
    case DN_MATMUL:
    case DN_CONV:
    case DN_ATTENTION:
    case DN_LINEAR_ATTENTION:
    case DN_EXPERT_MATMUL:
    case DN_WEIGHT_GRADIENT: return false;
    case DN_REDUCE: return node->reduce.op != DN_ADD;
    case DN_POOL: return node->pool.op != DN_ADD;
    case DN_MAP: return node->map.op != DN_EXP;
    default: return true;
    }
}

static bool reads_exactly(dn_value node, int input, bool is_read_exactly) {
    // A gradient compares a value only with itself or with a bound, to retrace the forward pass.
    if (node->is_gradient) return false;
    bool is_map = node->kind == DN_MAP;
    if (is_map && node->map.op == DN_SELECT && input == 0) return !is_rectifier(node);
    bool is_discrete = !dn_is_float(node->inputs[input]->type);
    return is_discrete || (is_map && magnifies(node, input)) || (is_read_exactly && passes_exactness(node));
}

bool dn_allow_shortcuts(dn_graph *graph, int count, const dn_value *roots, bool roots_are_final) {
    dn_node_list nodes;
    if (!dn_collect(graph, &graph->arena, count, roots, &nodes)) return false;
    for (int i = 0; i < nodes.count; i++) nodes.items[i]->allows_shortcuts = true;
    for (int i = 0; i < count; i++)
        roots[i]->allows_shortcuts = roots_are_final && dn_is_float(roots[i]->type);
    for (int i = nodes.count - 1; i >= 0; i--) {
        dn_value node = nodes.items[i];
        for (int k = 0; k < node->input_count; k++)
            if (reads_exactly(node, k, !node->allows_shortcuts)) node->inputs[k]->allows_shortcuts = false;
    }
    return true;
}
