#include "tile/boxes.h"

#include <math.h>
#include <string.h>

dn_box dn_box_of(const dn_tile_store *store, const dn_tile_region *region, const int *place) {
    dn_box box = {store->rank};
    memcpy(box.sizes, store->dims, sizeof box.sizes);
    for (int cut = 0; place && cut < DN_MAX_CUTS; cut++) {
        const dn_span *span = &region->spans[cut];
        if (!span->extent) continue;
        box.start[span->axis] = span->start + place[cut] * span->step;
        box.sizes[span->axis] = span->size;
    }
    return box;
}

bool dn_overlap(const dn_box *a, const dn_box *b, dn_box *both) {
    *both = (dn_box){a->rank};
    for (int i = 0; i < a->rank; i++) {
        both->start[i] = DN_MAX(a->start[i], b->start[i]);
        both->sizes[i] = DN_MIN(a->start[i] + a->sizes[i], b->start[i] + b->sizes[i]) - both->start[i];
        if (both->sizes[i] <= 0) return false;
    }
    return true;
}

// The overlap of two boxes, as runs of elements that are adjacent in both.
typedef struct runs {
    dn_box both;
    int outer_rank;
    int64_t count, length;
} runs;

static runs runs_of(const dn_box *a, const dn_box *b) {
    runs r = {.outer_rank = a->rank, .length = 1};
    if (!dn_overlap(a, b, &r.both)) return r;
    for (bool is_full = true; is_full && r.outer_rank;) {
        int axis = --r.outer_rank;
        r.length *= r.both.sizes[axis];
        is_full = r.both.sizes[axis] == a->sizes[axis] && r.both.sizes[axis] == b->sizes[axis];
    }
    r.count = 1;
    for (int axis = 0; axis < r.outer_rank; axis++) r.count *= r.both.sizes[axis];
    return r;
}

static size_t offset_in(const dn_box *box, const runs *r, int64_t run) {
    int64_t offset = 0, stride = 1;
    for (int axis = box->rank - 1; axis >= 0; stride *= box->sizes[axis--]) {
        offset += (r->both.start[axis] - box->start[axis]) * stride;
        if (axis >= r->outer_rank) continue;
        offset += run % r->both.sizes[axis] * stride;
        run /= r->both.sizes[axis];
    }
    return (size_t)offset;
}

void dn_copy_box(dn_tensor *to, const dn_box *to_box, const dn_tensor *from, const dn_box *from_box) {
    assert(to->type == from->type);
    size_t size = dn_type_size(to->type);
    runs r = runs_of(to_box, from_box);
    for (int64_t run = 0; run < r.count; run++)
        memcpy((uint8_t *)to->data + size * offset_in(to_box, &r, run),
               (const uint8_t *)from->data + size * offset_in(from_box, &r, run), size * (size_t)r.length);
}

// The squares are joined by Chan, Golub and LeVeque's rule, in which nothing cancels.
static dn_total joined(dn_scalar_op op, dn_total a, dn_total b) {
    if (a.terms == 0) return b;
    if (op != DN_ADD) return isnan(b.value) || (op == DN_MAX ? b.value > a.value : b.value < a.value) ? b : a;
    double terms = a.terms + b.terms, distance = a.value / a.terms - b.value / b.terms;
    return (dn_total){terms, a.value + b.value,
                      a.squares + b.squares + distance * distance * a.terms * b.terms / terms};
}

void dn_add_share(dn_total *totals, const dn_box *whole, const dn_box *box, dn_scalar_op op, int64_t terms,
                  const dn_tensor *values, const dn_tensor *squares) {
    runs r = runs_of(whole, box);
    for (int64_t run = 0; run < r.count; run++) {
        dn_total *total = totals + offset_in(whole, &r, run);
        for (size_t first = offset_in(box, &r, run), i = first; i < first + (size_t)r.length; i++, total++) {
            dn_total share = {(double)terms, dn_read_element(values->type, values->data, i).real};
            if (squares) share.squares = dn_read_element(squares->type, squares->data, i).real;
            *total = joined(op, *total, share);
        }
    }
}
