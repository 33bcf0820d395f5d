// Fourier transforms, windows and the mel scale.
//
// A short transform is a matrix product. A long one is split into shorter ones (Cooley and Tukey) or, if its
// length is prime, made a convolution (Bluestein). The tables depend on the length alone.
#include <math.h>

#include "ops/operands.h"

#define TURN 6.283185307179586
#define LONGEST_UNSPLIT 128
#define LONGEST_MATRIX 600
#define LONGEST_TRANSFORM (1 << 28)

// ---- Complex arrays

typedef struct complex_value {
    dn_value re, im; // `im` is NULL for a real array
} complex_value;

static complex_value multiply(dn_value (*product)(dn_value, dn_value), complex_value a, complex_value b) {
    if (!a.im) return (complex_value){product(a.re, b.re), product(a.re, b.im)};
    return (complex_value){dn_sub(product(a.re, b.re), product(a.im, b.im)),
                           dn_add(product(a.re, b.im), product(a.im, b.re))};
}

static complex_value scaled(complex_value x, dn_value factor) {
    return (complex_value){dn_mul(x.re, factor), x.im ? dn_mul(x.im, factor) : NULL};
}

static complex_value reshaped(complex_value x, dn_shape shape) {
    return (complex_value){dn_reshape(x.re, shape), x.im ? dn_reshape(x.im, shape) : NULL};
}

// Reads the elements as [rows, height, width], and swaps the last two axes.
static complex_value transposed(complex_value x, dn_dim rows, int64_t height, int64_t width) {
    x = reshaped(x, DN_SHAPE(rows, dn_fixed(height), dn_fixed(width)));
    return (complex_value){dn_transpose(x.re), x.im ? dn_transpose(x.im) : NULL};
}

// Crops the last axis, or pads it with zeros.
static complex_value with_length(complex_value x, int64_t length) {
    int axis = dn_rank(x.re) - 1;
    dn_dim more = dn_dim_sub(dn_fixed(length), dn_size(x.re, axis));
    dn_value zero = dn_like(x.re, 0);
    return (complex_value){dn_pad(x.re, axis, dn_fixed(0), more, zero),
                           x.im ? dn_pad(x.im, axis, dn_fixed(0), more, zero) : NULL};
}

// ---- The transform, along the last axis. `sign` is the exponent's: -1 forward, 1 backward.

// exp(sign * 2 pi i * powers / n). The powers are reduced as integers, so no angle exceeds one turn.
static complex_value roots_of_unity(dn_value powers, int64_t n, int sign, dn_type type) {
    dn_value angles = dn_cast(dn_iota(powers->graph, dn_fixed(n)), DN_FLOAT64);
    angles = dn_times(angles, sign * TURN / (double)n);
    powers = dn_binary(DN_REM, powers, dn_like(powers, (double)n));
    return (complex_value){dn_take(dn_cast(dn_unary(DN_COS, angles), type), powers, 0, DN_CLAMPED),
                           dn_take(dn_cast(dn_unary(DN_SIN, angles), type), powers, 0, DN_CLAMPED)};
}

static dn_value times_table(dn_graph *g, int64_t rows, int64_t columns) {
    return dn_mul(dn_along_axis(dn_iota(g, dn_fixed(rows)), 0, 2), dn_iota(g, dn_fixed(columns)));
}

// The first `bins` of the transform of length n.
static complex_value transform(complex_value x, int64_t n, int64_t bins, int sign);

static complex_value transform_in_two(complex_value x, int64_t first, int64_t second, int sign) {
    dn_shape shape = x.re->shape;
    dn_dim rows = dn_shape_product(&shape, 0, shape.rank - 1);
    dn_value powers = times_table(x.re->graph, second, first);
    complex_value twiddles = roots_of_unity(powers, first * second, sign, x.re->type);
    x = multiply(dn_mul, transform(transposed(x, rows, first, second), first, first, sign), twiddles);
    x = transform(transposed(x, rows, second, first), second, second, sign);
    return reshaped(transposed(x, rows, first, second), shape);
}

// Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution between two products with a chirp.
static complex_value transform_by_chirp(complex_value x, int64_t n, int sign) {
    dn_graph *g = x.re->graph;
    int64_t padded = 1;
    while (padded < 2 * n) padded *= 2;
    dn_value j = dn_cast(dn_iota(g, dn_fixed(n)), DN_INT64);
    dn_value lag = dn_cast(dn_iota(g, dn_fixed(padded)), DN_INT64);
    lag = dn_min(lag, dn_sub(dn_like(lag, (double)padded), lag));
    complex_value chirp = roots_of_unity(dn_mul(j, j), 2 * n, sign, x.re->type);
    complex_value filter = roots_of_unity(dn_mul(lag, lag), 2 * n, -sign, x.re->type);
    filter = scaled(transform(filter, padded, padded, -1), dn_like(x.re, 1 / (double)padded));

    x = transform(with_length(multiply(dn_mul, x, chirp), padded), padded, padded, -1);
    return multiply(dn_mul, transform(multiply(dn_mul, x, filter), padded, n, 1), chirp);
}

static complex_value transform(complex_value x, int64_t n, int64_t bins, int sign) {
    int64_t factor = n > LONGEST_UNSPLIT ? (int64_t)sqrt((double)n) : 1;
    while (n % factor) factor--;
    if (factor > 1) return with_length(transform_in_two(x, factor, n / factor, sign), bins);
    if (n > LONGEST_MATRIX) return with_length(transform_by_chirp(x, n, sign), bins);
    return multiply(dn_matmul, x, roots_of_unity(times_table(x.re->graph, n, bins), n, sign, x.re->type));
}

// ---- The operators, whose last axis holds the real part and perhaps the imaginary one

static complex_value unpack(dn_op *op, dn_value x) {
    int last = dn_rank(x) - 1;
    bool real = dn_dim_is(dn_size(x, -1), 1);
    dn_expect(op, real || dn_dim_equal(dn_size(x, -1), dn_fixed(2)),
              "the signal has shape %s, which does not end in 1 or 2", dn_shape_text(&x->shape).text);
    return (complex_value){dn_pick(x, last, dn_fixed(0)), real ? NULL : dn_pick(x, last, dn_fixed(1))};
}

static dn_value pack(complex_value x) {
    return dn_stack(x.im ? 2 : 1, (dn_value[]){x.re, x.im}, dn_rank(x.re));
}

static bool check_length(dn_op *op, int64_t n) {
    return dn_expect(op, n > 0 && n <= LONGEST_TRANSFORM, "cannot transform a length of %lld", (long long)n);
}

// Each bin but the first and the middle one also stands for its mirror image.
static complex_value real_signal_of(complex_value spectrum, int64_t n) {
    dn_value bin = dn_iota(spectrum.re->graph, dn_fixed(n / 2 + 1));
    dn_value mirrored = dn_binary(DN_REM, dn_times(bin, 2), dn_like(bin, (double)n));
    dn_value copies = dn_cast(dn_plus(dn_min(mirrored, dn_like(bin, 1)), 1), spectrum.re->type);
    spectrum = with_length(scaled(with_length(spectrum, n / 2 + 1), copies), n);
    return (complex_value){transform(spectrum, n, n, 1).re, NULL};
}

static void dft(dn_op *op) {
    dn_value signal = dn_widen(op->in[0]);
    int rank = dn_rank(signal);
    if (!dn_expect_rank(op, "the signal", signal, 2, DN_MAX_RANK)) return;
    int axis =
        dn_axis(op, dn_read_int(op, op->in[2], op->opset < 20 ? dn_attr_int(op, "axis", 1) : -2), rank);
    bool inverse = dn_attr_int(op, "inverse", 0), onesided = dn_attr_int(op, "onesided", 0);
    int64_t n = op->in[1] ? dn_read_int(op, op->in[1], 0) : dn_dim_pin(dn_size(signal, axis));
    if (!op->in[1] && inverse && onesided) n = 2 * (n - 1);
    if (!dn_expect(op, axis < rank - 1,
                   "cannot transform the last axis, which holds the parts of a number") ||
        !check_length(op, n))
        return;

    complex_value x = unpack(op, dn_move_axis(signal, axis, rank - 2));
    if (inverse && onesided)
        x = real_signal_of(x, n);
    else
        x = transform(with_length(x, n), n, onesided ? n / 2 + 1 : n, inverse ? 1 : -1);
    if (inverse) x = scaled(x, dn_like(signal, 1 / (double)n));
    dn_give(op, dn_move_axis(pack(x), rank - 2, axis));
}

static void stft(dn_op *op) {
    dn_value signal = dn_widen(op->in[0]), window = op->in[2];
    if (!dn_expect_rank(op, "the signal", signal, 2, 3)) return;
    if (dn_rank(signal) == 2) signal = dn_unsqueeze(signal, dn_axis_bit(2));
    dn_dim length = dn_size(signal, 1), step = dn_read_dim(op, op->in[1]);
    int64_t n = op->in[3] ? dn_read_int(op, op->in[3], 0) : dn_dim_pin(window ? dn_size(window, 0) : length);
    if (!check_length(op, n) || !dn_expect_shape(op, "window", window, DN_SHAPE(dn_fixed(n))) ||
        !dn_expect(op, dn_dim_less(dn_fixed(0), step), "frame_step must be positive") ||
        !dn_expect(op, !dn_dim_less(length, dn_fixed(n)), "a frame of %lld is longer than the signal of %lld",
                   (long long)n, (long long)dn_dim_now(length)))
        return;

    dn_dim frames = dn_dim_plus(dn_dim_div(dn_dim_plus(length, -n), step), 1);
    dn_value starts = dn_mul(dn_iota(op->g, frames), dn_from_dim(op->g, DN_INT32, step));
    dn_value samples = dn_add(dn_along_axis(starts, 0, 2), dn_iota(op->g, dn_fixed(n)));
    complex_value x = unpack(op, dn_take(signal, samples, 1, DN_CLAMPED));
    if (window) x = scaled(x, dn_widen(window));
    x = transform(x, n, dn_attr_int(op, "onesided", 1) ? n / 2 + 1 : n, -1);
    dn_give(op, pack(x));
}

enum { HANN, HAMMING, BLACKMAN };

static void cosine_window(dn_op *op) {
    static const double TERMS[][3] = {{0.5, -0.5}, {25.0 / 46, -21.0 / 46}, {0.42, -0.5, 0.08}};
    const double stated[3] = {dn_attr_real(op, "alpha", 0.54), -dn_attr_real(op, "beta", 0.46)};
    const double *terms = op->variant == HAMMING && op->opset >= 29 ? stated : TERMS[op->variant];
    dn_dim size = dn_read_dim(op, op->in[0]), period = dn_dim_plus(size, -!dn_attr_int(op, "periodic", 1));
    dn_value turns =
        dn_div(dn_cast(dn_iota(op->g, size), DN_FLOAT64), dn_from_dim(op->g, DN_FLOAT64, period));
    dn_value y = dn_like(turns, terms[0]);
    for (int k = 1; k < 3 && terms[k] != 0; k++)
        y = dn_add(y, dn_times(dn_unary(DN_COS, dn_times(turns, k * TURN)), terms[k]));
    op->out[0] = dn_cast(y, dn_attr_type(op, "output_datatype", DN_FLOAT32));
}

// Triangles whose corners are evenly spaced in log(1 + hertz / 700), and rounded down to bins.
static void mel_weight_matrix(dn_op *op) {
    dn_graph *g = op->g;
    int64_t bands = dn_read_int(op, op->in[0], 0), n = dn_read_int(op, op->in[1], 0);
    int64_t rate = dn_read_int(op, op->in[2], 0);
    double lowest = dn_read_real(op, op->in[3], 0), highest = dn_read_real(op, op->in[4], 0);
    if (!check_length(op, n) ||
        !dn_expect(op, bands >= 0 && bands <= LONGEST_TRANSFORM, "cannot make %lld mel bins",
                   (long long)bands) ||
        !dn_expect(op, rate > 0 && lowest >= 0 && lowest <= highest,
                   "needs a positive sample rate, and edges that rise from 0 or more"))
        return;
    double start = log1p(lowest / 700), step = (log1p(highest / 700) - start) / (double)(bands + 2);
    dn_value mels = dn_plus(dn_times(dn_cast(dn_iota(g, dn_fixed(bands + 2)), DN_FLOAT64), step), start);
    dn_value corners = dn_floor(dn_times(dn_unary(DN_EXPM1, mels), 700 * (double)(n + 1) / (double)rate));
    dn_value left = dn_narrow(corners, 0, dn_fixed(0), dn_fixed(bands));
    dn_value peak = dn_narrow(corners, 0, dn_fixed(1), dn_fixed(bands));
    dn_value right = dn_narrow(corners, 0, dn_fixed(2), dn_fixed(bands));

    dn_value bin = dn_along_axis(dn_cast(dn_iota(g, dn_fixed(n / 2 + 1)), DN_FLOAT64), 0, 2),
             one = dn_like(bin, 1);
    dn_value width = dn_max(dn_where(dn_less(bin, peak), dn_sub(peak, left), dn_sub(right, peak)), one);
    dn_value y = dn_max(dn_sub(one, dn_div(dn_abs(dn_sub(bin, peak)), width)), dn_like(bin, 0));
    op->out[0] = dn_cast(y, dn_attr_type(op, "output_datatype", DN_FLOAT32));
}

DN_FAMILY(signal) = {
    {"BlackmanWindow", 17, 1, 1, cosine_window, BLACKMAN, .check = dn_check_type_attributes},
    {"DFT", 17, 1, 3, dft},
    {"HammingWindow", 17, 1, 1, cosine_window, HAMMING, .check = dn_check_type_attributes},
    {"HannWindow", 17, 1, 1, cosine_window, HANN, .check = dn_check_type_attributes},
    {"MelWeightMatrix", 17, 5, 5, mel_weight_matrix, .check = dn_check_type_attributes},
    {"STFT", 17, 2, 4, stft},
    {0},
};
