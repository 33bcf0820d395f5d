// Moving blocks between memory and strips.
#include "base/error.h"
#include "base/minifloat.h"
#include "cpu/microkernels/bytes.h"
#include "cpu/microkernels/halves.h"
#include "cpu/microkernels/strips.h"

// A float's bits, moved without being looked at.
typedef uint32_t word __attribute__((may_alias));

// One run of `count` words. The usual strides go a vector at a time.
DN_INLINE void copy_words(word *to, ptrdiff_t to_stride, const word *from, ptrdiff_t from_stride,
                          size_t count) {
    size_t i = 0;
    if (to_stride == 1 && from_stride == 1)
        for (; i + DN_LANES <= count; i += DN_LANES) vstore(to + i, vload(from + i));
    if (to_stride == 1 && from_stride == 0)
        for (vfloat same = (vfloat)((vbits){0} + *from); i + DN_LANES <= count; i += DN_LANES)
            vstore(to + i, same);
#ifdef __clang__
#pragma clang loop vectorize(disable)
#endif
    for (ptrdiff_t k = (ptrdiff_t)i; k < (ptrdiff_t)count; k++) to[k * to_stride] = from[k * from_stride];
}

typedef uint32_t four_words __attribute__((vector_size(16), aligned(4), may_alias));

// Four runs of four words become the other four.
DN_INLINE void transpose_square(word *to, ptrdiff_t to_stride, const word *from, ptrdiff_t from_stride) {
    four_words in[4], halves[4];
    EACH_ROW (i, 4) in[i] = *(const four_words *)(from + (ptrdiff_t)i * from_stride);
    EACH_ROW (i, 2) {
        halves[i] = __builtin_shufflevector(in[2 * i], in[2 * i + 1], 0, 4, 1, 5);
        halves[2 + i] = __builtin_shufflevector(in[2 * i], in[2 * i + 1], 2, 6, 3, 7);
    }
    EACH_ROW (i, 2) {
        word *pair = to + 2 * (ptrdiff_t)i * to_stride;
        *(four_words *)pair = __builtin_shufflevector(halves[2 * i], halves[2 * i + 1], 0, 1, 4, 5);
        *(four_words *)(pair + to_stride) =
            __builtin_shufflevector(halves[2 * i], halves[2 * i + 1], 2, 3, 6, 7);
    }
}

// From dense columns to dense rows. The last square of each side overlaps the one before.
static void transpose(word *to, dn_block at, const word *from, ptrdiff_t column_stride) {
    ptrdiff_t rows = (ptrdiff_t)at.rows, columns = (ptrdiff_t)at.columns;
    for (ptrdiff_t down = 0; down < rows; down += 4) {
        for (ptrdiff_t across = 0; across < columns; across += 4) {
            ptrdiff_t row = DN_MIN(down, rows - 4), column = DN_MIN(across, columns - 4);
            transpose_square(to + row * at.row_stride + column, at.row_stride,
                             from + column * column_stride + row, column_stride);
        }
    }
}

static dn_block turned(dn_block block) {
    return (dn_block){block.columns, block.rows, block.column_stride, block.row_stride};
}

// The inner loop goes along the columns, unless they are very few or it is the rows that are written densely.
void dn_copy_block(void *to, dn_block at, const void *from, dn_block source) {
    bool has_squares = at.rows >= 4 && at.columns >= 4;
    if (has_squares ? at.row_stride == 1 : at.columns < 4 && at.rows > at.columns)
        at = turned(at), source = turned(source);
    if (has_squares && at.column_stride == 1 && source.row_stride == 1 && source.column_stride > 1) {
        transpose(to, at, from, source.column_stride);
        return;
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)at.rows; row++)
        copy_words((word *)to + row * at.row_stride, at.column_stride,
                   (const word *)from + row * source.row_stride, source.column_stride, at.columns);
}

static dn_block dense(dn_block block) {
    return (dn_block){block.rows, block.columns, (ptrdiff_t)block.columns, 1};
}

// In the statement, `i` is the place in the strip and `at` the place in memory.
#define EACH(statement)                                                                                      \
    for (ptrdiff_t row = 0, i = 0; row < (ptrdiff_t)block.rows; row++)                                       \
        for (ptrdiff_t at = row * block.row_stride, end = i + (ptrdiff_t)block.columns; i < end;             \
             i++, at += block.column_stride)                                                                 \
            (statement);                                                                                     \
    break

#define IN(T, pointer) ((const T *)(pointer))

typedef uint16_t vnarrow_halves __attribute__((vector_size(2 * DN_LANES), aligned(2), may_alias));

static bool has_narrow_vectors(dn_type type, dn_block block) {
    if (block.column_stride != 1) return false;
    if (type == DN_FLOAT16) return block.columns >= DN_LANES;
    return (type == DN_UINT8 || type == DN_INT8 || type == DN_BOOL) && block.columns >= DN_BYTE_RUN;
}

// The last run of a row overlaps the one before, so that nothing is touched past its end.
#define EACH_RUN(length, statement)                                                                          \
    for (ptrdiff_t row = 0, columns = (ptrdiff_t)block.columns; row < (ptrdiff_t)block.rows; row++)          \
        for (ptrdiff_t next = 0; next < columns; next += (length)) {                                         \
            ptrdiff_t column = DN_MIN(next, columns - (length)), i = row * columns + column,                 \
                      at = row * block.row_stride + column;                                                  \
            statement;                                                                                       \
        }

static void load_narrow(dn_type stored, word *strip, const uint8_t *memory, dn_block block) {
    if (stored == DN_FLOAT16)
        EACH_RUN(DN_LANES,
                 vstore(strip + i,
                        vfrom_half(__builtin_convertvector(*IN(vnarrow_halves, memory + 2 * at), vint))))
    else if (stored == DN_INT8)
        EACH_RUN(DN_BYTE_RUN, dn_widen_bytes(strip + i, memory + at, UINT8_MAX, true))
    else
        EACH_RUN(DN_BYTE_RUN,
                 dn_widen_bytes(strip + i, memory + at, stored == DN_BOOL ? 1 : UINT8_MAX, false))
}

static void store_narrow(dn_type stored, uint8_t *memory, const word *strip, dn_block block) {
    if (stored == DN_FLOAT16)
        EACH_RUN(DN_LANES, *(vnarrow_halves *)(memory + 2 * at) =
                               __builtin_convertvector(vto_half(vload(strip + i)), vnarrow_halves))
    else
        EACH_RUN(DN_BYTE_RUN, dn_narrow_words(memory + at, strip + i))
}

void dn_load_block(dn_type stored, void *strip, const void *memory, dn_block block) {
    if (has_narrow_vectors(stored, block)) {
        load_narrow(stored, strip, memory, block);
        return;
    }
    int32_t *integers = strip;
    float *floats = strip;
    switch (stored) {
    case DN_FLOAT32:
    case DN_STRING:
    case DN_INT32: dn_copy_block(strip, dense(block), memory, block); break;
    case DN_FLOAT64:
    case DN_INT64:
    case DN_UINT64: EACH(memcpy((int64_t *)strip + i, IN(int64_t, memory) + at, 8));
    case DN_UINT32: EACH(((int64_t *)strip)[i] = IN(uint32_t, memory)[at]);
    case DN_BOOL: EACH(integers[i] = IN(uint8_t, memory)[at] != 0);
    case DN_UINT8: EACH(integers[i] = IN(uint8_t, memory)[at]);
    case DN_INT8: EACH(integers[i] = (int32_t)IN(int8_t, memory)[at]);
    case DN_FLOAT16: EACH(floats[i] = dn_half_to_float(IN(uint16_t, memory)[at]));
    default: {
        ptrdiff_t size = (ptrdiff_t)dn_type_size(stored);
        dn_number n;
        EACH((n = dn_read_element(stored, IN(uint8_t, memory) + at * size, 0),
              dn_narrow_strip(stored, integers + i, &n, 1)));
    }
    }
}

void dn_store_block(dn_type stored, void *memory, const void *strip, dn_block block) {
    if (has_narrow_vectors(stored, block)) {
        store_narrow(stored, memory, strip, block);
        return;
    }
    ptrdiff_t size = (ptrdiff_t)dn_type_size(stored);
    switch (stored) {
    case DN_FLOAT32:
    case DN_STRING:
    case DN_INT32: dn_copy_block(memory, block, strip, dense(block)); break;
    case DN_FLOAT64:
    case DN_INT64:
    case DN_UINT64: EACH(memcpy((int64_t *)memory + at, IN(int64_t, strip) + i, 8));
    case DN_UINT32: EACH(((uint32_t *)memory)[at] = (uint32_t)IN(int64_t, strip)[i]);
    case DN_BOOL:
    case DN_UINT8:
    case DN_INT8: EACH(((uint8_t *)memory)[at] = (uint8_t)IN(int32_t, strip)[i]);
    default: {
        dn_number n;
        EACH((dn_widen_strip(stored, &n, IN(int32_t, strip) + i, 1),
              dn_write_element(stored, (uint8_t *)memory + at * size, 0, n)));
    }
    }
}
