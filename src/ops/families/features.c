// Making features for classical models: n-gram counts, and the simple operators of ai.onnx.ml.
#include "ops/operands.h"

enum { TF, IDF, TFIDF };

// How often each of the grams [count, n] occurs in each row of tokens [rows, length], as [rows, count].
static dn_value count_grams(dn_op *op, dn_value tokens, dn_value grams, int n) {
    dn_graph *g = op->g;
    dn_dim length = dn_size(tokens, 1);
    int64_t skips = n > 1 ? dn_attr_int(op, "max_skip_count", 0) : 0;
    dn_shape tries = DN_SHAPE(dn_dim_plus(dn_dim_min(dn_fixed(skips), length), 1), length, dn_fixed(1));
    dn_value stride = dn_plus(dn_coordinate(g, tries, 0), 1), start = dn_coordinate(g, tries, 1);
    dn_value found = dn_integer(g, DN_BOOL, 1); // [rows, strides, starts, count]
    for (int i = 0; i < n && !dn_op_failed(op); i++) {
        dn_value position = dn_add(start, dn_times(stride, i));
        dn_value matches = dn_equal(dn_take(tokens, position, 1, DN_CLAMPED), dn_pick(grams, 1, dn_fixed(i)));
        found = dn_and(found, dn_and(matches, dn_less(position, dn_from_dim(g, DN_INT32, length))));
    }
    return dn_squeeze(dn_sum(dn_cast(found, DN_FLOAT32), dn_axes_between(1, 3)), dn_axes_between(1, 3));
}

static int read_weighting(dn_op *op) {
    return dn_attr_choice(op, "mode", "TF IDF TFIDF");
}

static void tf_idf_vectorizer(dn_op *op) {
    dn_graph *g = op->g;
    dn_value x = op->in[0];
    dn_ints pool = dn_attr_ints(op, "pool_int64s"), starts = dn_attr_ints(op, "ngram_counts");
    dn_ints columns = dn_attr_ints(op, "ngram_indexes");
    int64_t last_column = -1;
    for (int i = 0; i < columns.count; i++) {
        dn_expect(op, columns.at[i] >= 0 && columns.at[i] < INT32_MAX, "ngram_indexes holds %lld",
                  (long long)columns.at[i]);
        last_column = DN_MAX(last_column, columns.at[i]);
    }
    dn_expect(op, dn_attr_int(op, "max_skip_count", 0) >= 0, "max_skip_count is negative");
    if (!dn_expect_rank(op, "X", x, 1, 2) || dn_op_failed(op)) return;

    dn_value tokens = dn_reshape(dn_cast(x, DN_INT64), DN_SHAPE(dn_size(x, -2), dn_size(x, -1)));
    dn_value y = dn_expand(dn_real(g, DN_FLOAT32, 0), DN_SHAPE(dn_size(x, -2), dn_fixed(last_column + 1)));
    for (int n = 1, seen = 0; n <= starts.count; n++) {
        int64_t start = starts.at[n - 1], end = n < starts.count ? starts.at[n] : pool.count;
        if (!dn_expect(op,
                       start >= 0 && start <= end && end <= pool.count && (end - start) % n == 0 &&
                           seen + (end - start) / n <= columns.count,
                       "ngram_counts does not fit the pool and ngram_indexes"))
            return;
        int count = (int)(end - start) / n;
        if (count && n >= dn_attr_int(op, "min_gram_length", 1) &&
            n <= dn_attr_int(op, "max_gram_length", 1)) {
            dn_value grams = dn_array(g, DN_INT64, end - start, pool.at + start);
            dn_value counts =
                count_grams(op, tokens, dn_reshape(grams, DN_SHAPE(dn_fixed(count), dn_fixed(n))), n);
            dn_value places = dn_along_axis(dn_array(g, DN_INT64, count, columns.at + seen), 1, 2);
            y = dn_scatter(DN_ADD, y, places, counts, 1, DN_CLAMPED);
        }
        seen += count;
    }

    int mode = read_weighting(op);
    const dn_attribute *weights = dn_attr(op, "weights"); // by column, as onnx and onnxruntime both read them
    if (mode == IDF) y = dn_min(y, dn_like(y, 1));
    if (mode != TF && weights && weights->floats.count)
        y = dn_mul(
            y, dn_expand(dn_array(g, DN_FLOAT32, weights->floats.count, weights->floats.items), y->shape));
    op->out[0] = dn_rank(x) == 1 ? dn_squeeze(y, dn_axis_bit(0)) : y;
}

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

DN_FAMILY(features) = {
    {"TfIdfVectorizer", 9, 1, 1, tf_idf_vectorizer, .check = read_weighting},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, 2, 2, array_feature_extractor},
    {"ai.onnx.ml.Binarizer", 1, 1, 1, binarizer},
    {0},
};
