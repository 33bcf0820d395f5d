#include "cpu/microkernels/nibbles.h"

#include <string.h>

#include "cpu/microkernels/byte_dots.h"
#include "cpu/microkernels/bytes.h"
#include "cpu/microkernels/finish.h"

enum { WORDS = DN_UNIT_DEPTH / 4, VECTORS = DN_UNIT_DEPTH / DN_LANES, ROWS = DN_NIBBLE_ROWS };

static float largest_lane(vfloat x) {
    vfloat all = x;
    for (int lane = 1; lane < DN_LANES; lane++) all = vmax(all, vsplat(x[lane]));
    return all[0];
}

// A unit that is not finite gets a scale that is not, and so spoils its row as it would in floats.
static void round_unit(const float *from, dn_rounded_unit *unit) {
    vfloat largest = vsplat(0), sum = vsplat(0);
    EACH_ROW (i, VECTORS) largest = vmax(largest, vabs(vload(from + i * DN_LANES)));
    unit->scale = largest_lane(largest) / 127;
    vfloat inverse = vsplat(unit->scale > 0x1p-126F ? 1 / unit->scale : 0);
    uint32_t words[DN_UNIT_DEPTH];
    EACH_ROW (i, VECTORS) {
        vfloat shifted = vload(from + i * DN_LANES) * inverse + DN_TO_WHOLE;
        vstore(words + i * DN_LANES, shifted);
        sum += shifted - DN_TO_WHOLE;
    }
    uint8_t bytes[DN_UNIT_DEPTH], *parted = (uint8_t *)unit->words;
    for (size_t i = 0; i < DN_UNIT_DEPTH; i += DN_BYTE_RUN) dn_narrow_words(bytes + i, words + i);
    for (size_t i = 0; i < DN_UNIT_DEPTH / 2; i++)
        parted[i] = bytes[2 * i], parted[DN_UNIT_DEPTH / 2 + i] = bytes[2 * i + 1];
    unit->negated_sum = -vadd_lanes(sum) * unit->scale;
}

void dn_round_row(const float *row, size_t depth, dn_rounded_unit *units, size_t count, size_t stride) {
    for (size_t k = 0; k < count * DN_UNIT_DEPTH; k += DN_UNIT_DEPTH, units += stride) {
        float padded[DN_UNIT_DEPTH];
        bool is_whole = k + DN_UNIT_DEPTH <= depth;
        for (size_t i = 0; !is_whole && i < DN_UNIT_DEPTH; i++) padded[i] = k + i < depth ? row[k + i] : 0;
        round_unit(is_whole ? row + k : padded, units);
    }
}

// From memory, since V8 would build a constant afresh at each use.
DN_INLINE vbits low_nibbles(void) {
    static const volatile uint32_t MASK = 0x0f0f0f0f;
    return (vbits){0} + MASK;
}

static int units_a_block_log2(const dn_quant_columns *w) {
    return __builtin_ctz((unsigned)(w->size / DN_UNIT_DEPTH));
}

void dn_widen_nibbles(const dn_quant_columns *w, dn_nibble_unit *panels) {
    size_t units = dn_unit_count(w);
    int shift = units_a_block_log2(w);
    vbits mask = low_nibbles();
    for (size_t column = 0; column < dn_round_up(w->count, DN_PANEL); column += DN_LANES) {
        dn_nibble_unit *to = panels + column / DN_PANEL * units;
        size_t of[DN_LANES], at = column % DN_PANEL;
        EACH_ROW (lane, DN_LANES) of[lane] = DN_MIN(column + lane, w->count - 1);
        for (size_t unit = 0; unit < units; unit++, to++) {
            EACH_ROW (lane, DN_LANES) {
                to->scales[at + lane] = w->scales[of[lane] * w->blocks + (unit >> shift)];
                to->zero_points[at + lane] = w->zero_points[of[lane] * w->zero_stride + (unit >> shift)];
            }
            for (size_t word = 0; word < WORDS / 2; word++) {
                vbits both = {0};
                EACH_ROW (lane, DN_LANES)
                    both[lane] =
                        ((const uint32_t *)w->quants)[(of[lane] * units + unit) * (WORDS / 2) + word];
                vstore(to->words[word] + at, (vfloat)(both & mask));
                vstore(to->words[WORDS / 2 + word] + at, (vfloat)(both >> 4 & mask));
            }
        }
    }
}

// In pairs, a unit's sums are kept in 16 bits, which hold 8 times 2 times 127 times 15.
DN_INLINE vbits add_products(bool in_pairs, vbits sum, vbits x, vbits weights) {
    return in_pairs ? (vbits)((vshorts)sum + vdot_pairs(x, weights)) : vdot_bytes(x, weights, sum);
}

DN_INLINE vfloat as_reals(bool in_pairs, vbits sum) {
    static const volatile uint32_t ONES = 0x00010001;
    return __builtin_convertvector((vint)(in_pairs ? vdot_halves(sum, (vbits){0} + ONES) : sum), vfloat);
}

static bool goes_in_pairs(dn_dot dot) {
    return DN_HAS_PAIR_DOT && (!DN_HAS_BYTE_DOT || dot == DN_DOT_WIDENED);
}

// ---- Tiles

// The totals are in memory, which leaves the registers to the unit's sums.
DN_INLINE void add_unit(bool in_pairs, const dn_rounded_unit *x, const dn_nibble_unit *w,
                        volatile vfloat (*totals)[2]) {
    vbits sums[ROWS][2] = {0};
#pragma GCC unroll 1
    for (const uint32_t *from = x->words, *words = w->words[0]; from != x->words + WORDS;
         from += 4, words += 4 * DN_PANEL) {
        EACH_ROW (k, 4) {
            vbits low = (vbits)vload(words + k * DN_PANEL),
                  high = (vbits)vload(words + k * DN_PANEL + DN_LANES);
            EACH_ROW (r, ROWS) {
                vbits same =
                    (vbits){0} + ((const volatile uint32_t *)from)[r * (sizeof *x / sizeof *from) + k];
                sums[r][0] = add_products(in_pairs, sums[r][0], same, low);
                sums[r][1] = add_products(in_pairs, sums[r][1], same, high);
            }
        }
    }
    EACH_ROW (half, 2) {
        vfloat scales = vload(w->scales + half * DN_LANES), zeros = vload(w->zero_points + half * DN_LANES);
        EACH_ROW (r, ROWS) {
            vfloat centred = vmadd(as_reals(in_pairs, sums[r][half]), vsplat_stored(&x[r].scale),
                                   zeros * vsplat_stored(&x[r].negated_sum));
            totals[r][half] = vmadd(centred, scales, totals[r][half]);
        }
    }
}

DN_INLINE void multiply_tile(bool in_pairs, const dn_rounded_unit *rows, const dn_nibble_unit *w,
                             size_t units, const dn_tile *tile) {
    for (size_t column = 0; column < tile->columns; column += DN_PANEL) {
        volatile vfloat totals[ROWS][2];
        EACH_ROW (r, ROWS) totals[r][0] = totals[r][1] = vsplat(0);
        for (const dn_rounded_unit *x = rows; x != rows + units * ROWS; x += ROWS)
            add_unit(in_pairs, x, w++, totals);
        pair sums[ROWS];
        EACH_ROW (r, ROWS) sums[r] = (pair){totals[r][0], totals[r][1]};
        finish(tile, ROWS, column, sums, tile->rows == ROWS);
    }
}

void dn_multiply_nibble_tile(dn_dot dot, const dn_rounded_unit *rows, const dn_nibble_unit *panels,
                             size_t units, const dn_tile *tile) {
    if (goes_in_pairs(dot))
        multiply_tile(true, rows, panels, units, tile);
    else
        multiply_tile(false, rows, panels, units, tile);
}

// ---- One row. Four words of a vector hold a unit of one column, so a wider vector has several columns.

enum { COLUMNS_A_VECTOR = DN_LANES / 4, TOGETHER = 2, COLUMNS = COLUMNS_A_VECTOR * TOGETHER };

// Lane i is word at + i % 4 of the column i / 4 of those that `starts` has.
DN_INLINE vbits by_column(const uint32_t *const *starts, size_t at) {
    return vjoin_fours(starts[0] + at, starts[1 % COLUMNS_A_VECTOR] + at, starts[2 % COLUMNS_A_VECTOR] + at,
                       starts[3 % COLUMNS_A_VECTOR] + at);
}

DN_INLINE vfloat real_by_column(const float *const *starts, size_t at) {
    vfloat v = vsplat(starts[0][at]);
    for (int c = 1; c < COLUMNS_A_VECTOR; c++) v = vselect(vlane_numbers() < 4 * c, v, vsplat(starts[c][at]));
    return v;
}

DN_INLINE void multiply_columns(bool in_pairs, const dn_rounded_unit *x, const dn_quant_columns *w,
                                size_t first, float *sums) {
    size_t units = dn_unit_count(w);
    int shift = units_a_block_log2(w);
    const uint32_t *quants[COLUMNS];
    const float *scales[COLUMNS], *zeros[COLUMNS];
    EACH_ROW (c, COLUMNS) {
        size_t column = DN_MIN(first + c, w->count - 1);
        quants[c] = (const uint32_t *)w->quants + column * units * 4;
        scales[c] = w->scales + column * w->blocks;
        zeros[c] = w->zero_points + column * w->zero_stride;
    }
    vbits mask = low_nibbles();
    vfloat totals[TOGETHER] = {0}, quarter = VCONSTANT(0.25F);
#pragma GCC unroll 1
    for (size_t unit = 0; unit < units; unit++, x += ROWS) {
        vbits even = vjoin_fours(x->words, x->words, x->words, x->words);
        vbits odd = vjoin_fours(x->words + 4, x->words + 4, x->words + 4, x->words + 4);
        vfloat scale = vsplat(x->scale), share = vsplat(x->negated_sum) * quarter;
        EACH_ROW (v, TOGETHER) {
            size_t c = v * COLUMNS_A_VECTOR;
            vbits both = by_column(quants + c, 4 * unit);
            vbits sum = add_products(in_pairs, add_products(in_pairs, (vbits){0}, even, both & mask), odd,
                                     both >> 4 & mask);
            vfloat centred =
                vmadd(as_reals(in_pairs, sum), scale, real_by_column(zeros + c, unit >> shift) * share);
            totals[v] = vmadd(centred, real_by_column(scales + c, unit >> shift), totals[v]);
        }
    }
    EACH_ROW (c, COLUMNS) {
        vfloat total = totals[c / COLUMNS_A_VECTOR];
        size_t lane = c % COLUMNS_A_VECTOR * 4;
        sums[c] = total[lane] + total[lane + 1] + total[lane + 2] + total[lane + 3];
    }
}

void dn_multiply_nibbles(dn_dot dot, const dn_rounded_unit *row, const dn_quant_columns *w,
                         const dn_tile *tile) {
    for (size_t column = 0; column < w->count; column += DN_PANEL) {
        float sums[DN_PANEL];
        for (size_t c = 0; c < DN_PANEL; c += COLUMNS) {
            if (goes_in_pairs(dot))
                multiply_columns(true, row, w, column + c, sums + c);
            else
                multiply_columns(false, row, w, column + c, sums + c);
        }
        pair sum = load_pair(sums);
        finish(tile, 1, column, &sum, true);
    }
}
