// Finds softmax(f(q k)) v, where f is any run of maps, and makes one kernel of it. The graph keeps its
// matmuls and softmax, so gradients need no rule of their own, and every way of spelling attention arrives
// here alike.
#include <math.h>

#include "plan/planner.h"

enum { MOST_MEMBERS = 32, MOST_MAPS = 12 };

struct dn_attention {
    dn_value queries, keys, values; // the keys as the matmul takes them, [..., D, N]
    double scale;                   // taken off the queries and keys, so that a cache is read where it lies
    bool zeroes_nan;
    dn_shape batch; // the members' leading axes, each of which is a product of these

    // The nodes that the kernel replaces, from the root back. Those from `scores` to `products` are f.
    dn_value members[MOST_MEMBERS];
    int count, scores, products;
};

typedef struct matcher {
    const dn_planner *planner;
    dn_value root;
    dn_attention found;
} matcher;

// ---- Matching

// Makes the node a member, if the pattern accounts for all its uses.
static bool take(matcher *m, dn_value node, int uses) {
    if (dn_note_of(m->planner, node)->use_count != uses || node->loop != m->root->loop ||
        m->found.count == MOST_MEMBERS)
        return false;
    m->found.members[m->found.count++] = node;
    return true;
}

static bool is_plain_matmul(dn_value node) {
    return node->kind == DN_MATMUL && !node->matmul.quantization.format;
}

static dn_shape batch_of(dn_value node) {
    return dn_shape_part(node->shape, 0, node->shape.rank - 2);
}

static dn_shape matrix_of(dn_value node) {
    return dn_shape_part(node->shape, node->shape.rank - 2, node->shape.rank);
}

// Whether it is a reshape of the leading axes alone.
static bool regroups(dn_value node) {
    if (node->kind != DN_RESHAPE || node->shape.rank < 2 || node->inputs[0]->shape.rank < 2) return false;
    dn_shape before = matrix_of(node->inputs[0]), after = matrix_of(node);
    return dn_shapes_match(&before, &after);
}

// Takes `node`, which is x op expand(reduce(x)) along the last axis, and gives x.
static dn_value take_normalizer(matcher *m, dn_value node, int uses, dn_scalar_op op, dn_scalar_op reducer) {
    if (!dn_is_map(node, op) || node->inputs[1]->kind != DN_EXPAND) return NULL;
    dn_value x = node->inputs[0], spread = node->inputs[1], total = spread->inputs[0];
    bool fits = total->kind == DN_REDUCE && total->reduce.op == reducer && total->inputs[0] == x &&
                total->reduce.axes == dn_axis_bit(x->shape.rank - 1);
    return fits && take(m, node, uses) && take(m, spread, 1) && take(m, total, 1) ? x : NULL;
}

// Gives the softmax's input.
static dn_value take_softmax(matcher *m, dn_value node) {
    while (regroups(node) || (dn_is_map(node, DN_CAST) && dn_is_float32_or_half(node->inputs[0]->type))) {
        if (!take(m, node, 1)) return NULL;
        node = node->inputs[0];
    }
    // PyTorch follows the softmax with where(isnan(w), 0, w), for rows that are wholly masked.
    m->found.zeroes_nan = dn_is_map(node, DN_SELECT);
    if (m->found.zeroes_nan) {
        dn_value test = node->inputs[0], fill = dn_under_views(node->inputs[1]), weights = node->inputs[2];
        if (!dn_is_map(test, DN_IS_NAN) || test->inputs[0] != weights || fill->kind != DN_SCALAR ||
            fill->scalar.number.real != 0 || !take(m, node, 1) || !take(m, test, 1))
            return NULL;
        node = weights;
    }
    dn_value powers = take_normalizer(m, node, 1 + m->found.zeroes_nan, DN_DIV, DN_ADD);
    if (!powers || !dn_is_map(powers, DN_EXP) || !take(m, powers, 2)) return NULL;
    return take_normalizer(m, powers->inputs[0], 1, DN_SUB, DN_MAX);
}

// Follows maps back to a matmul. `room` is how many more buffers the kernel may read.
static bool take_scores(matcher *m, dn_value node, int uses, int room) {
    int count = m->found.count;
    bool passes = node->kind == DN_MAP || regroups(node);
    if (room < 0 || count - m->found.scores > MOST_MAPS || !(passes || is_plain_matmul(node)) ||
        !take(m, node, uses))
        return false;
    if (!passes) return true;
    for (int i = 0; i < node->input_count; i++) room -= dn_under_views(node->inputs[i])->kind != DN_SCALAR;
    for (int i = 0; i < node->input_count; i++)
        if (take_scores(m, node->inputs[i], 1, room + 1)) return true;
    m->found.count = count;
    return false;
}

static dn_value take_scale(matcher *m, dn_value node) {
    if (!dn_is_map(node, DN_MUL)) return node;
    dn_value factor = dn_under_views(node->inputs[1]);
    // Moving a factor that is far from 1 could make the products overflow.
    double size = fabs(factor->scalar.number.real);
    if (factor->kind != DN_SCALAR || !(size > 0x1p-8 && size < 0x1p8) || !take(m, node, 1)) return node;
    m->found.scale *= factor->scalar.number.real;
    return node->inputs[0];
}

// Whether `fine` comes of splitting the axes of `coarse`, which any view allows.
static bool splits(const dn_shape *coarse, const dn_shape *fine) {
    for (int i = 0, next = 0; i < coarse->rank; i++) {
        dn_dim size = dn_fixed(1);
        while (next < fine->rank && dn_dim_now(size) < dn_dim_now(coarse->dims[i]))
            size = dn_dim_mul(size, fine->dims[next++]);
        if (!dn_dim_match(size, coarse->dims[i])) return false;
    }
    return true;
}

static bool find_batch(dn_attention *a) {
    a->batch = batch_of(a->members[0]);
    for (int i = 1; i <= a->products; i++) {
        dn_shape other = batch_of(a->members[i]);
        if (splits(&other, &a->batch)) continue;
        if (!splits(&a->batch, &other)) return false;
        a->batch = other;
    }
    return true;
}

static bool is_narrow(dn_dim size, const dn_target *target) {
    return dn_is_fixed(size) && dn_dim_now(size) <= target->widest_head;
}

static bool match(matcher *m) {
    dn_attention *a = &m->found;
    dn_value scores = take_softmax(m, m->root->inputs[0]);
    a->scores = a->count;
    if (!scores || !dn_is_float32_or_half(scores->type) || !take_scores(m, scores, 2, DN_MAX_OPERANDS - 3))
        return false;
    a->products = a->count - 1;
    a->queries = take_scale(m, a->members[a->products]->inputs[0]);
    a->keys = take_scale(m, a->members[a->products]->inputs[1]);
    a->values = m->root->inputs[1];
    // Weights are better off in a matmul, which packs them once.
    return a->keys->origin == DN_FROM_DATA && a->values->origin == DN_FROM_DATA &&
           is_narrow(matrix_of(a->keys).dims[0], m->planner->target) &&
           is_narrow(matrix_of(a->values).dims[1], m->planner->target) && find_batch(a);
}

bool dn_fuse_attention(dn_planner *p, dn_value node) {
    if (!is_plain_matmul(node)) return false;
    matcher m = {p, node, {.scale = 1, .members = {node}, .count = 1}};
    dn_group *group = match(&m) ? dn_new(&p->arena, dn_group, 1) : NULL;
    if (!group) return false;
    *group = (dn_group){.root = node, .attention = dn_arena_copy(&p->arena, &m.found, 1, sizeof m.found)};
    for (int i = 0; i < m.found.count; i++) dn_note_of(p, m.found.members[i])->group = group;
    return true;
}

// ---- The kernel

static dn_view over_batch(const dn_attention *a, dn_view view) {
    int rank = view.shape.rank;
    dn_shape shape = dn_shape_join(a->batch, dn_shape_part(view.shape, rank - 2, rank));
    dn_view_reshape(&view, &shape, &view);
    return view;
}

static uint8_t add_scale(dn_planner *p, dn_kernel *kernel, uint8_t products, double scale) {
    dn_instruction number = {DN_DO_NUMBER, .type = DN_FLOAT32, .number.real = scale};
    return dn_add_instruction(p, kernel,
                              (dn_instruction){DN_DO_APPLY, DN_MUL, DN_FLOAT32, .argument_count = 2,
                                               .a = products, .b = dn_add_instruction(p, kernel, number)});
}

static void add_formula(dn_planner *p, dn_kernel *kernel, const dn_attention *a) {
    uint8_t result = dn_add_instruction(p, kernel, (dn_instruction){DN_DO_ANCHOR, .type = DN_FLOAT32});
    if (a->scale != 1) result = add_scale(p, kernel, result, a->scale);
    for (int i = a->products - 1; i >= a->scores; i--) {
        dn_value node = a->members[i];
        if (node->kind != DN_MAP) continue;
        uint8_t arguments[3] = {0};
        for (int k = 0; k < DN_LEAST(node->input_count, 3); k++) {
            dn_value input = node->inputs[k];
            arguments[k] = result;
            if (input == a->members[i + 1]) continue;
            dn_view view = over_batch(a, *dn_note_of(p, input)->view);
            arguments[k] = dn_add_instruction(p, kernel, dn_load(p, kernel, input->type, &view, false));
        }
        result = dn_add_instruction(p, kernel,
                                    (dn_instruction){DN_DO_APPLY, node->map.op, node->type, false,
                                                     (uint8_t)node->input_count, arguments[0], arguments[1],
                                                     arguments[2]});
    }
}

void dn_emit_attention(dn_planner *p, const dn_group *group) {
    const dn_attention *a = group->attention;
    dn_kernel *kernel = dn_new_kernel(p, DN_KERNEL_ATTENTION, group->root);
    if (!kernel) return;
    for (int i = 1; i < a->count; i++) dn_add_source(p, kernel, a->members[i]->source);
    kernel->space = dn_shape_join(a->batch, matrix_of(a->members[a->products]));
    kernel->zeroes_nan = a->zeroes_nan;

    dn_view keys = dn_contiguous(p, a->keys, dn_transposed(a->keys->shape.rank));
    keys = dn_view_permute(&keys, dn_transposed(keys.shape.rank).axes);
    kernel->input_count = 3;
    kernel->inputs[0] = over_batch(a, dn_contiguous(p, a->queries, dn_row_major()));
    kernel->inputs[1] = over_batch(a, keys);
    kernel->inputs[2] = over_batch(a, dn_contiguous(p, a->values, dn_row_major()));
    add_formula(p, kernel, a);
    kernel->output = over_batch(a, dn_place(p, group->root, dn_row_major()));
    dn_emit(p, kernel);
}
