#include "ops/side_path.h"

#include "ops/lowering.h"
#include "ops/operands.h"

static dn_value value_of(dn_op *op, dn_factor factor) {
    return factor.tensor ? dn_constant(op->g, factor.tensor) : dn_slot_value(op->lowering, factor.slot);
}

static dn_value convolve(dn_op *product, dn_value x, dn_value a, dn_value b) {
    dn_value narrow = dn_delegate(product, "Conv", 2, (dn_value[]){x, a});
    dn_window point = {dn_rank(narrow) - 2, .size = {1, 1, 1}, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    return dn_conv(narrow, dn_extend_rank(dn_unsqueeze(b, dn_axis_bit(0)), dn_rank(narrow) + 1), &point,
                   dn_spatial_shape(narrow));
}

static dn_value multiply(dn_op *product, dn_value x, dn_value a, dn_value b) {
    if (dn_attr_int(product, "transA", 0)) x = dn_transpose(x);
    return dn_matrix_product(product, dn_matrix_product(product, x, dn_transpose(a)), dn_transpose(b));
}

// Zeros for the layer's other outputs.
static dn_value in_place(dn_value change, dn_value y, int axis, dn_dim first) {
    dn_dim after = dn_dim_sub(dn_size(y, axis), dn_dim_add(first, dn_size(change, axis)));
    return dn_pad(change, axis, first, after, dn_like(change, 0));
}

void dn_add_side_path(dn_op *op, const dn_side_path *path) {
    dn_op product = *op;
    product.node = path->product;
    dn_value y = op->out[0], x = dn_cast(dn_slot_value(op->lowering, path->input), y->type);
    if (!dn_expect(op, dn_is_float32_or_half(y->type), "an adapter cannot be %s", dn_type_name(y->type)))
        return;
    dn_value a = dn_cast(value_of(op, path->a), y->type);
    dn_value b =
        dn_cast(dn_times(value_of(op, path->b), path->scale * dn_attr_real(&product, "alpha", 1)), y->type);
    bool is_convolution = dn_rank(a) > 2;
    dn_value change = (is_convolution ? convolve : multiply)(&product, x, a, b);
    if (dn_op_failed(op)) return;
    op->out[0] =
        dn_add(y, in_place(change, y, is_convolution ? 1 : dn_rank(y) - 1, dn_fixed(path->first_output)));
}
