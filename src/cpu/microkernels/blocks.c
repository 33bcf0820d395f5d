// Moving blocks between memory and strips.
#include "base/error.h"
#include "base/minifloat.h"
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

// The inner loop goes along the columns unless they are very few.
static void copy_block(word *to, dn_block at, const word *from, dn_block source) {
    if (at.columns < DN_LANES && at.rows > at.columns) {
        at = (dn_block){at.columns, at.rows, at.column_stride, at.row_stride};
        source = (dn_block){at.rows, at.columns, source.column_stride, source.row_stride};
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)at.rows; row++)
        copy_words(to + row * at.row_stride, at.column_stride, from + row * source.row_stride,
                   source.column_stride, at.columns);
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

typedef uint8_t vnarrow_bytes __attribute__((vector_size(DN_LANES), aligned(1), may_alias));
typedef uint16_t vnarrow_halves __attribute__((vector_size(2 * DN_LANES), aligned(2), may_alias));

static bool has_narrow_vectors(dn_type type, dn_block block) {
    return (type == DN_UINT8 || type == DN_INT8 || type == DN_FLOAT16) && block.column_stride == 1 &&
           block.columns >= DN_LANES;
}

// The last vector of a row overlaps the one before, so that nothing is touched past its end.
#define EACH_VECTOR(statement)                                                                               \
    for (ptrdiff_t row = 0, columns = (ptrdiff_t)block.columns; row < (ptrdiff_t)block.rows; row++)          \
        for (ptrdiff_t next = 0; next < columns; next += DN_LANES) {                                         \
            ptrdiff_t column = DN_MIN(next, columns - DN_LANES), i = row * columns + column,                 \
                      at = row * block.row_stride + column;                                                  \
            statement;                                                                                       \
        }

static void load_narrow(dn_type stored, word *strip, const uint8_t *memory, dn_block block) {
    vint sign = (vint){0} + (stored == DN_INT8 ? 0x80 : 0);
    if (stored == DN_FLOAT16)
        EACH_VECTOR(vstore(strip + i,
                           vfrom_half(__builtin_convertvector(*IN(vnarrow_halves, memory + 2 * at), vint))))
    else
        EACH_VECTOR(
            vstore(strip + i,
                   (vfloat)((__builtin_convertvector(*IN(vnarrow_bytes, memory + at), vint) ^ sign) - sign)))
}

static void store_narrow(dn_type stored, uint8_t *memory, const word *strip, dn_block block) {
    if (stored == DN_FLOAT16)
        EACH_VECTOR(*(vnarrow_halves *)(memory + 2 * at) =
                        __builtin_convertvector(vto_half(vload(strip + i)), vnarrow_halves))
    else
        EACH_VECTOR(*(vnarrow_bytes *)(memory + at) =
                        __builtin_convertvector((vint)vload(strip + i), vnarrow_bytes))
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
    case DN_INT32: copy_block(strip, dense(block), memory, block); break;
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
    case DN_INT32: copy_block(memory, block, strip, dense(block)); break;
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
