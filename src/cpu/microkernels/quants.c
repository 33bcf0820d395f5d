#include "cpu/microkernels/quants.h"

#include "base/heap.h"
#include "cpu/microkernels/finish.h"

// A word of each column makes a vector of each of its quants.
void dn_decode_panels(const dn_quant_columns *w, float *panels) {
    size_t each = 32 / w->bits, words = w->size / each, depth = w->blocks * w->size;
    vbits mask = (vbits){0} + ((1U << w->bits) - 1);
    for (size_t column = 0; column < dn_round_up(w->count, DN_PANEL); column += DN_LANES) {
        float *to = panels + column / DN_PANEL * depth * DN_PANEL + column % DN_PANEL;
        size_t of[DN_LANES];
        EACH_ROW (lane, DN_LANES) of[lane] = DN_MIN(column + lane, w->count - 1);
        for (size_t block = 0, word = 0; block < w->blocks; block++) {
            vfloat scale = {0}, zero = {0};
            EACH_ROW (lane, DN_LANES) {
                scale[lane] = w->scales[of[lane] * w->blocks + block];
                zero[lane] = w->zero_points[of[lane] * w->zero_stride + block];
            }
            for (size_t end = word + words; word < end; word++) {
                vbits quants = {0};
                EACH_ROW (lane, DN_LANES)
                    quants[lane] = ((const uint32_t *)w->quants)[of[lane] * w->blocks * words + word];
#pragma GCC unroll 4
                for (size_t i = 0; i < each; i++, quants >>= (uint32_t)w->bits, to += DN_PANEL)
                    vstore(to, (__builtin_convertvector((vint)(quants & mask), vfloat) - zero) * scale);
            }
        }
    }
}

// ---- The transpose, and one row. The unit is four words of a column, whatever the width of the processor's
// vectors.

typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t four_words __attribute__((vector_size(16), aligned(4), may_alias));

// WebAssembly cannot shift each lane by a count of its own, so a product lifts each lane's quant to the top.
void dn_decode_transposed_panels(const dn_quant_columns *w, size_t start, size_t width, float *panels) {
    typedef uint32_t four_bits __attribute__((vector_size(16)));
    uint32_t bits = (uint32_t)w->bits, top = 32 - bits;
    four_bits lifts = {1U << top, 1U << (top - bits), 1U << (top - 2 * bits), 1U << (top - 3 * bits)};
    size_t words = w->blocks * w->size * bits / 32;
    int shift = __builtin_ctz((unsigned)w->size);
    for (size_t row = 0; row < w->count; row++) {
        const uint32_t *quants = (const uint32_t *)w->quants + row * words;
        const float *scales = w->scales + row * w->blocks, *zeros = w->zero_points + row * w->zero_stride;
        for (size_t i = 0, k = start; i < width; i += 4, k += 4) {
            four_bits codes = lifts * (quants[k * bits / 32] >> k * bits % 32) >> top;
            *(four *)(panels + (i / DN_PANEL * w->count + row) * DN_PANEL + i % DN_PANEL) =
                (__builtin_convertvector((four_words)codes, four) - zeros[k >> shift]) * scales[k >> shift];
        }
    }
}

void dn_finish_row(const float *sums, const dn_tile *tile) {
    for (size_t column = 0; column < tile->columns; column += DN_PANEL) {
        pair row = load_pair(sums + column);
        finish(tile, 1, column, &row, true);
    }
}

DN_INLINE four madd(four a, four b, four c) {
#if DN_LANES > 4
    return _mm_fmadd_ps(a, b, c);
#else
    return vmadd(a, b, c);
#endif
}

// A code is masked where it lies in its half of the word, so its input is divided by the code's place value.
// Each unit's inputs are followed by their negated sums, for the zero point.
void dn_arrange_row(const dn_quant_columns *w, const float *row, size_t depth, float *arranged) {
    size_t each = 32 / w->bits;
    float places[8];
    for (size_t i = 0; i < each; i++) places[i] = 1 / (float)(1 << (i * w->bits % 16));
    for (size_t k = 0; k < w->blocks * w->size; k += 4 * each, arranged += 4) {
        four sum = {0};
        for (size_t i = 0; i < each; i++, arranged += 4) {
            four x = {0};
            EACH_ROW (lane, 4) x[lane] = k + lane * each + i < depth ? row[k + lane * each + i] : 0;
            *(four *)arranged = x * places[i];
            sum -= x;
        }
        *(four *)arranged = sum;
    }
}

enum { TOGETHER = 2 }; // columns, which share the loads of the row

// `bits` is a constant.
DN_INLINE void multiply_columns(const dn_quant_columns *w, size_t bits, const four *x, size_t first,
                                float *sums) {
    static const volatile int32_t MASKS[] = {0xf, 0xf0, 0xf00, 0xf000, 0xff, 0xff00}; // see vsplat_stored
    const size_t each = 32 / bits, half = each / 2, units = w->size * bits / 128;
    four_words masks[4];
    EACH_ROW (i, half) masks[i] = (four_words){0} + MASKS[i + (bits == 8 ? 4 : 0)];
    const four_words *quants[TOGETHER];
    const float *scales[TOGETHER], *zeros[TOGETHER];
    four totals[TOGETHER] = {{0}};
    EACH_ROW (c, TOGETHER) {
        size_t column = DN_MIN(first + c, w->count - 1);
        quants[c] = (const four_words *)w->quants + column * w->blocks * units;
        scales[c] = w->scales + column * w->blocks;
        zeros[c] = w->zero_points + column * w->zero_stride;
    }
    int shift = w->blocks == 1 ? 31 : __builtin_ctz((unsigned)units); // only a lone block has any size
#pragma GCC unroll 1
    for (size_t unit = 0, end = w->blocks * units; unit < end; unit++) {
        four_words words[TOGETHER];
        four parts[TOGETHER];
        EACH_ROW (c, TOGETHER) {
            words[c] = quants[c][unit];
            parts[c] = x[each] * zeros[c][unit >> shift];
        }
        EACH_ROW (i, each) {
            EACH_ROW (c, TOGETHER) {
                if (i == half) words[c] >>= 16;
                parts[c] = madd(__builtin_convertvector(words[c] & masks[i % half], four), x[i], parts[c]);
            }
        }
        EACH_ROW (c, TOGETHER) {
            float scale = scales[c][unit >> shift];
            totals[c] = madd(parts[c], (four){scale, scale, scale, scale}, totals[c]);
        }
        x = (const four *)dn_advance((const float *)x, 4 * (each + 1));
    }
    EACH_ROW (c, TOGETHER) sums[c] = totals[c][0] + totals[c][1] + totals[c][2] + totals[c][3];
}

void dn_multiply_quants(const dn_quant_columns *w, const float *arranged, const dn_tile *tile) {
    for (size_t column = 0; column < w->count; column += DN_PANEL) {
        float sums[DN_PANEL];
        for (size_t c = 0; c < DN_PANEL; c += TOGETHER) {
            if (w->bits == 4)
                multiply_columns(w, 4, (const four *)arranged, column + c, sums + c);
            else
                multiply_columns(w, 8, (const four *)arranged, column + c, sums + c);
        }
        pair row = load_pair(sums);
        finish(tile, 1, column, &row, true);
    }
}
