#include "support/naive.h"

#include "support/check.h"

typedef struct place {
    int64_t at[DN_MAX_RANK];
} place;

// Runs with `p` at each position of an array, and `i` counting them.
#define EACH_PLACE(p, i, x)                                                                                  \
    for (place p = {0}, *once = &p; once; once = NULL)                                                       \
        for (int64_t i = 0; i < (x)->count; i++, advance(&p, x))

static void advance(place *p, const array *x) {
    for (int axis = x->rank - 1; axis >= 0 && ++p->at[axis] == x->sizes[axis]; axis--) p->at[axis] = 0;
}

// The element at a position with `rank` axes, to which x broadcasts.
static estimate *element(const array *x, const place *p, int rank) {
    int64_t index = 0;
    for (int axis = 0; axis < x->rank; axis++)
        index = index * x->sizes[axis] + (x->sizes[axis] == 1 ? 0 : p->at[rank - x->rank + axis]);
    return &x->elements[index];
}

static estimate *element_along(const array *x, place p, int axis, int64_t position) {
    assert_true(position >= 0 && position < x->sizes[axis]);
    p.at[axis] = position;
    return element(x, &p, x->rank);
}

static int64_t product(const array *x, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++) count *= x->sizes[axis];
    return count;
}

// A new array with the type and sizes of `form`.
static array allocate(array form) {
    form.count = product(&form, 0, form.rank);
    form.elements = calloc((size_t)form.count + 1, sizeof(estimate));
    assert_non_null(form.elements);
    return form;
}

static array form_of(dn_type type, const dn_shape *shape) {
    array form = {type, shape->rank};
    for (int i = 0; i < shape->rank; i++) form.sizes[i] = dn_dim_now(shape->dims[i]);
    return form;
}

static array resized(array form, int axis, int64_t size) {
    form.sizes[axis] = size;
    return form;
}

static array broadcast(array a, array b) {
    if (a.rank < b.rank) return broadcast(b, a);
    for (int i = 0; i < b.rank; i++) {
        int64_t *size = &a.sizes[a.rank - b.rank + i];
        if (*size == 1) *size = b.sizes[i];
        assert_true(b.sizes[i] == *size || b.sizes[i] == 1);
    }
    return a;
}

static array copy_as(array form, const estimate *elements) {
    array y = allocate(form);
    memcpy(y.elements, elements, (size_t)y.count * sizeof *elements);
    return y;
}

// ---- Sources and views

static array source(const step *s) {
    array y = allocate(s->kind == DN_IOTA   ? (array){DN_INT32, 1, {dn_dim_now(s->count)}}
                       : s->kind == DN_DIMS ? (array){DN_INT64}
                                            : form_of(s->type, &s->shape));
    for (int64_t i = 0; i < y.count; i++) {
        dn_number *value = &y.elements[i].value;
        *value = s->tensor ? dn_read_element(y.type, s->tensor->data, (size_t)i) : s->settings.number;
        if (s->kind == DN_IOTA) value->integer = i;
        if (s->kind == DN_DIMS) value->integer = dn_dim_now(s->count);
    }
    return y;
}

static array reshape(const step *s, const array *x) {
    array form = form_of(x->type, &s->shape);
    assert_int_equal(product(&form, 0, form.rank), x->count);
    return copy_as(form, x->elements);
}

static array permute(const step *s, const array *x) {
    array y = allocate(*x);
    for (int axis = 0; axis < y.rank; axis++) y.sizes[axis] = x->sizes[s->settings.order[axis]];
    EACH_PLACE(p, i, &y) {
        place from;
        for (int axis = 0; axis < y.rank; axis++) from.at[s->settings.order[axis]] = p.at[axis];
        y.elements[i] = *element(x, &from, x->rank);
    }
    return y;
}

static array slice(const step *s, const array *x) {
    int axis = s->settings.axis;
    array y = allocate(resized(*x, axis, dn_dim_now(s->count)));
    EACH_PLACE(p, i, &y) {
        y.elements[i] = *element_along(x, p, axis, dn_dim_now(s->start) + p.at[axis] * s->settings.step);
    }
    return y;
}

static array expand(const step *s, const array *x) {
    array y = allocate(broadcast(form_of(x->type, &s->shape), *x));
    EACH_PLACE(p, i, &y) y.elements[i] = *element(x, &p, y.rank);
    return y;
}

static array concat(const step *s, const array *x) {
    int axis = s->settings.axis;
    array y = resized(*x, axis, 0);
    for (int k = 0; k < s->operand_count; k++) {
        assert_memory_equal(resized(x[k], axis, y.sizes[axis]).sizes, y.sizes,
                            (size_t)y.rank * sizeof(int64_t));
        y.sizes[axis] += x[k].sizes[axis];
    }
    y = allocate(y);
    for (int64_t k = 0, start = 0; k < s->operand_count; start += x[k++].sizes[axis])
        EACH_PLACE(p, i, &x[k]) * element_along(&y, p, axis, start + p.at[axis]) = x[k].elements[i];
    return y;
}

// ---- Maps, and work along axes

static estimate map_element(const step *s, dn_type type, const estimate *e) {
    switch (s->settings.op) {
    case DN_CAST: return estimate_cast(type, s->type, e[0]);
    case DN_BITCAST: return estimate_bitcast(type, s->type, e[0]);
    case DN_SELECT: return e[0].slack > 0 ? UNDECIDED : e[0].value.integer ? e[1] : e[2];
    default: return estimate_apply(s->settings.op, type, e[0], e[1]);
    }
}

static array map(const step *s, const array *x) {
    dn_scalar_op op = s->settings.op;
    array y = x[0];
    for (int k = 1; k < s->operand_count; k++) y = broadcast(y, x[k]);
    y.type = s->type                                  ? s->type
             : op >= DN_IS_NAN && op <= DN_LESS_EQUAL ? DN_BOOL
                                                      : x[s->operand_count - 1].type;
    y = allocate(y);
    EACH_PLACE(p, i, &y) {
        estimate operands[3] = {0};
        for (int k = 0; k < s->operand_count; k++) operands[k] = *element(&x[k], &p, y.rank);
        y.elements[i] = map_element(s, x->type, operands);
    }
    return y;
}

static array reduce(const step *s, const array *x) {
    array y = *x;
    for (int axis = 0; axis < y.rank; axis++)
        if (dn_has_axis(s->settings.axes, axis)) y.sizes[axis] = 1;
    y = allocate(y);
    total *totals = calloc((size_t)y.count + 1, sizeof *totals);
    for (int64_t i = 0; i < y.count; i++) totals[i] = total_begin(s->settings.op, y.type);
    EACH_PLACE(p, i, x) total_take(&totals[element(&y, &p, y.rank) - y.elements], x->elements[i]);
    for (int64_t i = 0; i < y.count; i++) y.elements[i] = total_end(&totals[i]);
    free(totals);
    return y;
}

static array scan(const step *s, const array *x) {
    int axis = s->settings.axis;
    array y = allocate(*x);
    EACH_PLACE(p, i, x) {
        total running = total_begin(s->settings.op, x->type);
        for (int64_t k = 0; p.at[axis] == 0 && k < x->sizes[axis]; k++) {
            total_take(&running, *element_along(x, p, axis, k));
            *element_along(&y, p, axis, k) = total_end(&running);
        }
    }
    return y;
}

// An element's place in its line is the number of elements that come before it.
static array argsort(const step *s, const array *x) {
    int axis = s->settings.axis;
    int64_t stride = product(x, axis + 1, x->rank);
    array y = allocate(*x);
    y.type = DN_INT32;
    EACH_PLACE(p, i, x) {
        const estimate *line = element_along(x, p, axis, 0), own = x->elements[i];
        int64_t before = 0;
        double slack = 0;
        for (int64_t k = 0; k < x->sizes[axis]; k++) {
            estimate other = line[k * stride];
            bool lower = estimate_precedes(x->type, other, own),
                 higher = estimate_precedes(x->type, own, other);
            before += lower == higher ? k < p.at[axis] : s->settings.descending ? higher : lower;
            slack += other.slack;
        }
        *element_along(&y, p, axis, before) = slack > 0 ? UNDECIDED : (estimate){.value.integer = p.at[axis]};
    }
    return y;
}

// ---- Indexing

static int64_t resolve(const step *s, estimate index, int64_t extent) {
    int64_t at = index.value.integer;
    if (s->settings.checked) return at < 0 ? at + extent : at;
    return at < 0 ? 0 : at < extent ? at : extent - 1;
}

static array gather(const step *s, const array *data, const array *indices) {
    int axis = s->settings.axis;
    array y = allocate(broadcast(resized(*data, axis, 1), *indices));
    EACH_PLACE(p, i, &y) {
        estimate index = *element(indices, &p, y.rank);
        y.elements[i] =
            index.slack > 0 ? UNDECIDED : *element_along(data, p, axis, resolve(s, index, data->sizes[axis]));
    }
    return y;
}

static array scatter(const step *s, const array *data, const array *indices, const array *updates) {
    int axis = s->settings.axis;
    array y = copy_as(*data, data->elements);
    EACH_PLACE(p, i, updates) {
        estimate index = *element(indices, &p, y.rank);
        if (index.slack > 0) {
            for (int64_t k = 0; k < y.sizes[axis]; k++) *element_along(&y, p, axis, k) = UNDECIDED;
        } else {
            estimate *target = element_along(&y, p, axis, resolve(s, index, y.sizes[axis]));
            *target = estimate_apply(s->settings.op, y.type, *target, updates->elements[i]);
        }
    }
    return y;
}

// ---- Heavy primitives

static array matmul(const array *a, const array *b) {
    int64_t depth = a->sizes[a->rank - 1], columns = b->sizes[b->rank - 1];
    assert_int_equal(depth, b->sizes[b->rank - 2]);
    array y = allocate(broadcast(resized(*a, a->rank - 1, 1), resized(*b, b->rank - 2, 1)));
    EACH_PLACE(p, i, &y) {
        place row = p, column = p;
        row.at[y.rank - 1] = column.at[y.rank - 2] = 0;
        const estimate *left = element(a, &row, y.rank), *right = element(b, &column, y.rank);
        total sum = total_begin(DN_ADD, y.type);
        for (int64_t k = 0; k < depth; k++) total_take_product(&sum, left[k], right[k * columns]);
        y.elements[i] = total_end(&sum);
    }
    return y;
}

// Where in one channel of x a tap of an output reads, or -1 if that is outside.
static int64_t tap_position(const dn_window *w, const array *x, const place *output, const place *tap) {
    int64_t index = 0;
    for (int i = 0; i < w->rank; i++) {
        int64_t shift = tap->at[i] * w->dilation[i] - w->pad[i], o = output->at[i + 2];
        if (w->transposed && (o - shift) % w->stride[i]) return -1;
        int64_t at = w->transposed ? (o - shift) / w->stride[i] : o * w->stride[i] + shift;
        if (at < 0 || at >= x->sizes[i + 2]) return -1;
        index = index * x->sizes[i + 2] + at;
    }
    return index;
}

// A convolution, or with no weights a pool.
static array slide(const step *s, const array *x, const array *weights) {
    const dn_window *w = &s->settings.window;
    int64_t groups = weights ? weights->sizes[0] : x->sizes[1], filters = weights ? weights->sizes[1] : 1,
            depth = weights ? weights->sizes[2] : 1, area = product(x, 2, x->rank);
    assert_int_equal(groups * depth, x->sizes[1]);
    array y = resized(*x, 1, groups * filters), taps = {.rank = w->rank};
    for (int i = 0; i < w->rank; i++) {
        y.sizes[i + 2] = dn_dim_now(s->shape.dims[i]);
        taps.sizes[i] = w->size[i];
    }
    taps.count = product(&taps, 0, w->rank);
    y = allocate(y);
    EACH_PLACE(p, i, &y) {
        const estimate *channels = x->elements + (p.at[0] * groups + p.at[1] / filters) * depth * area;
        total t = total_begin(weights ? DN_ADD : s->settings.op, y.type);
        place tap = {0};
        for (int64_t k = 0; k < taps.count; k++, advance(&tap, &taps)) {
            int64_t at = tap_position(w, x, &p, &tap);
            if (!weights && at >= 0) total_take(&t, channels[at]);
            for (int64_t c = 0; weights && c < depth; c++) {
                estimate weight = weights->elements[(p.at[1] * depth + c) * taps.count + k];
                // Padding may be skipped or read as zero, which differ for a weight that is not finite.
                if (at >= 0)
                    total_take_product(&t, channels[c * area + at], weight);
                else if (dn_is_float(y.type) && !isfinite(weight.value.real + weight.slack))
                    total_take(&t, UNDECIDED);
            }
        }
        y.elements[i] = total_end(&t);
    }
    return y;
}

// ---- Steps

static array evaluate_step(const step *s, const array *arrays) {
    array x[MAX_STEP_OPERANDS] = {0};
    for (int i = 0; i < s->operand_count; i++) x[i] = arrays[s->operands[i]];
    switch (s->kind) {
    case DN_RESHAPE: return reshape(s, x);
    case DN_PERMUTE: return permute(s, x);
    case DN_SLICE: return slice(s, x);
    case DN_EXPAND: return expand(s, x);
    case DN_MAP: return map(s, x);
    case DN_REDUCE: return reduce(s, x);
    case DN_SCAN: return scan(s, x);
    case DN_GATHER: return gather(s, x, x + 1);
    case DN_SCATTER: return scatter(s, x, x + 1, x + 2);
    case DN_CONCAT: return concat(s, x);
    case DN_SORT: return argsort(s, x);
    case DN_MATMUL: return matmul(x, x + 1);
    case DN_CONV: return slide(s, x, x + 1);
    case DN_POOL: return slide(s, x, NULL);
    default: return source(s);
    }
}

static void replace(array *slot, array value) {
    free(slot->elements);
    *slot = value;
}

static void evaluate_steps(const recipe *r, array *arrays, int first, int end);

static void evaluate_loop(const recipe *r, array *arrays, int at) {
    const step *loop = &r->steps[at], *ends = &r->steps[loop->end];
    array *ports = &arrays[at + 1], *results = &arrays[loop->end], *stack = &results[LOOP_STATES];
    array sequence = arrays[loop->operands[LOOP_STATES]], item = {sequence.type, sequence.rank - 1};
    memcpy(item.sizes, sequence.sizes + 1, (size_t)item.rank * sizeof(int64_t));
    for (int i = 0; i < LOOP_STATES; i++)
        replace(&results[i], copy_as(arrays[loop->operands[i]], arrays[loop->operands[i]].elements));
    // With no steps, only the builder can tell the shape of an emission.
    replace(stack, allocate(form_of(ends[LOOP_STATES].value->type, &ends[LOOP_STATES].value->shape)));

    for (int64_t turn = 0; turn < sequence.sizes[0]; turn++) {
        for (int i = 0; i < LOOP_STATES; i++) replace(&ports[i], copy_as(results[i], results[i].elements));
        replace(&ports[LOOP_STATES], copy_as(item, sequence.elements + turn * product(&item, 0, item.rank)));
        evaluate_steps(r, arrays, at + 1 + LOOP_PORTS, loop->end);
        for (int i = 0; i < LOOP_STATES; i++)
            replace(&results[i], copy_as(arrays[ends[i].operands[0]], arrays[ends[i].operands[0]].elements));
        const array *emitted = &arrays[ends[LOOP_STATES].operands[0]];
        assert_int_equal(emitted->count * sequence.sizes[0], stack->count);
        memcpy(stack->elements + turn * emitted->count, emitted->elements,
               (size_t)emitted->count * sizeof(estimate));
    }
}

// WGSL lets any operation read a subnormal number as zero. One that was computed allows for that already.
static void doubt_subnormals(array *a) {
    for (int64_t i = 0; dn_is_float(a->type) && i < a->count; i++)
        if (a->elements[i].slack == 0 && fpclassify((float)a->elements[i].value.real) == FP_SUBNORMAL)
            a->elements[i] = UNDECIDED;
}

static void evaluate_steps(const recipe *r, array *arrays, int first, int end) {
    for (int i = first; i < end; i++) {
        if (r->steps[i].kind == DN_LOOP) {
            evaluate_loop(r, arrays, i);
            i = r->steps[i].end + LOOP_PORTS - 1;
        } else {
            replace(&arrays[i], evaluate_step(&r->steps[i], arrays));
            if (r->rig->gpu) doubt_subnormals(&arrays[i]);
        }
    }
}

array *naive_evaluate(const recipe *r) {
    array *arrays = calloc((size_t)r->step_count, sizeof *arrays);
    assert_non_null(arrays);
    evaluate_steps(r, arrays, 0, r->step_count);
    return arrays;
}

void naive_release(array *arrays, int count) {
    for (int i = 0; i < count; i++) free(arrays[i].elements);
    free(arrays);
}
