// The rule of each primitive: which region of an input a region of its result reads.
//
// Along an axis on which a primitive moves data, the rule is a dn_reach, whether for a window, a slice, a
// concat, a reshape or a gather. Along any other axis the span passes unchanged, or the input is read whole.
#include "graph/known.h"
#include "tile/tiler.h"

enum { MAX_INDICES = 1 << 24, MAX_DENOMINATOR = 64 };

static int64_t floor_of(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}
static int64_t ceiling_of(int64_t a, int64_t b) {
    return -floor_of(-a, b);
}

bool dn_is_along_axis(dn_value node, const dn_span *span) {
    return span->extent == dn_length(node, span->axis);
}

// Tiles are alike only if each moves by a whole number of the input's positions.
static bool move(dn_tiler *t, dn_tile_region *region, int cut, dn_reach reach, int64_t extent) {
    dn_span *span = &region->spans[cut];
    int64_t factor = 1;
    while (span->step * reach.times * factor % reach.over) factor++;
    if (factor > 1) {
        t->misfits[cut] = factor;
        return false;
    }
    int64_t first = span->start * reach.times, last = (span->start + span->size - 1) * reach.times;
    span->start = ceiling_of(DN_MIN(first, last) + reach.low, reach.over);
    span->size = DN_MAX(floor_of(DN_MAX(first, last) + reach.high, reach.over) - span->start + 1, 1);
    span->step = span->step * reach.times / reach.over;
    span->extent = extent;
    return true;
}

// ---- Windows

// Of a convolution or a pool.
static const dn_window *window_of(dn_value node) {
    return node->kind == DN_CONV ? &node->conv.window : &node->pool.window;
}

static dn_reach reach_of_window(dn_value node, int axis) {
    const dn_window *w = window_of(node);
    int64_t pad = w->pad[axis - 2], width = (int64_t)(w->size[axis - 2] - 1) * w->dilation[axis - 2];
    return w->transposed ? (dn_reach){1, w->stride[axis - 2], pad - width, pad}
                         : (dn_reach){w->stride[axis - 2], 1, -pad, width - pad};
}

bool dn_reads_padding(dn_value node, int axis) {
    dn_reach reach = reach_of_window(node, axis);
    int64_t last = floor_of((dn_length(node, axis) - 1) * reach.times + reach.high, reach.over);
    return ceiling_of(reach.low, reach.over) < 0 || last >= dn_length(node->inputs[0], axis);
}

bool dn_pads_with_zeros(dn_value node) {
    return node->kind == DN_POOL ? node->pool.op == DN_ADD : !node->conv.quantization.format;
}

// ---- Gathers. Resizing, and padding by reflection, are gathers whose indices stay near a straight line.

typedef struct index_table {
    const dn_number *indices;
    int64_t count, length, inner; // in all, along the gather's axis, and after it
    int64_t extent;
} index_table;

static int64_t index_at(const index_table *table, int64_t element) {
    return DN_MIN(DN_MAX(table->indices[element].integer, 0), table->extent - 1);
}

// The simplest fraction that follows the middle half of the indices, since the ends may be reflected.
static dn_reach fit_slope(const index_table *table) {
    int64_t first = table->length / 4, run = table->length - 1 - 2 * first;
    int64_t rise = index_at(table, (first + run) * table->inner) - index_at(table, first * table->inner);
    for (int64_t over = 1;; over++) {
        int64_t times = floor_of(2 * rise * over + run, 2 * run), error = rise * over - times * run;
        if ((-over <= error && error <= over) || over == MAX_DENOMINATOR) return (dn_reach){times, over};
    }
}

static dn_reach fit_reach(const index_table *table, bool checked) {
    dn_reach reach = fit_slope(table);
    reach.low = INT64_MAX, reach.high = INT64_MIN;
    for (int64_t i = 0; i < table->count; i++) {
        if (checked && index_at(table, i) != table->indices[i].integer) return (dn_reach){0};
        int64_t distance = index_at(table, i) * reach.over - i / table->inner % table->length * reach.times;
        reach.low = DN_MIN(reach.low, distance);
        reach.high = DN_MAX(reach.high, distance);
    }
    return reach;
}

static dn_reach reach_of_gather(const dn_tiler *t, dn_value node) {
    dn_tile_note *note = dn_tile_note_of(t, node);
    if (note->is_fitted) return note->reach;
    note->is_fitted = true;
    int axis = node->gather.axis;
    dn_value indices = node->inputs[1]->kind == DN_EXPAND ? node->inputs[1]->inputs[0] : node->inputs[1];
    index_table table = {NULL, dn_shape_count_now(&indices->shape), dn_length(indices, axis),
                         dn_dim_pin(dn_shape_product(&indices->shape, axis + 1, dn_rank(indices))),
                         dn_length(node->inputs[0], axis)};
    if (indices->origin != DN_FROM_DATA && table.count <= MAX_INDICES && table.length > 1 && table.extent > 1)
        table.indices = dn_known_numbers(indices);
    if (table.indices) note->reach = fit_reach(&table, node->gather.checked);
    return note->reach;
}

// ---- Reshapes. They leave each element's place in row-major order alone, so a span is found again by that.

// The span's axis and factor in the other shape. Gives how many of its positions make one there, which is
// more than 1 if it covers several axes, or 0 if it does not line up with them.
static int64_t relocate(dn_value from, dn_value to, dn_span *span) {
    int64_t bottom = span->inner * dn_dim_pin(dn_shape_product(&from->shape, span->axis + 1, dn_rank(from)));
    int64_t top = bottom * span->extent, stride = 1;
    for (span->axis = dn_rank(to) - 1; stride * dn_length(to, span->axis) < top; span->axis--)
        stride *= dn_length(to, span->axis);
    bool lines_up = stride * dn_length(to, span->axis) % top == 0 && top % stride == 0 &&
                    DN_MAX(bottom, stride) % DN_MIN(bottom, stride) == 0;
    span->inner = DN_MAX(bottom / stride, 1);
    return lines_up ? DN_MAX(stride / bottom, 1) : 0;
}

static bool is_alone_on_axis(const dn_tile_region *region, const dn_span *span) {
    for (const dn_span *other = region->spans; other < region->spans + DN_MAX_CUTS; other++)
        if (other != span && other->extent && other->axis == span->axis) return false;
    return true;
}

bool dn_reshape_region(dn_tiler *t, dn_value from, dn_value to, dn_tile_region *region) {
    for (int cut = 0; cut < DN_MAX_CUTS; cut++) {
        dn_span *span = &region->spans[cut];
        int64_t merged = span->extent ? relocate(from, to, span) : 1;
        if (!merged || (merged > 1 && !move(t, region, cut, (dn_reach){1, merged}, span->extent / merged)))
            return false;
    }
    // A span over an axis's outermost factor is one over the axis itself, which more primitives can follow.
    for (int cut = 0; cut < DN_MAX_CUTS; cut++) {
        dn_span *span = &region->spans[cut];
        int64_t inner = span->inner;
        if (!span->extent || inner * span->extent != dn_length(to, span->axis)) continue;
        if (!is_alone_on_axis(region, span)) continue;
        move(t, region, cut, (dn_reach){inner, 1, 0, inner - 1}, inner * span->extent);
        span->inner = 1;
    }
    return true;
}

// ---- All the primitives

static void align(dn_span *span, int64_t multiple, int64_t phase) {
    int64_t end = ceiling_of(span->start + span->size + phase, multiple) * multiple - phase;
    span->start = floor_of(span->start + phase, multiple) * multiple - phase;
    span->size = end - span->start;
}

void dn_align_region(dn_value node, dn_tile_region *region) {
    for (dn_span *span = region->spans; span < region->spans + DN_MAX_CUTS; span++) {
        if (!span->extent) continue;
        dn_span moved = *span;
        if (node->kind == DN_RESHAPE) {
            int64_t merged = relocate(node, node->inputs[0], &moved);
            if (merged) align(span, merged, 0);
        } else if ((node->kind == DN_CONV || node->kind == DN_POOL) && span->axis >= 2) {
            dn_reach reach = reach_of_window(node, span->axis);
            align(span, reach.over, reach.high);
        }
    }
}

bool dn_passes_zeros(dn_value node, const dn_span *span) {
    switch (node->kind) {
    case DN_EXPAND: return dn_length(node->inputs[0], span->axis) > 1;
    case DN_SLICE: return span->axis != node->slice.axis;
    case DN_CONCAT: return span->axis != node->concat.axis;
    default: return dn_is_view(node);
    }
}

static const dn_reach SAME = {1, 1}, WHOLE = {0, 0}, REFUSED = {0, -1};

static dn_reach reach_of_part(dn_value concat, int input) {
    int64_t start = 0;
    for (int i = 0; i < input; i++) start += dn_length(concat->inputs[i], concat->concat.axis);
    return dn_length(concat->inputs[input], concat->concat.axis) > 1 ? (dn_reach){1, 1, -start, -start}
                                                                     : WHOLE;
}

// Products are not cut along their channels, since their weights are packed whole.
static dn_reach reach_of(const dn_tiler *t, dn_value node, int input, int axis) {
    int last = dn_rank(node) - 1;
    switch (node->kind) {
    case DN_RETYPE:
    case DN_PERMUTE:
    case DN_MAP:
    case DN_REDUCE: return SAME;
    case DN_EXPAND: return dn_length(node->inputs[0], axis) > 1 ? SAME : WHOLE;
    case DN_SLICE: {
        int64_t start = dn_dim_pin(node->slice.start);
        return axis == node->slice.axis ? (dn_reach){node->slice.step, 1, start, start} : SAME;
    }
    case DN_CONCAT: return axis == node->concat.axis ? reach_of_part(node, input) : SAME;
    case DN_GATHER: return axis == node->gather.axis && input == 0 ? reach_of_gather(t, node) : SAME;
    case DN_SCAN: return axis == node->scan.axis ? REFUSED : SAME;
    case DN_SORT: return axis == node->sort.axis ? REFUSED : SAME;
    case DN_CONV:
    case DN_POOL:
        if (input > 0) return WHOLE;
        if (axis >= 2) return dn_length(node->inputs[0], axis) > 1 ? reach_of_window(node, axis) : REFUSED;
        return axis == 1 && node->kind == DN_CONV ? REFUSED : SAME;
    case DN_MATMUL: {
        bool has_batches = input == 1 && node->matmul.quantization.format != DN_QUANT_BLOCKS;
        if (axis == last) return REFUSED;
        return input == 0 || (has_batches && axis < last - 1) ? SAME : WHOLE;
    }
    case DN_ATTENTION:
        if (axis == last) return REFUSED;
        return axis == last - 1 && (input == DN_KEYS || input == DN_VALUES) ? WHOLE : SAME;
    default: return REFUSED;
    }
}

// An index from outside its value could fail a check, though no result depends on it.
static bool reads_outside(dn_value node, int input, int axis) {
    if (node->kind == DN_GATHER) return input == 1 && node->gather.checked;
    bool slides = (node->kind == DN_CONV || node->kind == DN_POOL) && axis >= 2;
    return slides && dn_pads_with_zeros(node) && dn_reads_padding(node, axis);
}

static bool reach_back(dn_tiler *t, dn_value node, int input, dn_tile_region *region, int cut) {
    dn_span *span = &region->spans[cut];
    dn_reach reach = reach_of(t, node, input, span->axis);
    if (reach.over == WHOLE.over) *span = (dn_span){0};
    if (reach.over <= WHOLE.over) return reach.over == WHOLE.over;

    bool is_along_axis = dn_is_along_axis(node, span);
    span->needs_zeros =
        (span->needs_zeros && dn_passes_zeros(node, span)) || reads_outside(node, input, span->axis);
    int64_t length = dn_length(node, span->axis);
    if (node->kind == DN_PERMUTE) span->axis = node->permute.order[span->axis];
    int64_t input_length = dn_length(node->inputs[input], span->axis);
    if (is_along_axis) return move(t, region, cut, reach, input_length);
    return reach.times == 1 && reach.over == 1 && !reach.low && !reach.high && length == input_length;
}

bool dn_reach_back(dn_tiler *t, dn_value node, int input, dn_tile_region *region) {
    if (node->kind == DN_RESHAPE) return dn_reshape_region(t, node, node->inputs[0], region);
    for (int cut = 0; cut < DN_MAX_CUTS; cut++)
        if (region->spans[cut].extent && !reach_back(t, node, input, region, cut)) return false;
    return true;
}
