// Makes the attention primitive from the stages of its decomposition.
#include <math.h>

#include "graph/attention.h"

enum {
    MAX_VISITS = 512,      // in tracing, which would otherwise take exponential time on a lattice of maps
    MAX_INPUTS = 48,       // with scalars
    MAX_STORED_INPUTS = 7, // with the output, the buffers that every GPU can bind
    MAX_INSTRUCTIONS = 60,
    INDEPENDENT = INT32_MIN,
};

typedef struct composer {
    dn_graph *graph;
    dn_attention_settings settings;
    dn_value inputs[MAX_INPUTS];
    int input_count;
    dn_shape batch; // the leading axes of every stage are products of these
    bool is_refused;

    dn_node_list traced;
    DN_LIST(int) results; // for each of `traced`, as a step's argument
    int visits;
} composer;

static dn_shape batch_of(dn_value node) {
    return dn_shape_part(node->shape, 0, dn_rank(node) - 2);
}

static dn_shape matrix_of(dn_value node) {
    return dn_shape_part(node->shape, dn_rank(node) - 2, dn_rank(node));
}

bool dn_passes_matrices(dn_value node) {
    if (node->kind != DN_RESHAPE) return node->kind == DN_RETYPE;
    if (dn_rank(node) < 2 || dn_rank(node->inputs[0]) < 2) return false;
    dn_shape before = matrix_of(node->inputs[0]), after = matrix_of(node);
    return dn_shapes_match(&before, &after);
}

// ---- The batch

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

// Splits the batch's axes further if the node's are finer. False if neither is the finer.
static bool refine_batch(composer *c, dn_value node) {
    dn_shape other = batch_of(node);
    if (splits(&other, &c->batch)) return true;
    if (!splits(&c->batch, &other)) return false;
    c->batch = other;
    return true;
}

// Exporters repeat each key head by an expand and a reshape. Over the expand's axes that takes no copy.
static dn_value before_regrouping(composer *c, dn_value x) {
    while (dn_passes_matrices(x) && refine_batch(c, x->inputs[0])) x = x->inputs[0];
    return x;
}

// ---- Modifiers

static int add_input(composer *c, dn_value input) {
    c->is_refused |= c->input_count == MAX_INPUTS;
    if (!c->is_refused) c->inputs[c->input_count++] = input;
    return c->input_count - 1;
}

static int add_step(composer *c, dn_modifier *modifier, dn_modifier_step step) {
    c->is_refused |= modifier->step_count == DN_MAX_MODIFIER_STEPS || step.op == DN_BITCAST;
    if (!c->is_refused) modifier->steps[modifier->step_count++] = step;
    return modifier->step_count;
}

static void note_source(composer *c, dn_value node) {
    (void)dn_push(&c->graph->arena, &c->settings.sources, node->source);
}

static void remember(composer *c, dn_value node, int result) {
    c->is_refused |= !refine_batch(c, node) || !dn_push(&c->graph->arena, &c->results, result) ||
                     !dn_push(&c->graph->arena, &c->traced, node);
    note_source(c, node);
}

// A QuantizeLinear and its DequantizeLinear, between their scales: a clamp of whole numbers, in seven maps.
typedef struct round_trip {
    dn_value maps[7]; // from the last to the first
    int count;
    dn_value whole;
    double low, high;
} round_trip;

// A zero point or a bound, which is an integer of at most 16 bits under a cast. Otherwise NaN.
static double quant_in(dn_value x) {
    x = dn_under_views(x);
    x = dn_is_map(x, DN_CAST) ? dn_under_views(x->inputs[0]) : NULL;
    bool is_quant = x && x->kind == DN_SCALAR && !dn_is_float(x->type) && dn_type_size(x->type) <= 2;
    return is_quant ? (double)x->scalar.number.integer : NAN;
}

// Steps back over a cast, which gives 0, or over a map with such a number, which gives that. Otherwise NaN.
static double step_back(round_trip *trip, dn_scalar_op op) {
    dn_value node = trip->whole;
    double number = !dn_is_map(node, op) ? NAN : op == DN_CAST ? 0 : quant_in(node->inputs[1]);
    if (isnan(number)) return NAN;
    trip->maps[trip->count++] = node;
    trip->whole = node->inputs[0];
    return number;
}

static bool find_round_trip(dn_value node, round_trip *trip) {
    *trip = (round_trip){.whole = node};
    if (node->type != DN_FLOAT32 || isnan(step_back(trip, DN_CAST))) return false;
    double subtracted = step_back(trip, DN_SUB);
    if (trip->whole->type != DN_INT32 || isnan(step_back(trip, DN_CAST))) return false;
    dn_type narrow = trip->whole->type;
    if (dn_is_float(narrow) || isnan(step_back(trip, DN_CAST))) return false;
    double high = step_back(trip, DN_MIN), low = step_back(trip, DN_MAX), added = step_back(trip, DN_ADD);
    double zero_point = isnan(added) ? 0 : added;
    trip->low = low - zero_point;
    trip->high = high - zero_point;
    return dn_is_map(trip->whole, DN_ROUND) && trip->whole->type == DN_FLOAT32 &&
           zero_point == (isnan(subtracted) ? 0 : subtracted) &&
           low == (double)dn_type_lowest(narrow).integer && high == (double)dn_type_highest(narrow).integer;
}

static int add_bound(composer *c, dn_modifier *modifier, dn_scalar_op op, int x, dn_value like,
                     double bound) {
    int input = add_input(c, dn_expand(dn_like(like, bound), like->shape));
    return add_step(c, modifier, (dn_modifier_step){op, DN_FLOAT32, 2, {x, ~input}});
}

// A quantiser leaves five round trips in one attention, which would not fit a kernel as they are.
static int add_round_trip(composer *c, dn_modifier *modifier, const round_trip *trip, int whole) {
    int raised = add_bound(c, modifier, DN_MAX, whole, trip->whole, trip->low);
    int result = add_bound(c, modifier, DN_MIN, raised, trip->whole, trip->high);
    for (int i = 0; i < trip->count; i++) remember(c, trip->maps[i], result);
    return result;
}

// Adds the steps that lead to a node from traced[first], and gives the node as an argument.
static int trace(composer *c, dn_modifier *modifier, int first, dn_value node) {
    for (int i = first; i < c->traced.count; i++)
        if (c->traced.items[i] == node) return c->results.items[i];
    c->is_refused |= ++c->visits > MAX_VISITS;
    if (c->is_refused || node->id < c->traced.items[first]->id) return INDEPENDENT;
    if (node->kind != DN_MAP && !dn_passes_matrices(node)) return INDEPENDENT;

    round_trip trip;
    if (find_round_trip(node, &trip)) {
        int whole = trace(c, modifier, first, trip.whole);
        return whole == INDEPENDENT ? INDEPENDENT : add_round_trip(c, modifier, &trip, whole);
    }

    dn_modifier_step step = {.type = node->type, .argument_count = node->input_count};
    bool depends = false;
    for (int i = 0; i < node->input_count; i++) {
        step.arguments[i] = trace(c, modifier, first, node->inputs[i]);
        depends |= step.arguments[i] != INDEPENDENT;
    }
    if (!depends) return INDEPENDENT;
    int result = step.arguments[0];
    if (node->kind == DN_MAP) {
        for (int i = 0; i < node->input_count; i++)
            if (step.arguments[i] == INDEPENDENT) step.arguments[i] = ~add_input(c, node->inputs[i]);
        step.op = node->map.op;
        result = add_step(c, modifier, step);
    }
    remember(c, node, result);
    return result;
}

// The modifier's steps so far give `from`.
static void trace_modifier(composer *c, dn_modifier *modifier, dn_value from, dn_value to) {
    int first = c->traced.count;
    remember(c, from, modifier->step_count);
    c->is_refused = c->is_refused || trace(c, modifier, first, to) != modifier->step_count;
}

// Moves a factor from the queries or keys to the scores, so that a cache is read where it lies. One that is
// far from 1 stays, since the products could overflow without it.
static dn_value without_scale(dn_value x, double *scale) {
    if (x->kind == DN_RETYPE) x = x->inputs[0];
    dn_value factor = dn_is_map(x, DN_MUL) ? dn_under_views(x->inputs[1]) : x;
    if (factor == x || factor->kind != DN_SCALAR) return x;
    double size = fabs(factor->scalar.number.real);
    if (!(size > 0x1p-8 && size < 0x1p8)) return x;
    *scale *= factor->scalar.number.real;
    x = x->inputs[0];
    return x->kind == DN_RETYPE ? x->inputs[0] : x;
}

// ---- The node

static bool fits_kernel(dn_value matmul, int head_axis) {
    if (matmul->kind != DN_MATMUL || matmul->matmul.quantization.format) return false;
    if (!dn_is_float32_or_half(matmul->type)) return false;
    dn_dim head_size = dn_size(matmul->inputs[1], head_axis);
    if (dn_dim_less(dn_fixed(matmul->graph->max_head_size), head_size)) return false;
    return dn_dim_pin(head_size) > 0; // kernels are made for one size
}

static int add_row_input(composer *c, dn_value scores, dn_value input) {
    return input ? add_input(c, dn_expand(input, scores->shape)) : 0;
}

static bool is_within_limits(const composer *c) {
    int stored = 0, instructions = c->settings.scores.step_count + c->settings.weights.step_count;
    for (int i = 0; i < c->input_count; i++) {
        bool is_read_by_row =
            i == c->settings.first_key || i == c->settings.end_key || i == c->settings.sinks;
        stored += is_read_by_row || dn_under_views(c->inputs[i])->kind != DN_SCALAR;
    }
    return stored <= MAX_STORED_INPUTS && instructions + c->input_count <= MAX_INSTRUCTIONS;
}

static dn_value add_node(composer *c, dn_value result) {
    for (int i = 0; i < c->input_count; i++)
        c->inputs[i] = dn_reshape(c->inputs[i], dn_shape_join(c->batch, matrix_of(c->inputs[i])));
    dn_node node = {DN_ATTENTION,
                    DN_FLOAT32,
                    dn_shape_join(c->batch, matrix_of(result)),
                    c->input_count,
                    c->inputs,
                    .attention = dn_arena_copy(&c->graph->arena, &c->settings, 1, sizeof c->settings)};
    return dn_cast(dn_reshape(dn_add_node(c->graph, &node), result->shape), result->type);
}

dn_value dn_compose_attention(const dn_attention_stages *s, dn_node_list *modifiers) {
    dn_graph *g = s->result->graph;
    if (dn_failed(g->error) || !fits_kernel(s->products, -2) || !fits_kernel(s->result, -1)) return NULL;
    composer c = {g, {.undefined_rows = s->undefined_rows}, .batch = batch_of(s->result)};
    dn_attention_settings *settings = &c.settings;

    double scale = 1;
    dn_value queries = without_scale(s->products->inputs[0], &scale);
    dn_value keys = dn_transpose(without_scale(s->products->inputs[1], &scale));
    c.input_count = DN_VALUES + 1;
    if (scale != 1) {
        dn_value factor = dn_expand(dn_real(g, DN_FLOAT32, scale), s->products->shape);
        add_step(&c, &settings->scores,
                 (dn_modifier_step){DN_MUL, DN_FLOAT32, 2, {0, ~add_input(&c, factor)}});
    }
    trace_modifier(&c, &settings->scores, s->products, s->scores);
    trace_modifier(&c, &settings->weights, s->softmax, s->weights);
    settings->first_key = add_row_input(&c, s->scores, s->first_key);
    settings->end_key = add_row_input(&c, s->scores, s->end_key);
    settings->sinks = add_row_input(&c, s->scores, s->sinks);
    // A hidden key's weight is zero only if nothing modifies it.
    c.is_refused |= settings->weights.step_count && (s->first_key || s->end_key);
    if (c.is_refused || dn_failed(g->error)) return NULL;

    c.inputs[DN_QUERIES] = queries;
    c.inputs[DN_KEYS] = before_regrouping(&c, keys);
    c.inputs[DN_VALUES] = before_regrouping(&c, s->result->inputs[1]);
    if (modifiers) *modifiers = c.traced;
    return is_within_limits(&c) ? add_node(&c, s->result) : NULL;
}
