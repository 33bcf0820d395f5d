// Making features for classical models: n-gram counts, and the simple operators of ai.onnx.ml.
#include "ops/families/classical.h"

// ---- TfIdfVectorizer

enum { TF, IDF, TFIDF };

// The n-grams of one length.
typedef struct grams {
    int length;
    dn_key_index index;
    const int64_t *columns;
    const float *weights; // NULL for ones
    bool counts_once;
} grams;

typedef struct vocabulary {
    DN_LIST(grams) counted;
    int64_t column_count;
    bool has_strings;
} vocabulary;

static int read_weighting(dn_op *op) {
    return dn_attr_choice(op, "mode", "TF IDF TFIDF");
}

static const void *prepare_vocabulary(dn_op *op, dn_arena *arena) {
    dn_elements pool = dn_attr_elements(op, "pool_");
    dn_ints starts = dn_attr_ints(op, "ngram_counts"), columns = dn_attr_ints(op, "ngram_indexes");
    vocabulary v = {.has_strings = pool.type == DN_STRING};
    const int64_t *keys = dn_keys_of(arena, pool);
    int mode = read_weighting(op);
    const dn_attribute *given = mode == TF ? NULL : dn_attr(op, "weights");
    const float *weights = given ? given->floats.items : NULL;
    if (weights) dn_expect_count(op, "weights", given->floats.count, columns.count);
    for (int i = 0; i < columns.count; i++)
        if (dn_expect_between(op, "ngram_indexes", dn_fixed(columns.at[i]), 0, INT32_MAX - 1))
            v.column_count = DN_MAX(v.column_count, columns.at[i] + 1);
    dn_expect(op, dn_attr_int(op, "max_skip_count", 0) >= 0, "max_skip_count is negative");
    for (int n = 1, seen = 0; n <= starts.count && !dn_op_failed(op); n++) {
        int64_t start = starts.at[n - 1], end = n < starts.count ? starts.at[n] : pool.count;
        bool fits = start >= 0 && start <= end && end <= pool.count && (end - start) % n == 0 &&
                    seen + (end - start) / n <= columns.count;
        if (!dn_expect(op, fits, "ngram_counts does not fit the pool and ngram_indexes")) break;
        int count = (int)(end - start) / n;
        if (count && n >= dn_attr_int(op, "min_gram_length", 1) && n <= dn_attr_int(op, "max_gram_length", 1))
            (void)dn_push(arena, &v.counted,
                          (grams){n, dn_index_keys(arena, keys + start, count, n, false), columns.at + seen,
                                  weights ? weights + seen : NULL, mode == IDF});
        seen += count;
    }
    return dn_arena_copy(arena, &v, 1, sizeof v);
}

// `gram` has room for a row.
static void count_row(const grams *g, const dn_tensor *tokens, size_t row, int64_t skips, int64_t *gram,
                      float *counts) {
    int64_t length = tokens->dims[1], gaps = g->length - 1;
    for (int64_t stride = 1; stride - 1 <= (gaps ? skips : 0) && gaps * stride < length; stride++) {
        for (int64_t start = 0; start + gaps * stride < length; start++) {
            for (int i = 0; i < g->length; i++)
                gram[i] = dn_key_at(tokens->type, tokens->data,
                                    row * (size_t)length + (size_t)(start + i * stride));
            int32_t found = dn_find_key(&g->index, gram);
            if (found < 0) continue;
            float *count = &counts[g->columns[found]];
            *count = (g->counts_once ? 0 : *count) + (g->weights ? g->weights[found] : 1);
        }
    }
}

static void count_grams(dn_host_step *step) {
    const vocabulary *v = step->op->node->prepared;
    const dn_tensor *tokens = step->in[0];
    int64_t skips = dn_attr_int(step->op, "max_skip_count", 0),
            *gram = dn_op_new(step->op, int64_t, tokens->dims[1]);
    float *counts = dn_step_result(step, 0, DN_FLOAT32, 2, (int64_t[]){tokens->dims[0], v->column_count});
    for (size_t row = 0; counts && row < (size_t)tokens->dims[0]; row++)
        for (int i = 0; i < v->counted.count; i++)
            count_row(&v->counted.items[i], tokens, row, skips, gram, counts + row * (size_t)v->column_count);
}

static void tf_idf_vectorizer(dn_op *op) {
    const vocabulary *v = op->node->prepared;
    dn_value x = op->in[0], tokens = dn_rank(x) == 1 ? dn_unsqueeze(x, dn_axis_bit(0)) : x;
    dn_expect_rank(op, "X", x, 1, 2);
    dn_expect(op, !dn_is_float(x->type) && (x->type == DN_STRING) == v->has_strings,
              "X is %s, unlike its pool", dn_type_name(x->type));
    const dn_value *y = dn_compute_on_host(op, (dn_host_work){count_grams, 1}, 1, &tokens);
    if (y) op->out[0] = dn_rank(x) == 1 ? dn_squeeze(*y, dn_axis_bit(0)) : *y;
}

// ---- ai.onnx.ml

static void array_feature_extractor(dn_op *op) {
    dn_value x = op->in[0], indices = op->in[1];
    if (!dn_expect_rank(op, "X", x, 1, DN_MAX_RANK)) return;
    if (dn_rank(x) == 1) x = dn_unsqueeze(x, dn_axis_bit(0));
    op->out[0] = dn_take(x, dn_ravel(indices), dn_rank(x) - 1, DN_CHECKED);
}

static void binarizer(dn_op *op) {
    dn_value x = dn_as_real(op->in[0]);
    dn_give(op, dn_less(dn_like(x, dn_attr_real(op, "threshold", 0)), x));
}

// One value for each of x's features, or one for all.
static dn_value per_feature(dn_op *op, const char *prefix, dn_value x) {
    dn_value values = dn_attr_vector(op, prefix, x->type);
    return dn_expand(dn_dim_is(dn_size(values, 0), 1) ? dn_squeeze(values, dn_axis_bit(0)) : values,
                     x->shape);
}

static void scaler(dn_op *op) {
    dn_value x = dn_as_real(op->in[0]);
    op->out[0] =
        dn_cast(dn_mul(dn_sub(x, per_feature(op, "offset", x)), per_feature(op, "scale", x)), DN_FLOAT32);
}

static void imputer(dn_op *op) {
    dn_value x = op->in[0];
    dn_value missing = dn_is_float(x->type)
                           ? dn_like(x, dn_attr_real(op, "replaced_value_float", 0))
                           : dn_integer(op->g, x->type, dn_attr_int(op, "replaced_value_int64", 0));
    dn_value both_are_nan = dn_and(dn_unary(DN_IS_NAN, x), dn_unary(DN_IS_NAN, missing));
    op->out[0] = dn_where(dn_or(dn_equal(x, missing), both_are_nan), per_feature(op, "imputed_value", x), x);
}

static int read_norm(dn_op *op) {
    return dn_attr_choice(op, "norm", "MAX L1 L2");
}

static void normalizer(dn_op *op) {
    enum { MAX, L1, L2 };
    dn_value x = dn_feature_rows(op);
    int kind = read_norm(op);
    dn_value terms = kind == MAX ? x : kind == L1 ? dn_abs(x) : dn_mul(x, x);
    dn_value norm = dn_reduce(kind == MAX ? DN_MAX : DN_ADD, terms, dn_axis_bit(1));
    dn_value divisor =
        dn_where(dn_equal(norm, dn_like(x, 0)), dn_like(x, 1), kind == L2 ? dn_sqrt(norm) : norm);
    op->out[0] = dn_cast(dn_reshape(dn_div(x, divisor), op->in[0]->shape), DN_FLOAT32);
}

// Each input is cut to its stated width, or filled up with zeros.
static void feature_vectorizer(dn_op *op) {
    dn_ints widths = dn_attr_ints(op, "inputdimensions");
    dn_value *parts = dn_op_new(op, dn_value, op->input_count);
    dn_expect_count(op, "inputdimensions", widths.count, op->input_count);
    for (int i = 0; i < op->input_count && !dn_op_failed(op); i++) {
        dn_value x = dn_cast(op->in[i], DN_FLOAT32);
        x = dn_rank(x) == 1 ? dn_unsqueeze(x, dn_axis_bit(0))
                            : dn_flatten(dn_extend_rank(x, 2), 1, DN_MAX(dn_rank(x), 2));
        dn_expect_between(op, "inputdimensions", dn_fixed(widths.at[i]), 0, INT32_MAX);
        parts[i] =
            dn_pad(x, 1, dn_fixed(0), dn_dim_sub(dn_fixed(widths.at[i]), dn_size(x, 1)), dn_like(x, 0));
    }
    if (!dn_op_failed(op)) op->out[0] = dn_concat(op->input_count, parts, 1);
}

DN_FAMILY(features) = {
    {"TfIdfVectorizer", 9, 1, 1, tf_idf_vectorizer, 0, DN_STEPS_ON_HOST, read_weighting, prepare_vocabulary},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, 2, 2, array_feature_extractor},
    {"ai.onnx.ml.Binarizer", 1, 1, 1, binarizer},
    {"ai.onnx.ml.FeatureVectorizer", 1, 1, DN_ANY, feature_vectorizer},
    {"ai.onnx.ml.Imputer", 1, 1, 1, imputer},
    {"ai.onnx.ml.Normalizer", 1, 1, 1, normalizer, .check = read_norm},
    {"ai.onnx.ml.Scaler", 1, 1, 1, scaler},
    {0},
};
