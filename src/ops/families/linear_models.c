// Linear models and support vector machines.
#include <math.h>

#include "ops/families/classical.h"

// The scores [rows, count] of `coefficients` [count, features], plus the attribute named, if it is there.
static dn_value linear_scores(dn_op *op, int64_t count, const char *intercepts) {
    dn_value x = dn_feature_rows(op), weights = dn_attr_vector(op, "coefficients", x->type);
    dn_expect(op, dn_dim_equal(dn_dim_times(dn_size(x, 1), count), dn_size(weights, 0)),
              "X has shape %s, which does not fit %lld coefficients for %lld scores",
              dn_shape_text(&x->shape).text, (long long)dn_dim_now(dn_size(weights, 0)), (long long)count);
    dn_elements added = dn_attr_elements(op, intercepts);
    return dn_biased(dn_dot_products(x, weights), added.count ? dn_vector_of(op, added) : NULL);
}

static void linear_regressor(dn_op *op) {
    dn_value scores = linear_scores(op, dn_attr_int(op, "targets", 1), "intercepts");
    op->out[0] = dn_cast(dn_transformed(op, scores), DN_FLOAT32);
}

static void linear_classifier(dn_op *op) {
    int classes = dn_attr_elements(op, "classlabels").count,
        intercepts = dn_attr_elements(op, "intercepts").count;
    bool has_one_score = classes == 2 && intercepts == 1;
    dn_value scores = linear_scores(op, has_one_score ? 1 : classes, "intercepts");
    dn_give_classes(op, has_one_score ? dn_both_classes(scores, false) : scores, NULL);
}

// ---- Support vector machines

enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };

static int read_kernel(dn_op *op) {
    dn_read_transform(op);
    return dn_attr_choice(op, "kernel_type", "LINEAR POLY RBF SIGMOID");
}

// Between each row and each of the `count` support vectors.
static dn_value kernel_values(dn_op *op, int64_t count) {
    dn_value x = dn_feature_rows(op), vectors = dn_attr_vector(op, "support_vectors", x->type);
    int kernel = read_kernel(op);
    dn_elements parameters = kernel == LINEAR ? (dn_elements){0} : dn_attr_numbers(op, "kernel_params", 3);
    dn_expect(op, dn_dim_equal(dn_dim_times(dn_size(x, 1), count), dn_size(vectors, 0)),
              "X has shape %s, which does not fit its support_vectors", dn_shape_text(&x->shape).text);
    if (kernel == LINEAR || dn_op_failed(op)) return dn_dot_products(x, vectors);
    double gamma = dn_real_at(parameters, 0);
    if (kernel == RADIAL) return dn_exp(dn_times(dn_squared_distances(x, vectors), -gamma));
    dn_value y = dn_plus(dn_times(dn_dot_products(x, vectors), gamma), dn_real_at(parameters, 1));
    return kernel == SIGMOID ? dn_unary(DN_TANH, y) : dn_power(y, dn_real_at(parameters, 2));
}

static void svm_regressor(dn_op *op) {
    int64_t count = dn_attr_int(op, "n_supports", 0);
    dn_value y = count > 0 ? kernel_values(op, count) : linear_scores(op, 1, "rho");
    if (count > 0 && dn_attr_numbers(op, "coefficients", (int)DN_MIN(count, INT32_MAX)).count)
        y = dn_biased(dn_dot_products(y, dn_attr_vector(op, "coefficients", y->type)),
                      dn_attr_vector(op, "rho", y->type));
    if (dn_attr_int(op, "one_class", 0))
        y = dn_where(dn_less(dn_like(y, 0), y), dn_like(y, 1), dn_like(y, -1));
    op->out[0] = dn_cast(dn_transformed(op, y), DN_FLOAT32);
}

// A classifier has a machine for each pair of classes, as in libsvm.
enum { MAX_CLASSES = 1024 };

typedef struct machines {
    int classes, vectors;
    int *starts;                      // of each class's support vectors, and then their end
    dn_elements coefficients;         // [classes - 1, vectors]
    dn_elements rho, slopes, offsets; // by pair; the last two turn a decision into a probability
} machines;

static machines read_machines(dn_op *op) {
    machines m = {dn_attr_elements(op, "classlabels").count};
    dn_ints counts = dn_attr_ints(op, "vectors_per_class");
    dn_expect_between(op, "the number of classlabels", dn_fixed(m.classes), 2, MAX_CLASSES);
    dn_expect_count(op, "vectors_per_class", counts.count, m.classes);
    m.starts = dn_op_new(op, int, m.classes + 1);
    for (int i = 0; i < m.classes && !dn_op_failed(op); i++)
        if (dn_expect_between(op, "vectors_per_class", dn_fixed(counts.at[i]), 0,
                              INT32_MAX / m.classes - m.vectors))
            m.starts[i + 1] = m.vectors += (int)counts.at[i];
    if (dn_op_failed(op)) return m;
    int pairs = m.classes * (m.classes - 1) / 2;
    m.coefficients = dn_attr_numbers(op, "coefficients", (m.classes - 1) * m.vectors);
    m.rho = dn_attr_numbers(op, "rho", pairs);
    m.slopes = dn_attr_numbers(op, "prob_a", dn_attr_elements(op, "prob_a").count ? pairs : 0);
    m.offsets = dn_attr_numbers(op, "prob_b", m.slopes.count);
    return m;
}

// What the support vectors of one class add to its decision against another.
static double weigh(const machines *m, const float *kernels, int own, int other) {
    double sum = 0;
    int row = other - (other > own);
    for (int v = m->starts[own]; v < m->starts[own + 1]; v++)
        sum += dn_real_at(m->coefficients, row * m->vectors + v) * kernels[v];
    return sum;
}

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static bool has_converged(const double *q, const double *p, int count) {
    double mean = 0, least = INFINITY, most = -INFINITY;
    for (int i = 0; i < count; i++) {
        double slope = dot(q + (ptrdiff_t)i * count, p, count);
        mean += p[i] * slope;
        least = DN_MIN(least, slope);
        most = DN_MAX(most, slope);
    }
    return DN_MAX(most - mean, mean - least) < 0.005 / count;
}

// Wu, Lin and Weng's pairwise coupling: the p that sums to 1 and minimises p'Qp, by coordinate descent. It
// stops as early as libsvm does, since the exact minimum differs from that library's answer by up to 1e-3.
static void couple(const double *q, double *p, int count) {
    for (int i = 0; i < count; i++) p[i] = 1.0 / count;
    for (int sweep = 0; sweep < DN_MAX(100, count) && !has_converged(q, p, count); sweep++) {
        double objective = 0;
        for (int i = 0; i < count; i++) objective += p[i] * dot(q + (ptrdiff_t)i * count, p, count);
        for (int i = 0; i < count; i++) {
            const double *row = q + (ptrdiff_t)i * count;
            double slope = dot(row, p, count), change = (objective - slope) / row[i], total = 1 + change;
            objective = (objective + change * (change * row[i] + 2 * slope)) / (total * total);
            p[i] += change;
            for (int k = 0; k < count; k++) p[k] /= total;
        }
    }
}

static void add_pair(const machines *m, double *q, int i, int j, int pair, double decision) {
    double wins = 1 / (1 + exp(decision * dn_real_at(m->slopes, pair) + dn_real_at(m->offsets, pair)));
    wins = DN_MIN(DN_MAX(wins, 1e-7), 1 - 1e-7);
    q[i * m->classes + i] += (1 - wins) * (1 - wins);
    q[j * m->classes + j] += wins * wins;
    q[i * m->classes + j] = q[j * m->classes + i] = -wins * (1 - wins);
}

// Gives the class with the most votes. `work` has room for Q, and for p and the votes.
static int decide_row(const machines *m, const float *kernels, float *scores, double *work) {
    int count = m->classes, winner = 0;
    double *votes = work, *p = votes + count, *q = p + count;
    for (int i = 0; i < count * (count + 2); i++) work[i] = 0;
    for (int i = 0, pair = 0; i < count; i++) {
        for (int j = i + 1; j < count; j++, pair++) {
            double decision = weigh(m, kernels, i, j) + weigh(m, kernels, j, i) + dn_real_at(m->rho, pair);
            votes[decision > 0 ? i : j]++;
            if (m->slopes.count)
                add_pair(m, q, i, j, pair, decision);
            else
                scores[pair] = (float)decision;
        }
        if (votes[i] > votes[winner]) winner = i;
    }
    if (m->slopes.count) couple(q, p, count);
    for (int i = 0; m->slopes.count && i < count; i++) scores[i] = (float)p[i];
    return winner;
}

// From kernel values to the winners, and the probabilities or else each pair's decision.
static void decide(dn_host_step *step) {
    machines m = read_machines(step->op);
    int64_t dims[] = {step->in[0]->dims[0], m.slopes.count ? m.classes : m.rho.count};
    int32_t *winners = dn_step_result(step, 0, DN_INT32, 1, dims);
    float *scores = dn_step_result(step, 1, DN_FLOAT32, 2, dims);
    double *work = dn_op_new(step->op, double, (int64_t)m.classes *(m.classes + 2));
    for (ptrdiff_t row = 0; row < dims[0] && !dn_op_failed(step->op); row++)
        winners[row] =
            decide_row(&m, (const float *)step->in[0]->data + row * m.vectors, scores + row * dims[1], work);
}

static void svm_classifier(dn_op *op) {
    if (!dn_attr_elements(op, "support_vectors").count) {
        dn_give_classes(op, linear_scores(op, dn_attr_elements(op, "classlabels").count, "rho"), NULL);
        return;
    }
    machines m = read_machines(op);
    dn_value kernels = dn_cast(kernel_values(op, m.vectors), DN_FLOAT32);
    const dn_value *results = dn_compute_on_host(op, (dn_host_work){decide, 2}, 1, &kernels);
    bool has_one_score = m.classes == 2 && !m.slopes.count;
    if (results)
        dn_give_classes(op, has_one_score ? dn_both_classes(results[1], false) : results[1], results[0]);
}

DN_FAMILY(linear_models) = {
    {"ai.onnx.ml.LinearClassifier", 1, 1, 1, linear_classifier, .check = dn_read_transform},
    {"ai.onnx.ml.LinearRegressor", 1, 1, 1, linear_regressor, .check = dn_read_transform},
    {"ai.onnx.ml.SVMClassifier", 1, 1, 1, svm_classifier, .flags = DN_STEPS_ON_HOST, .check = read_kernel},
    {"ai.onnx.ml.SVMRegressor", 1, 1, 1, svm_regressor, .check = read_kernel},
    {0},
};
