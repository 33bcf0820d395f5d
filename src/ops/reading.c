// Getting values to the host while lowering.
#include "graph/known.h"
#include "ops/lowering.h"

static dn_value under_reshapes(dn_value x) {
    return x->kind == DN_RESHAPE ? x->inputs[0] : x;
}

// Only a segment's first node has checkpoints; a later one that needs a value becomes the next segment's
// first. They are numbered by every request, met or not, so that all the node's segments agree on the
// numbers.
static dn_value earlier_result(dn_op *op, dn_value x) {
    dn_lowering *l = op->lowering;
    if (!l->at_start || l->inline_depth || under_reshapes(x)->kind == DN_INPUT) return x;
    if (!dn_support(op, l->checkpoint_count < DN_MAX_CHECKPOINTS, "too many of its sizes depend on data"))
        return x;
    dn_value earlier = dn_feed_value(l, l->catalog->model->slots.count + l->checkpoint_count++);
    return earlier ? earlier : x;
}

static bool is_at_hand(dn_value x) {
    return x->origin != DN_FROM_DATA || under_reshapes(x)->kind == DN_INPUT;
}

static void wait_for(dn_op *op, dn_value x) {
    dn_lowering *l = op->lowering;
    if (dn_op_failed(op)) return;
    if (l->at_start && !l->inline_depth) l->checkpoint = x;
    dn_pause(l, DN_PAUSE_FOR_VALUE);
}

dn_value dn_checkpoint(dn_op *op, dn_value x) {
    if (x->origin == DN_FROM_DATA && !dn_op_failed(op)) x = earlier_result(op, x);
    if (!is_at_hand(x)) wait_for(op, x);
    return dn_op_failed(op) ? &op->g->poison : x;
}

// The step's slot is one of the node's checkpoints. It gets the arguments, and has the results by the time
// that the node is lowered again.
const dn_value *dn_compute_on_host(dn_op *op, dn_host_work work, int count, const dn_value *arguments) {
    dn_lowering *l = op->lowering;
    if (dn_op_failed(op)) return NULL;
    dn_value given = dn_items(op->g, DN_SEQUENCE, count, arguments), results = earlier_result(op, given);
    if (results == given) wait_for(op, given);
    if (l->pause && l->checkpoint == given)
        l->segment->step = (dn_step_order){op->node, op->g->source, work,
                                           l->catalog->model->slots.count + l->checkpoint_count - 1};
    return dn_op_failed(op) ? NULL : results->inputs;
}

// For reals, the dimensions hold the bits of doubles.
static dn_dim_list read_elements(dn_op *op, dn_value x) {
    if (!x || !dn_expect(op, x->kind != DN_ITEMS, "a sequence stands where a tensor must") ||
        !dn_expect(op, x->type != DN_STRING, "a string stands where a number must") || dn_op_failed(op))
        return (dn_dim_list){0};
    if (x->origin == DN_FROM_DATA) x = earlier_result(op, x);
    const dn_dim *elements = dn_known_dims(x);
    if (!elements && !is_at_hand(x)) wait_for(op, x);
    int64_t count = dn_op_failed(op) ? 0 : dn_dim_pin(dn_shape_count(&x->shape));
    if (!dn_support(op, count <= 1 << 24, "it needs too many values at once") || dn_op_failed(op))
        return (dn_dim_list){0};

    if (!elements && x->origin == DN_FROM_DATA) {
        elements = dn_feed_sums(op->lowering, under_reshapes(x), (size_t)count);
    } else if (!elements) {
        const dn_number *numbers = dn_known_numbers(x);
        dn_dim *fixed = numbers ? dn_op_new(op, dn_dim, count) : NULL;
        for (int i = 0; fixed && i < count; i++) fixed[i] = dn_fixed(numbers[i].integer);
        elements = fixed;
    }
    return (dn_dim_list){elements && !dn_op_failed(op) ? (int)count : 0, elements};
}

dn_reals dn_read_reals(dn_op *op, dn_value x) {
    dn_dim_list elements = read_elements(op, x);
    double *reals = dn_op_new(op, double, elements.count);
    for (int i = 0; reals && i < elements.count; i++) {
        dn_number number = {.integer = dn_dim_pin(elements.at[i])};
        reals[i] = dn_is_float(x->type) ? number.real : (double)number.integer;
    }
    return (dn_reals){reals ? elements.count : 0, reals};
}

dn_dim_list dn_read_dims(dn_op *op, dn_value x) {
    if (!x || !dn_is_float(x->type)) return read_elements(op, x);
    dn_reals reals = dn_read_reals(op, x); // as some first opsets give sizes
    dn_dim *whole = dn_op_new(op, dn_dim, reals.count);
    for (int i = 0; whole && i < reals.count; i++)
        if (dn_expect(op, reals.at[i] > -0x1p63 && reals.at[i] < 0x1p63,
                      "a size or position is out of range"))
            whole[i] = dn_fixed((int64_t)reals.at[i]);
    return (dn_dim_list){whole ? reals.count : 0, whole};
}

dn_ints dn_read_ints(dn_op *op, dn_value x) {
    dn_dim_list elements = dn_read_dims(op, x);
    int64_t *ints = dn_op_new(op, int64_t, elements.count);
    for (int i = 0; ints && i < elements.count; i++) ints[i] = dn_dim_pin(elements.at[i]);
    return (dn_ints){ints ? elements.count : 0, ints};
}

static bool is_single(dn_op *op, dn_value x) {
    return x && dn_expect(op, dn_dim_is(dn_shape_count(&x->shape), 1), "it needs one value where it has %s",
                          dn_shape_text(&x->shape).text);
}

dn_dim dn_read_dim(dn_op *op, dn_value x) {
    dn_dim_list list = dn_read_dims(op, is_single(op, x) ? x : NULL);
    return list.count ? list.at[0] : dn_fixed(0);
}

int64_t dn_read_int(dn_op *op, dn_value x, int64_t fallback) {
    return x ? dn_dim_pin(dn_read_dim(op, x)) : fallback;
}

double dn_read_real(dn_op *op, dn_value x, double fallback) {
    dn_reals list = dn_read_reals(op, is_single(op, x) ? x : NULL);
    return list.count ? list.at[0] : fallback;
}

static dn_value input_or_null(const dn_op *op, int input) {
    return input < op->input_count ? op->in[input] : NULL;
}

dn_ints dn_ints_either(dn_op *op, const char *name, int input) {
    return input_or_null(op, input) ? dn_read_ints(op, op->in[input]) : dn_attr_ints(op, name);
}

dn_dim_list dn_dims_either(dn_op *op, const char *name, int input) {
    if (input_or_null(op, input)) return dn_read_dims(op, op->in[input]);
    dn_ints ints = dn_attr_ints(op, name);
    dn_dim *dims = dn_op_new(op, dn_dim, ints.count);
    for (int i = 0; dims && i < ints.count; i++) dims[i] = dn_fixed(ints.at[i]);
    return (dn_dim_list){dims ? ints.count : 0, dims};
}

dn_shape dn_shape_of_list(dn_op *op, dn_dim_list sizes) {
    dn_shape shape = {0};
    for (int i = 0; i < sizes.count; i++) dn_shape_append(&shape, sizes.at[i]);
    return dn_settle_shape(op->g, &shape) ? shape : (dn_shape){0};
}

dn_value dn_random_key(dn_op *op) {
    dn_lowering *l = op->lowering;
    dn_value key = dn_feed_value(l, l->catalog->model->slots.count + DN_RANDOM_SLOT);
    if (!key || op->g->in_loop) {
        dn_support(op, false, "random values are not supported here");
        return &op->g->poison;
    }
    // The session changes the key for each segment that it runs.
    uint64_t offset = (uint64_t)l->random_count++ * UINT64_C(0x9e3779b97f4a7c15);
    return dn_binary(DN_XOR, key, dn_integer(op->g, DN_INT64, (int64_t)offset));
}
