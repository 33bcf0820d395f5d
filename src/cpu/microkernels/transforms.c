// The transforms of Winograd's F(4x4, 3x3), a vector of channels at a time.
#include "cpu/microkernels/transforms.h"

// The polynomials are evaluated at 0, ±A, ±B and infinity. These two are exact in binary, and lose less to
// rounding than the usual 1 and 2.
#define A 0.625F
#define B 1.5F
#define AT_A (1 / (2 * A * A * (A * A - B * B)))
#define AT_B (1 / (2 * B * B * (B * B - A * A)))

#define SCALED_SUM(factor, x, y) vmadd(VCONSTANT(factor), x, y)

DN_INLINE void transform_weights(const vfloat *g, vfloat *u) {
    vfloat even_a = SCALED_SUM(A * A, g[2], g[0]), even_b = SCALED_SUM(B * B, g[2], g[0]);
    u[0] = g[0] * (1 / (A * A * B * B));
    u[1] = SCALED_SUM(A, g[1], even_a) * AT_A;
    u[2] = SCALED_SUM(-A, g[1], even_a) * AT_A;
    u[3] = SCALED_SUM(B, g[1], even_b) * AT_B;
    u[4] = SCALED_SUM(-B, g[1], even_b) * AT_B;
    u[5] = g[2];
}

DN_INLINE void transform_inputs(const vfloat *d, vfloat *v) {
    v[0] = SCALED_SUM(A * A * B * B, d[0], SCALED_SUM(-A * A - B * B, d[2], d[4]));
    v[5] = SCALED_SUM(A * A * B * B, d[1], SCALED_SUM(-A * A - B * B, d[3], d[5]));
    vfloat even = SCALED_SUM(-B * B, d[2], d[4]), odd = SCALED_SUM(-B * B, d[1], d[3]) * VCONSTANT(A);
    v[1] = even + odd;
    v[2] = even - odd;
    even = SCALED_SUM(-A * A, d[2], d[4]), odd = SCALED_SUM(-A * A, d[1], d[3]) * VCONSTANT(B);
    v[3] = even + odd;
    v[4] = even - odd;
}

DN_INLINE void transform_products(const vfloat *m, vfloat *y) {
    vfloat even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = SCALED_SUM(A, odd_a, odd_b * VCONSTANT(B));
    y[2] = SCALED_SUM(A * A, even_a, even_b * VCONSTANT(B * B));
    y[3] = SCALED_SUM(A * A * A, odd_a, SCALED_SUM(B * B * B, odd_b, m[5]));
}

void dn_transform_weights(const float *taps, size_t count, float *points, size_t point_stride) {
    for (size_t c = 0; c < count; c += DN_LANES) {
        vfloat half[3][DN_PATCH], line[3], out[DN_PATCH];
        for (size_t y = 0; y < 3; y++) {
            for (size_t x = 0; x < 3; x++) line[x] = vload(taps + (3 * y + x) * count + c);
            transform_weights(line, half[y]);
        }
        for (size_t x = 0; x < DN_PATCH; x++) {
            transform_weights((vfloat[]){half[0][x], half[1][x], half[2][x]}, out);
            for (size_t y = 0; y < DN_PATCH; y++)
                vstore(points + (DN_PATCH * y + x) * point_stride + c, out[y]);
        }
    }
}

// Each pass runs over all the channels with a line's six pointers in registers, through a small buffer.
enum { CHUNK = 64 };

// With `gains`, it returns the line's energy, which costs least while the pixels are in registers.
DN_INLINE vfloat input_line(const float *const *from, size_t first, size_t count, const float *gains,
                            float *to) {
    const float *a = from[0] + first, *b = from[1] + first, *c = from[2] + first, *d = from[3] + first,
                *e = from[4] + first, *f = from[5] + first;
    vfloat energy = vsplat(0);
    for (size_t i = 0; i < count; i += DN_LANES) {
        vfloat in[] = {vload(a + i), vload(b + i), vload(c + i), vload(d + i), vload(e + i), vload(f + i)};
        vfloat out[DN_PATCH], squares = in[0] * in[0];
        for (size_t k = 1; k < DN_PATCH; k++) squares = vmadd(in[k], in[k], squares);
        if (gains) energy = vmadd(squares, vload(gains + i), energy);
        transform_inputs(in, out);
        for (size_t k = 0; k < DN_PATCH; k++) vstore(to + i + k * CHUNK, out[k]);
    }
    return energy;
}

static __attribute__((noinline)) void plain_line(const float *const *from, size_t first, size_t count,
                                                 float *to) {
    input_line(from, first, count, NULL, to);
}

static __attribute__((noinline, nonnull)) void measured_line(const float *const *from, size_t first,
                                                             size_t count, const float *gains, float *to,
                                                             vfloat *energy) {
    *energy += input_line(from, first, count, gains, to);
}

DN_INLINE void input_vector(const float *from, float *to, size_t stride) {
    vfloat in[DN_PATCH], out[DN_PATCH];
    for (size_t k = 0; k < DN_PATCH; k++) in[k] = vload(from + k * DN_PATCH * CHUNK);
    transform_inputs(in, out);
    for (size_t k = 0; k < DN_PATCH; k++) vstore(to + k * stride, out[k]);
}

static __attribute__((noinline)) void input_column(const float *from, size_t count, float *to,
                                                   size_t stride) {
    for (size_t i = 0; i < count; i += DN_LANES) input_vector(from + i, to + i, stride);
}

static __attribute__((noinline)) void input_panels(const float *from, size_t count, float *to, size_t stride,
                                                   size_t panel_size) {
    for (size_t i = 0; i < count; i += DN_LANES)
        input_vector(from + i, to + i / DN_PANEL * panel_size + i % DN_PANEL, stride);
}

DN_INLINE float sum_of_lanes(vfloat v) {
    float sum = v[0];
    for (size_t i = 1; i < DN_LANES; i++) sum += v[i];
    return sum;
}

float dn_transform_patch(const float *const *pixels, const float *gains, size_t channels, float *points,
                         size_t point_stride) {
    _Alignas(vfloat) float half[DN_POINTS * CHUNK];
    vfloat energy = vsplat(0);
    for (size_t first = 0; first < channels; first += CHUNK) {
        size_t count = channels - first < CHUNK ? channels - first : CHUNK;
        for (size_t y = 0; y < DN_PATCH; y++)
            measured_line(pixels + y * DN_PATCH, first, count, gains + first, half + y * DN_PATCH * CHUNK,
                          &energy);
        for (size_t x = 0; x < DN_PATCH; x++)
            input_column(half + x * CHUNK, count, points + x * point_stride + first, DN_PATCH * point_stride);
    }
    return sum_of_lanes(energy);
}

float dn_pixel_energy(const float *pixel, const float *gains, size_t channels) {
    vfloat sums = vsplat(0);
    size_t c = 0;
    for (; c + DN_LANES <= channels; c += DN_LANES)
        sums = vmadd(vload(pixel + c) * vload(pixel + c), vload(gains + c), sums);
    float energy = sum_of_lanes(sums);
#pragma GCC unroll 1
    for (; c < channels; c++) energy += pixel[c] * pixel[c] * gains[c];
    return energy;
}

size_t dn_weigh_channels(const float *panel, size_t channels, float *gains) {
    vint used = {0};
    for (size_t c = 0; c < channels; c++) {
        vfloat squares = vsplat(0);
#pragma GCC unroll 1
        for (size_t tap = 0; tap < 9; tap++) {
            const float *weights = panel + (tap * channels + c) * DN_PANEL;
            vfloat low = vload(weights), high = vload(weights + DN_LANES);
            squares += vmadd(low, low, high * high);
            used -= (low != 0) + (high != 0);
        }
        gains[c] = sum_of_lanes(squares);
    }
    size_t count = 0;
    for (size_t i = 0; i < DN_LANES; i++) count += (size_t)used[i];
    return count;
}

static __attribute__((noinline)) void product_column(const float *from, size_t stride, size_t count,
                                                     float *to) {
    for (size_t i = 0; i < count; i += DN_LANES) {
        vfloat in[DN_PATCH], out[DN_CELL];
        for (size_t k = 0; k < DN_PATCH; k++) in[k] = vload(from + i + k * stride);
        transform_products(in, out);
        for (size_t k = 0; k < DN_CELL; k++) vstore(to + i + k * DN_PATCH * DN_CELL_COLUMNS, out[k]);
    }
}

static __attribute__((noinline)) void product_line(const float *from, const dn_tile *line) {
    vfloat low = vsplat(line->low), high = vsplat(line->high);
    float *const to[] = {line->out[0], line->out[1], line->out[2], line->out[3]};
    const float *scales = line->scale, *shifts = line->shift;
    for (size_t i = 0, count = line->columns; i < count; i += DN_LANES) {
        vfloat in[DN_PATCH], out[DN_CELL];
        for (size_t k = 0; k < DN_PATCH; k++) in[k] = vload(from + i + k * DN_CELL_COLUMNS);
        transform_products(in, out);
        vfloat scale = vload(scales + i), shift = vload(shifts + i);
        for (size_t k = 0; k < DN_CELL; k++) out[k] = vmadd(out[k], scale, shift);
        for (size_t k = 0; k < DN_CELL && line->has_residual; k++) out[k] += vload(line->residual[k] + i);
        for (size_t k = 0; k < DN_CELL; k++) vstore(to[k] + i, vclamp_above(vclamp_below(out[k], low), high));
    }
}

void dn_transform_cell(const float *points, size_t point_stride, const dn_tile *lines, size_t line_count) {
    _Alignas(vfloat) float half[DN_CELL * DN_PATCH * DN_CELL_COLUMNS];
    for (size_t x = 0; x < DN_PATCH; x++)
        product_column(points + x * point_stride, DN_PATCH * point_stride, lines->columns,
                       half + x * DN_CELL_COLUMNS);
    for (size_t y = 0; y < line_count; y++) product_line(half + y * DN_PATCH * DN_CELL_COLUMNS, &lines[y]);
}

// ---- For the weights' gradient

void dn_transform_patch_into_panels(const float *const *pixels, size_t channels, float *points,
                                    size_t point_stride, size_t panel_size) {
    _Alignas(vfloat) float half[DN_POINTS * CHUNK];
    for (size_t first = 0; first < channels; first += CHUNK, points += CHUNK / DN_PANEL * panel_size) {
        size_t count = channels - first < CHUNK ? channels - first : CHUNK;
        for (size_t y = 0; y < DN_PATCH; y++)
            plain_line(pixels + y * DN_PATCH, first, count, half + y * DN_PATCH * CHUNK);
        for (size_t x = 0; x < DN_PATCH; x++)
            input_panels(half + x * CHUNK, count, points + x * point_stride, DN_PATCH * point_stride,
                         panel_size);
    }
}

void dn_spread_cell(const float *const *pixels, size_t channels, float *to, size_t pixel_stride,
                    size_t channel_stride) {
    for (size_t y = 0; y < DN_CELL; y++, pixels += DN_CELL, to += DN_CELL * pixel_stride) {
        const float *const line[] = {pixels[0], pixels[1], pixels[2], pixels[3]};
        for (size_t c = 0; c < channels; c++)
            for (size_t x = 0; x < DN_CELL; x++) to[x * pixel_stride + c * channel_stride] = line[x][c];
    }
}

// The transpose of transform_products.
static __attribute__((noinline)) void gradient_pass(const float *from, size_t from_stride, size_t count,
                                                    float *to, size_t stride) {
    for (const float *end = from + count; from < end; from += DN_LANES, to += DN_LANES) {
        vfloat y[DN_CELL];
        for (size_t k = 0; k < DN_CELL; k++) y[k] = vload(from + k * from_stride);
        vfloat even_a = SCALED_SUM(A * A, y[2], y[0]), odd_a = SCALED_SUM(A * A, y[3], y[1]) * VCONSTANT(A);
        vfloat even_b = SCALED_SUM(B * B, y[2], y[0]), odd_b = SCALED_SUM(B * B, y[3], y[1]) * VCONSTANT(B);
        const vfloat m[] = {y[0], even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, y[3]};
        for (size_t k = 0; k < DN_PATCH; k++) vstore(to + k * stride, m[k]);
    }
}

void dn_transform_gradients(const float *pixels, size_t count, float *points, size_t stride) {
    const size_t span = (size_t)4 * CHUNK;
    _Alignas(vfloat) float half[DN_CELL * DN_PATCH * 4 * CHUNK];
    for (size_t first = 0; first < count; first += span) {
        size_t length = count - first < span ? count - first : span;
        for (size_t y = 0; y < DN_CELL; y++)
            gradient_pass(pixels + y * DN_CELL * stride + first, stride, length, half + y * DN_PATCH * span,
                          span);
        for (size_t x = 0; x < DN_PATCH; x++)
            gradient_pass(half + x * span, DN_PATCH * span, length, points + x * stride + first,
                          DN_PATCH * stride);
    }
}

// The transpose of transform_weights.
static __attribute__((noinline)) void sum_pass(const float *from, size_t from_stride, float *to,
                                               size_t stride) {
    vfloat u[DN_PATCH];
    for (size_t k = 0; k < DN_PATCH; k++) u[k] = vload(from + k * from_stride);
    vfloat even_a = (u[1] + u[2]) * VCONSTANT(AT_A), even_b = (u[3] + u[4]) * VCONSTANT(AT_B);
    vstore(to, SCALED_SUM(1 / (A * A * B * B), u[0], even_a + even_b));
    vstore(to + stride, SCALED_SUM(A * AT_A, u[1] - u[2], (u[3] - u[4]) * VCONSTANT(B * AT_B)));
    vstore(to + 2 * stride, SCALED_SUM(A * A, even_a, SCALED_SUM(B * B, even_b, u[5])));
}

// The size of what sum_pass adds up. The points at ±B are large, and it scales them down.
DN_INLINE vfloat magnitude_of(const vfloat *u) {
    return SCALED_SUM(AT_B * B, u[3] + u[4], u[0] + u[1] + u[2] + u[5]);
}

bool dn_transform_sums(const float *points, size_t point_stride, float *taps, size_t tap_stride) {
    _Alignas(vfloat) float half[3 * DN_PATCH * DN_LANES];
    vfloat columns[DN_PATCH], column[DN_PATCH];
#pragma GCC unroll 1
    for (size_t x = 0; x < DN_PATCH; x++) {
        sum_pass(points + x * point_stride, DN_PATCH * point_stride, half + x * DN_LANES,
                 DN_PATCH * DN_LANES);
        for (size_t y = 0; y < DN_PATCH; y++)
            column[y] = vabs(vload(points + (y * DN_PATCH + x) * point_stride));
        columns[x] = magnitude_of(column);
    }
    for (size_t y = 0; y < 3; y++)
        sum_pass(half + y * DN_PATCH * DN_LANES, DN_LANES, taps + 3 * y * tap_stride, tap_stride);

    // A tap's error is about 2^-24 of the points' magnitude, and an ordinary tap is 2^-5 of it. One tap near
    // the error may be a true zero. If all nine are small, an outlier has cancelled.
    vfloat magnitude = magnitude_of(columns), largest = vsplat(0);
    vint is_sound = magnitude < INFINITY;
    for (size_t tap = 0; tap < 9; tap++) {
        vfloat size = vabs(vload(taps + tap * tap_stride));
        is_sound &= size >= magnitude * VCONSTANT(0x1p-20F);
        largest = vclamp_below(largest, size);
    }
    is_sound &= largest >= magnitude * VCONSTANT(0x1p-11F);
    int all = is_sound[0];
    for (size_t i = 1; i < DN_LANES; i++) all &= is_sound[i];
    return all;
}
