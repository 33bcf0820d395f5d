#include "support/random_graph.h"

#include "support/random.h"

enum { MAX_ELEMENTS = 12000, MAX_RANK = 5, NONE = -1 };

typedef struct maker {
    recipe *r;
    graph_flavour flavour;
    int symbol_count;
    const dn_dim *symbols;
    int loop_depth;
    int visible[MAX_STEPS], visible_count; // the steps that may be operands
} maker;

#define CHOOSE(...) RANDOM_OF(&m->r->random, __VA_ARGS__)

static int between(maker *m, int least, int most) {
    return random_between(&m->r->random, least, most);
}
static bool one_in(maker *m, int odds) {
    return random_one_in(&m->r->random, odds);
}
static int size_now(const dn_shape *shape, int axis) {
    return (int)dn_dim_now(shape->dims[axis]);
}
static bool is_small(dn_shape shape) {
    return shape.rank <= MAX_RANK && dn_shape_count_now(&shape) <= MAX_ELEMENTS;
}

static int show(maker *m, int x) {
    if (is_small(shape_of(m->r, x))) m->visible[m->visible_count++] = x;
    return x;
}
static int add(maker *m, step s) {
    return show(m, recipe_add(m->r, s));
}

// Mostly a recent one, which makes chains.
static int any_value(maker *m) {
    int reach = CHOOSE(1, 1, 1, 3, 6, MAX_STEPS);
    return m->visible[between(m, DN_MAX(m->visible_count - reach, 0), m->visible_count - 1)];
}

// ---- Types, shapes and operands

static dn_type draw_type(maker *m) {
    if (one_in(m, 2) || (m->flavour != ANY_GRAPH && !one_in(m, 3))) return DN_FLOAT32;
    if (!one_in(m, 3)) return CHOOSE(DN_INT32, DN_INT64, DN_FLOAT64, DN_FLOAT16, DN_UINT8, DN_BOOL);
    for (;;) {
        dn_type type = between(m, DN_FLOAT32, DN_INT2);
        if (dn_type_is_known(type)) return type;
    }
}

static dn_type any_type(maker *m) {
    return rig_type(m->r->rig, draw_type(m));
}

static dn_dim any_size(maker *m) {
    if (m->symbol_count && one_in(m, 2)) return m->symbols[between(m, 0, m->symbol_count - 1)];
    if (one_in(m, 60)) return dn_fixed(0);
    return dn_fixed(one_in(m, 8) ? CHOOSE(16, 17, 33, 130, 800, 4500)
                                 : CHOOSE(1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 9));
}

static dn_shape any_shape(maker *m, int rank) {
    for (;;) {
        dn_shape shape = {0};
        for (int i = 0; i < rank; i++) dn_shape_append(&shape, any_size(m));
        dn_shape filled = shape;
        for (int i = 0; i < rank; i++)
            if (!size_now(&shape, i)) filled.dims[i] = dn_fixed(2);
        if (is_small(filled)) return shape;
    }
}

// The shape with another size on one axis, which stays as it is if the result would be too large.
static dn_shape with_any_size(maker *m, dn_shape shape, int axis) {
    dn_shape changed = dn_shape_with(shape, axis, any_size(m));
    return is_small(changed) ? changed : shape;
}

static int new_source(maker *m, dn_type type, dn_shape shape) {
    recipe *r = m->r;
    if (one_in(m, 10)) {
        int positions = recipe_add(r, (step){DN_IOTA, .count = dn_shape_count(&shape)});
        return show(m, recipe_cast(r, recipe_reshape(r, positions, shape), type));
    }
    if (!shape.rank && one_in(m, 3))
        return show(m, recipe_cast(r, recipe_add(r, (step){DN_DIMS, .count = any_size(m)}), type));
    bool is_constant = dn_shape_is_fixed(&shape) && one_in(m, 3);
    return show(m, recipe_source(r, is_constant ? DN_CONSTANT : DN_INPUT, type, shape));
}

static bool broadcasts_to(dn_shape from, dn_shape to) {
    for (int i = 1; i <= from.rank && from.rank <= to.rank; i++) {
        int size = size_now(&from, from.rank - i);
        if (size != 1 && size != size_now(&to, to.rank - i)) return false;
    }
    return from.rank <= to.rank;
}

// A value that broadcasts to the shape.
static int operand(maker *m, dn_type type, dn_shape shape) {
    for (int tries = CHOOSE(0, 4, 8); tries; tries--) {
        int x = any_value(m);
        if (broadcasts_to(shape_of(m->r, x), shape)) return recipe_cast(m->r, x, type);
    }
    if (one_in(m, 6)) return recipe_number(m->r, type, between(m, -4, 6) / 2.0);
    if (one_in(m, 2)) {
        shape = dn_shape_part(shape, between(m, 0, shape.rank) * one_in(m, 2), shape.rank);
        for (int i = 0; i < shape.rank; i++)
            if (one_in(m, 2)) shape.dims[i] = dn_fixed(1);
    }
    return new_source(m, type, shape);
}

static int expanded(maker *m, int x, dn_shape shape) {
    return recipe_add(m->r, STEP(DN_EXPAND, (x), .shape = shape));
}

// A value of just this shape, often fresh from a kernel.
static int full_operand(maker *m, dn_type type, dn_shape shape) {
    if (one_in(m, 3)) return expanded(m, operand(m, type, shape), shape);
    if (one_in(m, 2)) return new_source(m, type, shape);
    return show(m, recipe_cast(m->r, new_source(m, type == DN_FLOAT32 ? DN_INT8 : DN_FLOAT32, shape), type));
}

// Bool and the floats of a byte or less are only stored and cast.
static int as_number(maker *m, int x) {
    dn_type type = type_of(m->r, x);
    bool is_stored_only = type == DN_BOOL || (dn_is_float(type) && dn_type_size(type) == 1);
    return is_stored_only ? recipe_cast(m->r, x, CHOOSE(DN_FLOAT32, DN_FLOAT32, DN_INT32)) : x;
}

static int any_axis(maker *m, int x) {
    return between(m, 0, shape_of(m->r, x).rank - 1);
}

// ---- Moves. Each adds a few steps after x, or none if x does not suit it.

static void move_map(maker *m, int x) {
    recipe *r = m->r;
    dn_scalar_op op = CHOOSE(DN_AND, DN_OR, DN_XOR, DN_EQUAL);
    if (type_of(r, x) != DN_BOOL || one_in(m, 2)) {
        x = as_number(m, x);
        if (!one_in(m, 3))
            op = CHOOSE(DN_ADD, DN_ADD, DN_SUB, DN_MUL, DN_MUL, DN_MIN, DN_MAX, DN_NEG);
        else if (one_in(m, 2))
            op = between(m, DN_NEG, DN_LESS_EQUAL);
        else if (dn_is_float(type_of(r, x)))
            op = one_in(m, 2) ? CHOOSE(DN_EXP, DN_TANH, DN_ERF, DN_SIGMOID) : between(m, DN_FLOOR, DN_ATANH);
        else
            op = between(m, DN_AND, dn_is_signed(type_of(r, x)) ? DN_SHIFT_UP : DN_SHIFT_DOWN);
    }
#define X(name, arity, ...) arity,
    static const int arities[] = {DN_SCALAR_OPS(X)};
#undef X
    if (arities[op] == 1) {
        show(m, recipe_unary(r, op, x));
        return;
    }
    int y = operand(m, type_of(r, x), shape_of(r, x));
    show(m, one_in(m, 2) ? recipe_binary(r, op, x, y) : recipe_binary(r, op, y, x));
}

static void move_cast(maker *m, int x) {
    dn_type from = type_of(m->r, x), to = any_type(m);
    for (int tries = one_in(m, 5) * 20; tries && from != DN_BOOL; tries--, to = any_type(m)) {
        if (to == from || to == DN_BOOL || dn_type_bits(to) != dn_type_bits(from)) continue;
        add(m, STEP(DN_MAP, (x), .settings.op = DN_BITCAST, .type = to));
        return;
    }
    show(m, recipe_cast(m->r, x, to));
}

static void move_where(maker *m, int x) {
    dn_shape shape = shape_of(m->r, x);
    int condition = operand(m, DN_BOOL, shape), other = operand(m, type_of(m->r, x), shape);
    add(m, STEP(DN_MAP, (condition, x, other), .settings.op = DN_SELECT));
}

static void move_reshape(maker *m, int x) {
    dn_shape from = shape_of(m->r, x), to = {0};
    for (int i = 0; i < from.rank; i++) {
        dn_dim size = from.dims[i], factor = one_in(m, 2) ? dn_fixed(between(m, 2, 4)) : any_size(m);
        while (i + 1 < from.rank && one_in(m, 3)) size = dn_dim_mul(size, from.dims[++i]);
        if (to.rank < MAX_RANK && dn_dim_now(factor) && dn_dim_now(size) % dn_dim_now(factor) == 0 &&
            one_in(m, 2)) {
            dn_shape_append(&to, factor);
            size = dn_dim_div(size, factor);
        }
        if (!dn_dim_is(size, 1) || one_in(m, 2)) dn_shape_append(&to, size);
    }
    if (one_in(m, 6)) dn_shape_append(&to, dn_fixed(1));
    if (to.rank > 1 && one_in(m, 5))
        to = dn_shape_join(dn_shape_part(to, 1, to.rank), dn_shape_part(to, 0, 1));
    show(m, recipe_reshape(m->r, x, to));
}

static void move_permute(maker *m, int x) {
    step s = STEP(DN_PERMUTE, (x));
    for (int i = 0; i < shape_of(m->r, x).rank; i++) {
        int other = between(m, 0, i);
        s.settings.order[i] = s.settings.order[other];
        s.settings.order[other] = (uint8_t)i;
    }
    add(m, s);
}

static void move_slice(maker *m, int x) {
    dn_shape shape = shape_of(m->r, x);
    if (!shape.rank) return;
    int axis = any_axis(m, x), size = size_now(&shape, axis), stride = CHOOSE(1, 1, 1, 2, 3);
    int skipped = between(m, 0, DN_MIN(size / 2, 3)),
        left = one_in(m, 2) * between(m, 0, (size - skipped) / 2);
    step s = STEP(DN_SLICE, (x), .settings = {.axis = axis, .step = stride}, .start = dn_fixed(skipped));
    s.count = dn_dim_div_up(dn_dim_plus(shape.dims[axis], -skipped - left), dn_fixed(stride));
    if (one_in(m, 4)) s.count = dn_fixed(dn_dim_now(s.count));
    if (one_in(m, 4)) {
        s.start = dn_dim_plus(shape.dims[axis], -1 - skipped);
        s.settings.step = -stride;
    }
    add(m, s);
}

static void move_expand(maker *m, int x) {
    dn_shape shape = dn_shape_join(dn_shape_ones(one_in(m, 2)), shape_of(m->r, x));
    for (int i = 0; i < shape.rank; i++)
        if (dn_dim_is(shape.dims[i], 1)) shape = with_any_size(m, shape, i);
    show(m, expanded(m, x, shape));
}

// Often as a norm does it: the same axes again, with the results spread back over the rows.
static void move_reduce(maker *m, int x) {
    recipe *r = m->r;
    if (!shape_of(r, x).rank) return;
    dn_axes axes = dn_axis_bit(any_axis(m, x));
    if (one_in(m, 2)) axes |= random_below(&r->random, dn_axis_bit(shape_of(r, x).rank));
    do {
        bool is_logical = type_of(r, x) == DN_BOOL;
        dn_scalar_op op =
            is_logical ? CHOOSE(DN_MIN, DN_MAX) : CHOOSE(DN_ADD, DN_ADD, DN_ADD, DN_MAX, DN_MIN, DN_MUL);
        if (!is_logical) x = as_number(m, x);
        int row = add(m, STEP(DN_REDUCE, (x), .settings = {.op = op, .axes = axes}));
        if (one_in(m, 3)) return;
        if (one_in(m, 3) && !is_logical)
            row = show(m, recipe_binary(r, DN_MUL, row, operand(m, type_of(r, row), shape_of(r, row))));
        x = show(m, recipe_binary(r, is_logical ? DN_XOR : CHOOSE(DN_SUB, DN_MUL, DN_ADD), x, row));
    } while (one_in(m, 2));
}

static void move_line(maker *m, int x) {
    dn_shape shape = shape_of(m->r, x);
    if (!shape.rank) return;
    arguments settings = {.axis = any_axis(m, x)};
    // The naive sort takes quadratic time.
    bool sorts = size_now(&shape, settings.axis) < 200 && one_in(m, 2);
    if (sorts)
        settings.descending = one_in(m, 2);
    else
        settings.op = CHOOSE(DN_ADD, DN_ADD, DN_MUL, DN_MIN, DN_MAX);
    x = as_number(m, x);
    add(m, STEP(sorts ? DN_SORT : DN_SCAN, (x), .settings = settings));
}

static void move_index(maker *m, int x) {
    recipe *r = m->r;
    dn_shape shape = shape_of(r, x);
    if (!shape.rank || !dn_shape_count_now(&shape)) return;
    arguments settings = {.axis = any_axis(m, x), .checked = one_in(m, 2)};
    dn_shape part = with_any_size(m, shape, settings.axis);
    bool scatters = one_in(m, 2);
    for (int i = 0; scatters && i < part.rank; i++)
        if (size_now(&part, i) > 1 && one_in(m, 6)) part.dims[i] = dn_dim_plus(part.dims[i], -1);

    dn_type type = CHOOSE(DN_INT32, DN_INT64);
    int indices = operand(m, type, part);
    if (settings.checked) {
        int extent = recipe_add(r, (step){DN_DIMS, .count = shape.dims[settings.axis]});
        indices = recipe_binary(r, DN_REM, indices, recipe_cast(r, extent, type));
    }
    dn_shape picks = shape_of(r, indices);
    indices = recipe_reshape(r, indices, dn_shape_join(dn_shape_ones(part.rank - picks.rank), picks));
    if (!scatters) {
        add(m, STEP(DN_GATHER, (x, indices), .settings = settings));
        return;
    }
    settings.op = one_in(m, 2) ? DN_REPLACE : CHOOSE(DN_ADD, DN_MUL, DN_MIN, DN_MAX);
    if (settings.op != DN_REPLACE) x = as_number(m, x);
    int updates = full_operand(m, type_of(r, x), part);
    add(m, STEP(DN_SCATTER, (x, indices, updates), .settings = settings));
}

static void move_concat(maker *m, int x) {
    dn_shape shape = shape_of(m->r, x);
    if (!shape.rank) return;
    step s = {DN_CONCAT, between(m, 2, MAX_STEP_OPERANDS), .settings.axis = any_axis(m, x)};
    for (int i = 0, own = between(m, 0, s.operand_count - 1); i < s.operand_count; i++) {
        dn_shape part = one_in(m, 2) ? shape : with_any_size(m, shape, s.settings.axis);
        s.operands[i] = i == own || one_in(m, 12) ? x : full_operand(m, type_of(m->r, x), part);
    }
    add(m, s);
}

static void move_matmul(maker *m, int x) {
    dn_shape shape = shape_of(m->r, x);
    if (shape.rank < 2) return;
    x = as_number(m, x);
    bool is_left = !one_in(m, 3);
    int rank = shape.rank, free_axis = rank - (is_left ? 1 : 2), own_axis = rank - (is_left ? 2 : 1);
    dn_shape result = with_any_size(m, shape, free_axis);
    dn_shape other = dn_shape_with(result, own_axis, shape.dims[free_axis]);
    if (one_in(m, 2)) other = dn_shape_part(other, rank - 2, rank);
    if (!is_small(other) || dn_shape_count_now(&result) * size_now(&shape, free_axis) > 20 * MAX_ELEMENTS)
        return;
    int y = full_operand(m, type_of(m->r, x), other);
    add(m, is_left ? STEP(DN_MATMUL, (x, y)) : STEP(DN_MATMUL, (y, x)));
}

void random_window(uint64_t *state, const dn_shape *x, bool transposed, step *s) {
    dn_window *w = &s->settings.window;
    *w = (dn_window){x->rank - 2, transposed};
    s->shape = (dn_shape){0};
    for (int i = 0; i < w->rank; i++) {
        w->size[i] = w->rank == 3 ? RANDOM_OF(state, 1, 2, 3) : RANDOM_OF(state, 1, 1, 2, 3, 3, 3, 4, 5);
        w->stride[i] = RANDOM_OF(state, 1, 1, 1, 2, 2, 3);
        w->dilation[i] = RANDOM_OF(state, 1, 1, 1, 1, 2, 3);
        int reach = (w->size[i] - 1) * w->dilation[i];
        w->pad[i] = random_one_in(state, 2) ? reach / 2 : random_between(state, -1, reach + 1);
        int padding = w->pad[i] + random_between(state, 0, reach);
        dn_dim last = dn_dim_plus(x->dims[i + 2], -1), stride = dn_fixed(w->stride[i]);
        last = transposed ? dn_dim_plus(dn_dim_mul(last, stride), reach - padding)
                          : dn_dim_div(dn_dim_plus(last, padding - reach), stride);
        dn_shape_append(&s->shape, dn_dim_now(last) < 0 ? dn_fixed(1) : dn_dim_plus(last, 1));
    }
}

static void move_window(maker *m, int x) {
    dn_shape shape = shape_of(m->r, x);
    if (shape.rank < 3 || dn_shape_count_now(&shape) > MAX_ELEMENTS / 4) return;
    x = as_number(m, x);
    bool pools = one_in(m, 3);
    step s = STEP(pools ? DN_POOL : DN_CONV, (x));
    random_window(&m->r->random, &shape, !pools && one_in(m, 4), &s);
    if (pools) {
        s.settings.op = CHOOSE(DN_MAX, DN_ADD);
    } else {
        dn_dim channels = shape.dims[1], groups = dn_fixed(size_now(&shape, 1) % 2 || one_in(m, 2) ? 1 : 2);
        if (size_now(&shape, 1) && one_in(m, 3)) groups = channels;
        dn_shape weights = DN_SHAPE(groups, dn_fixed(CHOOSE(1, 1, 2, 3, 9)), dn_dim_div(channels, groups));
        for (int i = 2; i < shape.rank; i++)
            dn_shape_append(&weights, dn_fixed(s.settings.window.size[i - 2]));
        dn_shape work =
            dn_shape_join(dn_shape_with(weights, 2, dn_dim_mul(weights.dims[2], shape.dims[0])), s.shape);
        if (dn_shape_count_now(&work) > 20 * MAX_ELEMENTS) return;
        s.operands[s.operand_count++] = full_operand(m, type_of(m->r, x), weights);
    }
    add(m, s);
}

static void make_moves(maker *m, int count);

// A value of the state's type and shape. It may be a view of a state, or come from outside the loop.
static int next_state(maker *m, int state) {
    dn_shape shape = shape_of(m->r, state);
    dn_type type = type_of(m->r, state);
    int x = expanded(m, operand(m, type, shape), shape);
    if (shape.rank && size_now(&shape, 0) && one_in(m, 4))
        state = recipe_add(m->r, STEP(DN_SLICE, (state), .settings.step = -1,
                                      .start = dn_dim_plus(shape.dims[0], -1), .count = shape.dims[0]));
    if (one_in(m, 3)) return one_in(m, 2) ? x : state;
    state = as_number(m, state);
    return recipe_cast(m->r, recipe_binary(m->r, DN_SUB, recipe_cast(m->r, x, type_of(m->r, state)), state),
                       type);
}

static void make_body(void *context, int ports[LOOP_PORTS]) {
    maker *m = context;
    int outside = m->visible_count;
    for (int i = 0; i < LOOP_PORTS; i++) show(m, ports[i]);
    m->loop_depth++;
    make_moves(m, between(m, 0, 4));
    m->loop_depth--;
    ports[LOOP_STATES] = any_value(m);
    for (int i = 0; i < LOOP_STATES; i++) ports[i] = next_state(m, ports[i]);
    m->visible_count = outside;
}

static void move_loop(maker *m, int x) {
    dn_shape shape = shape_of(m->r, x);
    if (m->loop_depth == 2 || !shape.rank || size_now(&shape, 0) > 9) return;
    int firsts[LOOP_PORTS] = {any_value(m), NONE, x};
    firsts[1] = full_operand(m, type_of(m->r, x), dn_shape_part(shape, 1, shape.rank));
    if (one_in(m, 3)) firsts[0] = firsts[1];
    int results = recipe_loop(m->r, firsts, make_body, m);
    for (int i = 0; i < LOOP_PORTS; i++) show(m, results + i);
}

static void move_source(maker *m, int x) {
    (void)x;
    dn_type type = any_type(m);
    new_source(
        m, type,
        any_shape(m, m->flavour == WINDOW_GRAPH ? CHOOSE(3, 4, 4, 5) : CHOOSE(0, 1, 2, 2, 2, 3, 3, 3, 4, 5)));
}

static void make_moves(maker *m, int count) {
    // clang-format off
    static const struct {
        void (*make)(maker *m, int x);
        int weights[5];
    } moves[] = {
        //              any  row  layout  loop  window
        {move_map,     {10,  20,  8,      10,   10}},
        {move_cast,    { 4,   1,  1,       1,    1}},
        {move_where,   { 2,   1,  0,       1,    1}},
        {move_reshape, { 3,   2,  6,       2,    1}},
        {move_permute, { 3,   2,  6,       2,    2}},
        {move_slice,   { 3,   1,  3,       2,    2}},
        {move_expand,  { 2,   2,  1,       1,    1}},
        {move_reduce,  { 3,  10,  2,       2,    2}},
        {move_line,    { 2,   0,  1,       1,    0}},
        {move_index,   { 3,   1,  3,       2,    1}},
        {move_concat,  { 2,   0,  6,       2,    3}},
        {move_matmul,  { 2,   1,  3,       3,    4}},
        {move_window,  { 2,   0,  2,       1,   12}},
        {move_loop,    { 1,   0,  0,       8,    0}},
        {move_source,  { 1,   1,  1,       1,    1}},
    };
    // clang-format on
    while (count && m->r->step_count < MAX_STEPS / 2) {
        int choice = between(m, 0, DN_COUNT(moves) - 1);
        if (between(m, 1, 20) > moves[choice].weights[m->flavour]) continue;
        moves[choice].make(m, any_value(m));
        count--;
    }
}

void random_graph(recipe *r, graph_flavour flavour, int symbol_count, const dn_dim *symbols) {
    maker *m = &(maker){r, flavour, symbol_count, symbols};
    r->wild = one_in(m, 5);
    move_source(m, NONE);
    make_moves(m, between(m, 1, CHOOSE(4, 10, 10, 40)));

    // Whatever nothing reads is an output, and so are a few values that something does.
    bool is_read[MAX_STEPS] = {0};
    for (const step *s = r->steps; s < r->steps + r->step_count; s++)
        for (int i = 0; i < s->operand_count; i++) is_read[s->operands[i]] = true;
    recipe_output(r, m->visible[m->visible_count - 1]);
    for (int i = m->visible_count - 2; i >= 0; i--)
        if (!is_read[m->visible[i]]) recipe_output(r, m->visible[i]);
    while (one_in(m, 4)) recipe_output(r, any_value(m));
}
