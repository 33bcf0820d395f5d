#include "cpu/microkernels/dots.h"

#include <string.h>

#include "cpu/microkernels/byte_dots.h"
#include "cpu/microkernels/finish.h"

// Rows are staged as [vectors of words][DN_TILE_ROWS][vector], so that one pointer serves them all. Widened,
// each vector is two: the even bytes as 16 bits, then the odd ones.
enum { STAGE = 2 * DN_LANES };

dn_dot dn_best_dot(void) {
    // -128 by 255 or -1, and by 128 or -128. Each kind of saturation spoils one.
    static const volatile uint32_t lowest = 0x80808080, full = 0xffffffff;
    vint sums = (vint)vdot_bytes((vbits){lowest, lowest}, (vbits){full, lowest}, (vbits){0});
    if (sums[0] == 4 * -128 * 255 && sums[1] == 4 * -128 * 128) return DN_DOT_UNSIGNED;
    return sums[0] == 4 * 128 && sums[1] == 4 * 128 * 128 ? DN_DOT_SIGNED : DN_DOT_WIDENED;
}

uint32_t dn_stage_row(const dn_dot_tile *t, size_t r, const uint8_t *bytes, size_t count, uint8_t flip,
                      uint32_t zero_point) {
    vbits none = {0}, flips = none + flip * 0x01010101U, totals = none;
    vbits signs = none + (t->dot == DN_DOT_SIGNED ? 0x80808080 : 0), ones = none + 0x00010001;
    bool widens = t->dot == DN_DOT_WIDENED;
    vushorts offsets = (vushorts)(ones * zero_point);
    uint32_t *to = t->rows + r * STAGE;
    for (size_t done = 0; done < count; done += sizeof(vbits), to += DN_TILE_ROWS * STAGE) {
        uint8_t tail[sizeof(vbits)];
        const uint8_t *from = bytes + done;
        if (count - done < sizeof tail) from = memcpy(memset(tail, flip, sizeof tail), from, count - done);
        vbits x = vload_bytes(from) ^ flips, odd = (vbits)((vushorts)x >> 8),
              even = (vbits)((vushorts)x << 8 >> 8);
        totals += vdot_halves(even + odd, ones);
        vstore(to, (vfloat)(widens ? (vbits)((vushorts)even - offsets) : x ^ signs));
        vstore(to + DN_LANES, (vfloat)((vushorts)odd - offsets));
    }
    uint32_t total = 0;
    for (int lane = 0; lane < DN_LANES; lane++) total += totals[lane];
    return total;
}

static bool is_blank(const uint32_t *group, size_t rows) {
    vbits any = {0};
    for (size_t i = 0; i < rows * STAGE; i += DN_LANES) any |= (vbits)vload(group + i);
    for (int lane = 1; lane < DN_LANES; lane++) any[0] |= any[lane];
    return !any[0];
}

void dn_skip_zeros(dn_dot_tile *t) {
    t->span_count = 0;
    for (size_t word = 0, end = SIZE_MAX; word < t->words; word += DN_LANES) {
        if (is_blank(t->rows + word * 2 * DN_TILE_ROWS, t->tile.rows)) continue;
        if (word != end) t->spans[t->span_count++].first = word;
        end = DN_MIN(word + DN_LANES, t->words);
        t->spans[t->span_count - 1].count = end - t->spans[t->span_count - 1].first;
    }
}

DN_INLINE vbits even_bytes(vbits words) {
    return (vbits)((vshorts)((vushorts)words << 8) >> 8);
}

DN_INLINE vbits odd_bytes(vbits words) {
    return (vbits)((vshorts)words >> 8);
}

typedef struct sum_pair {
    vbits low, high;
} sum_pair;

DN_INLINE sum_pair load_words(const uint32_t *from) {
    return (sum_pair){(vbits)vload(from), (vbits)vload(from + DN_LANES)};
}

DN_INLINE void add_halves(size_t rows, const uint32_t *x, sum_pair w, sum_pair *sums) {
    EACH_ROW (r, rows) {
        vbits same = (vbits){0} + x[r * STAGE];
        sums[r].low += vdot_halves(w.low, same);
        sums[r].high += vdot_halves(w.high, same);
    }
}

DN_INLINE void add_word(size_t rows, bool widened, const uint32_t *x, const uint32_t *weights,
                        sum_pair *sums) {
    sum_pair w = load_words(weights);
    if (widened) {
        add_halves(rows, x, (sum_pair){even_bytes(w.low), even_bytes(w.high)}, sums);
        add_halves(rows, x + DN_LANES, (sum_pair){odd_bytes(w.low), odd_bytes(w.high)}, sums);
    } else {
        EACH_ROW (r, rows) {
            vbits same = (vbits){0} + x[r * STAGE];
            sums[r] =
                (sum_pair){vdot_bytes(w.low, same, sums[r].low), vdot_bytes(w.high, same, sums[r].high)};
        }
    }
}

// Leaving after any word stops the compiler from merging the steps, which would spill registers.
DN_INLINE void add_span(const dn_dot_tile *t, size_t rows, bool widened, const uint32_t *panel,
                        dn_word_span span, sum_pair *sums) {
    const uint32_t *x = t->rows + span.first * 2 * DN_TILE_ROWS;
    panel += span.first * DN_PANEL;
    for (size_t left = span.count;; left -= DN_LANES) {
        EACH_ROW (k, DN_LANES) {
            add_word(rows, widened, x + k, panel + k * DN_PANEL, sums);
            if (left == k + 1) return;
        }
        panel = (const uint32_t *)dn_advance((const float *)panel, DN_LANES * DN_PANEL);
        x = (const uint32_t *)dn_advance((const float *)x, DN_TILE_ROWS * STAGE);
    }
}

static __attribute__((noinline)) void store_integers(const dn_tile *tile, size_t column,
                                                     const sum_pair *sums) {
    for (size_t r = 0; r < tile->rows; r++)
        memcpy(tile->out[r] + column, sums + r, DN_MIN(DN_PANEL, tile->columns - column) * sizeof(int32_t));
}

// `rows` is a constant, and no fewer than the tile's.
DN_INLINE void multiply(const dn_dot_tile *t, size_t rows, bool widened) {
    const dn_tile *tile = &t->tile;
    const uint32_t *panel = t->panels;
    for (size_t column = 0; column < tile->columns; column += DN_PANEL, panel += tile->panel_size) {
        sum_pair sums[DN_TILE_ROWS], terms = load_words(t->column_terms + column),
                                     factors = load_words(t->row_factors + column);
        EACH_ROW (r, rows)
            sums[r] = (sum_pair){terms.low + factors.low * t->row_terms[r],
                                 terms.high + factors.high * t->row_terms[r]};
        for (size_t i = 0; i < t->span_count; i++) add_span(t, rows, widened, panel, t->spans[i], sums);
        if (tile->scale) {
            pair reals[DN_TILE_ROWS];
            EACH_ROW (r, rows)
                reals[r] = (pair){__builtin_convertvector((vint)sums[r].low, vfloat),
                                  __builtin_convertvector((vint)sums[r].high, vfloat)};
            finish(tile, rows, column, reals, tile->rows == rows);
        } else {
            sum_pair spilled[DN_TILE_ROWS];
            EACH_ROW (r, rows) spilled[r] = sums[r];
            store_integers(tile, column, spilled);
        }
    }
}

#define MULTIPLY(name, rows, widened)                                                                        \
    static __attribute__((noinline)) void name(const dn_dot_tile *t) {                                       \
        multiply(t, rows, widened);                                                                          \
    }
MULTIPLY(multiply_widened_row, 1, true)
MULTIPLY(multiply_widened, dn_dot_rows(DN_DOT_WIDENED), true)
MULTIPLY(multiply_byte_row, 1, false)
MULTIPLY(multiply_bytes, DN_TILE_ROWS, false)

void dn_multiply_dot_tile(const dn_dot_tile *t) {
    if (DN_HAS_BYTE_DOT && t->dot != DN_DOT_WIDENED)
        (t->tile.rows == 1 ? multiply_byte_row : multiply_bytes)(t);
    else
        (t->tile.rows == 1 ? multiply_widened_row : multiply_widened)(t);
}
