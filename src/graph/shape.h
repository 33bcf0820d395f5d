// Lists of dimensions, and sets of axes.
#ifndef DN_GRAPH_SHAPE_H
#define DN_GRAPH_SHAPE_H

#include "graph/dim.h"

// A rank of DN_MAX_RANK + 1 marks a shape that grew too long; making a value of it fails.
typedef struct dn_shape {
    int rank;
    dn_dim dims[DN_MAX_RANK];
} dn_shape;

// DN_SHAPE(batch, dn_fixed(3))
#define DN_SHAPE(...) ((dn_shape){DN_COUNT(((dn_dim[]){__VA_ARGS__})), {__VA_ARGS__}})

// Bit i stands for axis i.
typedef uint32_t dn_axes;
static inline dn_axes dn_axis_bit(int axis) {
    return 1U << axis;
}
static inline dn_axes dn_axes_between(int first, int end) {
    return ((1U << end) - 1) & ~((1U << first) - 1);
}
static inline bool dn_has_axis(dn_axes axes, int axis) {
    return axes >> axis & 1;
}

dn_shape dn_shape_of_sizes(int rank, const int64_t *sizes);
dn_shape dn_shape_ones(int rank);
void dn_shape_append(dn_shape *shape, dn_dim size);
dn_shape dn_shape_join(dn_shape front, dn_shape back);
dn_shape dn_shape_part(dn_shape shape, int first, int end);
dn_shape dn_shape_with(dn_shape shape, int axis, dn_dim size);
dn_shape dn_shape_without(dn_shape shape, dn_axes axes);
dn_axes dn_shape_unit_axes(const dn_shape *shape);

dn_dim dn_shape_product(const dn_shape *shape, int first, int end);
static inline dn_dim dn_shape_count(const dn_shape *shape) {
    return dn_shape_product(shape, 0, shape->rank);
}
bool dn_shape_is_empty(const dn_shape *shape);
bool dn_shape_is_fixed(const dn_shape *shape);

// Guarded when the answer is yes.
bool dn_shapes_match(const dn_shape *a, const dn_shape *b);

// NumPy's rule. False if the two do not fit.
bool dn_shape_broadcast(const dn_shape *a, const dn_shape *b, dn_shape *result);

// Present values. The count sticks at INT64_MAX.
void dn_shape_now(const dn_shape *shape, int64_t *sizes);
int64_t dn_shape_count_now(const dn_shape *shape);
dn_label dn_shape_text(const dn_shape *shape);

#endif
