#include "support/recipe.h"

#include "support/check.h"
#include "support/naive.h"
#include "support/random.h"
#include "support/relay.h"

recipe *recipe_create(int seed) {
    recipe *r = calloc(1, sizeof *r);
    assert_non_null(r);
    r->rig = rig_create(seed % 2 ? 3 : 1);
    r->rig->gpu = relay_open(r->rig->heap, seed, &r->rig->error);
    r->rig->graph.multiplies_wide_types = !r->rig->gpu;
    r->seed = seed;
    r->random = (uint64_t)seed * UINT64_C(0x9e3779b97f4a7c15);
    return r;
}

void recipe_release(recipe *r) {
    for (int i = 0; i < r->step_count; i++) dn_tensor_release(r->steps[i].tensor);
    rig_release(r->rig);
    free(r);
}

void recipe_describe(const recipe *r) {
    static const char *const names[] = {
        [DN_INPUT] = "input",     [DN_CONSTANT] = "constant", [DN_SCALAR] = "scalar",
        [DN_DIMS] = "dims",       [DN_IOTA] = "iota",         [DN_RESHAPE] = "reshape",
        [DN_PERMUTE] = "permute", [DN_SLICE] = "slice",       [DN_EXPAND] = "expand",
        [DN_MAP] = "map",         [DN_REDUCE] = "reduce",     [DN_SCAN] = "scan",
        [DN_GATHER] = "gather",   [DN_SCATTER] = "scatter",   [DN_CONCAT] = "concat",
        [DN_SORT] = "sort",       [DN_MATMUL] = "matmul",     [DN_CONV] = "conv",
        [DN_POOL] = "pool",       [DN_LOOP] = "loop",         [DN_LOOP_STATE] = "state",
        [DN_LOOP_ITEM] = "item",  [DN_LOOP_RESULT] = "result"};
#define X(name, ...) " " #name,
    static const char *const operations[] = {DN_SCALAR_OPS(X) " CAST", " BITCAST", " SELECT", " REPLACE"};
#undef X
    print_error("DUNLIN_SEED=%d\n", r->seed);
    for (const step *s = r->steps; s < r->steps + r->step_count; s++) {
        const dn_window *w = &s->settings.window;
        print_error("%3d = %s%s", (int)(s - r->steps), names[s->kind],
                    s->kind == DN_MAP || s->settings.op ? operations[s->settings.op] : "");
        for (int i = 0; i < s->operand_count; i++) print_error(" %d", s->operands[i]);
        if (s->value)
            print_error(": %s %s", dn_type_name(s->value->type), dn_shape_text(&s->value->shape).text);
        if (s->settings.axis) print_error(", axis %d", s->settings.axis);
        for (int i = 0; i < w->rank; i++)
            print_error(", size %d stride %d dilation %d pad %d", w->size[i], w->stride[i], w->dilation[i],
                        w->pad[i]);
        print_error("%s\n", w->transposed ? ", transposed" : "");
    }
    for (int i = 0; i < r->output_count; i++) print_error("output %d\n", r->outputs[i]);
}

// ---- Building

// The engine gets a copy of a constant, which it is free to pack.
static dn_value build_constant(recipe *r, dn_tensor *elements) {
    dn_tensor *copy =
        dn_tensor_new(r->rig->heap, elements->type, elements->rank, elements->dims, &r->rig->error);
    memcpy(copy->data, elements->data, dn_tensor_bytes(elements));
    dn_value value = dn_constant(&r->rig->graph, copy);
    dn_tensor_release(copy);
    return value;
}

static dn_value build_map(const step *s, const dn_value *x) {
    if (s->settings.op == DN_CAST) return dn_cast_rounded(x[0], s->type);
    if (s->settings.op == DN_BITCAST) return dn_bitcast(x[0], s->type);
    if (s->settings.op == DN_SELECT) return dn_where(x[0], x[1], x[2]);
    return s->operand_count == 1 ? dn_unary(s->settings.op, x[0]) : dn_binary(s->settings.op, x[0], x[1]);
}

static dn_value build(recipe *r, const step *s) {
    dn_graph *g = &r->rig->graph;
    const arguments *o = &s->settings;
    dn_indexing indexing = o->checked ? DN_CHECKED : DN_CLAMPED;
    dn_value x[MAX_STEP_OPERANDS] = {0};
    for (int i = 0; i < s->operand_count; i++) x[i] = r->steps[s->operands[i]].value;
    int order[DN_MAX_RANK];
    for (int i = 0; i < DN_MAX_RANK; i++) order[i] = o->order[i];
    switch (s->kind) {
    case DN_INPUT: return dn_input(g, o->index, s->type, s->shape);
    case DN_CONSTANT: return build_constant(r, s->tensor);
    case DN_SCALAR: return dn_scalar(g, s->type, o->number);
    case DN_DIMS: return dn_from_dims(g, (dn_shape){0}, &s->count);
    case DN_IOTA: return dn_iota(g, s->count);
    case DN_RESHAPE: return dn_reshape(x[0], s->shape);
    case DN_PERMUTE: return dn_permute(x[0], order);
    case DN_SLICE: return dn_slice(x[0], o->axis, s->start, s->count, o->step);
    case DN_EXPAND: return dn_expand(x[0], s->shape);
    case DN_MAP: return build_map(s, x);
    case DN_REDUCE: return dn_reduce(o->op, x[0], o->axes);
    case DN_SCAN: return dn_scan(o->op, x[0], o->axis);
    case DN_GATHER: return dn_gather(x[0], x[1], o->axis, indexing);
    case DN_SCATTER: return dn_scatter(o->op, x[0], x[1], x[2], o->axis, indexing);
    case DN_CONCAT: return dn_concat(s->operand_count, x, o->axis);
    case DN_SORT: return dn_argsort(x[0], o->axis, o->descending);
    case DN_MATMUL: return dn_matmul(x[0], x[1]);
    case DN_CONV: return dn_conv(x[0], x[1], &o->window, s->shape);
    case DN_POOL: return dn_pool(o->op, x[0], &o->window, s->shape);
    default: return s->value; // a part of a loop
    }
}

int recipe_add(recipe *r, step s) {
    assert_true(r->step_count < MAX_STEPS);
    s.type = rig_type(r->rig, s.type);
    s.value = build(r, &s);
    r->steps[r->step_count++] = s;
    if (dn_failed(&r->rig->error)) recipe_describe(r);
    assert_no_error(&r->rig->error);
    return r->step_count - 1;
}

int recipe_source(recipe *r, dn_primitive kind, dn_type type, dn_shape shape) {
    type = rig_type(r->rig, type);
    step s = {kind, .type = type, .shape = shape};
    if (kind == DN_INPUT) s.settings.index = r->input_count++;
    if (kind == DN_CONSTANT) s.tensor = random_tensor(r->rig, &r->random, type, &shape, r->wild);
    return recipe_add(r, s);
}

int recipe_number(recipe *r, dn_type type, double value) {
    type = rig_type(r->rig, type);
    dn_number cell;
    dn_write_element(type, &cell, 0,
                     dn_is_float(type) ? (dn_number){value} : (dn_number){.integer = (int64_t)value});
    return recipe_add(r, (step){DN_SCALAR, .type = type, .settings.number = dn_read_element(type, &cell, 0)});
}

int recipe_unary(recipe *r, dn_scalar_op op, int x) {
    return recipe_add(r, STEP(DN_MAP, (x), .settings.op = op));
}
int recipe_binary(recipe *r, dn_scalar_op op, int a, int b) {
    return recipe_add(r, STEP(DN_MAP, (a, b), .settings.op = op));
}
int recipe_cast(recipe *r, int x, dn_type type) {
    return type_of(r, x) == type ? x : recipe_add(r, STEP(DN_MAP, (x), .settings.op = DN_CAST, .type = type));
}
int recipe_reshape(recipe *r, int x, dn_shape shape) {
    return recipe_add(r, STEP(DN_RESHAPE, (x), .shape = shape));
}

void recipe_output(recipe *r, int x) {
    if (r->output_count < MAX_OUTPUTS) r->outputs[r->output_count++] = x;
}

typedef struct turn {
    recipe *r;
    int loop;
    loop_body *body;
    void *context;
    int ports[LOOP_PORTS];
} turn;

// An unrolled loop comes here once a step, and only the first adds to the recipe.
static void build_turn(void *context, dn_value *states, const dn_value *items, dn_value *emitted) {
    turn *t = context;
    recipe *r = t->r;
    step *loop = &r->steps[t->loop];
    for (int i = 0; i < LOOP_PORTS; i++) loop[1 + i].value = i < LOOP_STATES ? states[i] : items[0];
    if (loop->end) {
        for (step *s = loop + 1; s < r->steps + loop->end; s++) s->value = build(r, s);
    } else {
        t->body(t->context, t->ports);
        loop->end = r->step_count;
    }
    for (int i = 0; i < LOOP_PORTS; i++)
        *(i < LOOP_STATES ? &states[i] : emitted) = r->steps[t->ports[i]].value;
}

int recipe_loop(recipe *r, const int firsts[LOOP_PORTS], loop_body *body, void *context) {
    turn t = {r, recipe_add(r, STEP(DN_LOOP, (firsts[0], firsts[1], firsts[2]))), body, context};
    dn_value values[LOOP_PORTS + 1];
    for (int i = 0; i < LOOP_PORTS; i++) {
        t.ports[i] = recipe_add(r, (step){i < LOOP_STATES ? DN_LOOP_STATE : DN_LOOP_ITEM});
        values[i] = r->steps[firsts[i]].value;
    }
    dn_value sequence = values[LOOP_STATES];
    dn_repeat(&r->rig->graph, &(dn_loop){dn_size(sequence, 0), LOOP_STATES, 1, 1, values, &sequence,
                                         &values[LOOP_STATES], build_turn, &t});
    for (int i = 0; i < LOOP_PORTS; i++)
        recipe_add(r, STEP(DN_LOOP_RESULT, (t.ports[i]), .value = values[i]));
    return r->steps[t.loop].end;
}

// ---- Checking

static bool has_same_form(const array *expected, const dn_tensor *actual) {
    return actual->type == expected->type && actual->rank == expected->rank &&
           !memcmp(actual->dims, expected->sizes, (size_t)actual->rank * sizeof(int64_t));
}

static bool is_close_as_whole(const recipe *r, const array *expected, const dn_tensor *actual) {
    double distance = 0, length = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        double want = expected->elements[i].value.real;
        distance += pow(dn_read_element(actual->type, actual->data, (size_t)i).real - want, 2);
        length += want * want;
    }
    if (sqrt(distance) <= r->relative_l2 * sqrt(length)) return true;
    print_error("the relative L2 error is %g\n", sqrt(distance / length));
    return false;
}

static bool agrees(recipe *r, const array *expected, const dn_tensor *actual) {
    if (!has_same_form(expected, actual)) {
        print_error("expected %s %s\n", dn_type_name(expected->type),
                    dn_dims_text(expected->rank, expected->sizes).text);
        return false;
    }
    r->compared += expected->count;
    if (r->relative_l2 > 0) return is_close_as_whole(r, expected, actual);
    for (int64_t i = 0; i < expected->count; i++) {
        estimate want = expected->elements[i];
        dn_number got = dn_read_element(actual->type, actual->data, (size_t)i);
        r->undecided += isinf(want.slack) != 0;
        if (estimate_admits(actual->type, want, got)) continue;
        if (dn_is_float(actual->type))
            print_error("element %d is %.17g, not %.17g within %g\n", (int)i, got.real, want.value.real,
                        want.slack);
        else
            print_error("element %d is %lld, not %lld\n", (int)i, (long long)got.integer,
                        (long long)want.value.integer);
        return false;
    }
    return true;
}

void recipe_compile(recipe *r) {
    dn_value roots[MAX_OUTPUTS];
    for (int i = 0; i < r->output_count; i++) roots[i] = r->steps[r->outputs[i]].value;
    rig_compile(r->rig, r->output_count, roots);
}

void recipe_check(recipe *r) {
    if (getenv("DUNLIN_SEED")) recipe_describe(r);
    if (!r->rig->program) recipe_compile(r);
    dn_tensor *inputs[MAX_STEPS], *outputs[MAX_OUTPUTS] = {0};
    for (step *s = r->steps; s < r->steps + r->step_count; s++) {
        if (s->kind != DN_INPUT) continue;
        dn_tensor_release(s->tensor);
        inputs[s->settings.index] = s->tensor =
            random_tensor(r->rig, &r->random, s->type, &s->shape, r->wild);
    }
    array *expected = naive_evaluate(r);
    rig_run(r->rig, inputs, outputs);
    for (int i = 0; i < r->output_count; i++) {
        if (!agrees(r, &expected[r->outputs[i]], outputs[i])) {
            recipe_describe(r);
            fail_msg("the engine's result for step %d is wrong", r->outputs[i]);
        }
        dn_tensor_release(outputs[i]);
    }
    naive_release(expected, r->step_count);
}
