// Products, determinants and inverses of matrices.
#include "ops/families/quantization.h"
#include "ops/operands.h"

// The product in integers, if both inputs are dequantised and B is a matrix. Otherwise NULL.
static dn_value quantized_product(dn_op *op, bool transposes_b) {
    dn_quantity a, b;
    if (dn_rank(op->in[1]) != 2 || !dn_find_quantity(op->in[0], -1, &a) ||
        !dn_find_quantity(op->in[1], !transposes_b, &b))
        return NULL;
    if (transposes_b) b.quants = dn_transpose(b.quants);
    return dn_scaled_product(op, a, b);
}

static void matmul(dn_op *op) {
    dn_value y = quantized_product(op, false);
    op->out[0] = y ? y : dn_matrix_product(op, op->in[0], op->in[1]);
}

static dn_value gemm_factor(dn_op *op, const char *name, dn_value x, const char *transposed) {
    if (op->opset < 7 && dn_rank(x) > 2) x = dn_flatten(x, 1, dn_rank(x)); // as early exporters meant
    bool takes_any_rank = op->opset >= 29 && *name == 'A';
    if (!takes_any_rank) dn_expect_rank(op, name, x, 2, 2);
    return dn_attr_int(op, transposed, 0) && dn_rank(x) > 1 ? dn_transpose(x) : x;
}

// A factor such as 0.5 must not be cut to an integer.
static dn_value scaled(dn_value x, double factor) {
    return factor == 1 ? x : dn_cast(dn_times(dn_as_real(x), factor), x->type);
}

static void gemm(dn_op *op) {
    dn_value a = gemm_factor(op, "A", op->in[0], "transA"), b = gemm_factor(op, "B", op->in[1], "transB");
    dn_value y = !dn_attr_int(op, "transA", 0) && dn_rank(op->in[0]) == 2
                     ? quantized_product(op, dn_attr_int(op, "transB", 0))
                     : NULL,
             c = op->in[2];
    y = scaled(y ? y : dn_matrix_product(op, a, b), dn_attr_real(op, "alpha", 1));
    double beta = dn_attr_real(op, "beta", 1);
    op->out[0] = c && beta != 0 ? dn_add(y, dn_expand(scaled(c, beta), y->shape)) : y;
}

// One step of Gaussian elimination with partial pivoting. The states are the matrices [batch, n, width] and
// the products of their pivots [batch, 1, 1]; the item is the column to clear. For an inverse it is cleared
// above the pivot too.
static void eliminate_column(void *context, dn_value *states, const dn_value *items, dn_value *emitted) {
    (void)emitted;
    const dn_op *op = context;
    dn_value a = states[0], zero = dn_like(a, 0), k = dn_extend_rank(items[0], 3);
    dn_value row = dn_coordinate(op->g, a->shape, 1);
    dn_value candidates = dn_where(dn_less(row, k), dn_like(a, -1), dn_abs(dn_gather(a, k, 2, DN_CLAMPED)));
    dn_value best = dn_arg_extreme(DN_MAX, candidates, 1, false);
    a = dn_gather(a, dn_where(dn_equal(row, k), best, dn_where(dn_equal(row, best), k, row)), 1, DN_CLAMPED);

    dn_value column = dn_gather(a, k, 2, DN_CLAMPED), pivot = dn_gather(column, k, 1, DN_CLAMPED);
    dn_value done = dn_or(dn_binary(op->variant ? DN_EQUAL : DN_LESS_EQUAL, row, k), dn_equal(pivot, zero));
    states[0] =
        dn_sub(a, dn_mul(dn_where(done, zero, dn_div(column, pivot)), dn_gather(a, k, 1, DN_CLAMPED)));
    states[1] = dn_mul(states[1], dn_where(dn_equal(best, k), pivot, dn_neg(pivot)));
}

static dn_value beside_identity(dn_value a) {
    dn_value identity = dn_equal(dn_coordinate(a->graph, a->shape, 1), dn_coordinate(a->graph, a->shape, 2));
    return dn_join(a, dn_expand(dn_cast(identity, a->type), a->shape), 2);
}

// From [diagonal | the inverse, with each row times its element of that diagonal].
static dn_value inverse_in(dn_value eliminated, dn_dim n) {
    dn_value diagonal =
        dn_gather(eliminated, dn_coordinate(eliminated->graph, eliminated->shape, 1), 2, DN_CLAMPED);
    return dn_div(dn_narrow(eliminated, 2, n, n), diagonal);
}

// The variant tells whether it gives the inverse, and not the determinant.
static void eliminate(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    dn_dim n = dn_size(x, -1);
    if (!dn_expect_rank(op, "the input", x, 2, DN_MAX_RANK) ||
        !dn_expect(op, dn_dim_equal(dn_size(x, -2), n), "the matrices of %s are not square",
                   dn_shape_text(&x->shape).text))
        return;
    dn_shape batch = dn_shape_part(x->shape, 0, dn_rank(x) - 2);
    dn_dim count = dn_shape_count(&batch);
    dn_value states[] = {dn_reshape(x, DN_SHAPE(count, n, n)),
                         dn_expand(dn_like(x, 1), DN_SHAPE(count, dn_fixed(1), dn_fixed(1)))};
    if (op->variant) states[0] = beside_identity(states[0]);
    dn_value columns = dn_iota(op->g, n);
    if (!dn_shape_is_empty(&x->shape))
        dn_repeat(op->g, &(dn_loop){.steps = n,
                                    .state_count = DN_COUNT(states),
                                    .states = states,
                                    .sequence_count = 1,
                                    .sequences = &columns,
                                    .body = eliminate_column,
                                    .context = op});
    dn_give(op, op->variant ? dn_reshape(inverse_in(states[0], n), x->shape) : dn_reshape(states[1], batch));
}

DN_FAMILY(matrix) = {
    {"Det", 11, 1, 1, eliminate},
    {"Gemm", 1, 2, 3, gemm},
    {"MatMul", 1, 2, 2, matmul},
    {"com.microsoft.Inverse", 1, 1, 1, eliminate, true},
    {0},
};
