// Between a run of bytes at any address, and as many words.
#ifndef DN_CPU_MICROKERNELS_BYTES_H
#define DN_CPU_MICROKERNELS_BYTES_H

#include <stdbool.h>

#include "cpu/microkernels/simd.h"

enum { DN_BYTE_RUN = 16 };

// A byte above `ceiling` is first lowered to it, which makes any true bool 1.
DN_INLINE void dn_widen_bytes(uint32_t *words, const uint8_t *bytes, uint8_t ceiling, bool is_signed) {
#ifdef DN_WASM_SIMD
    v128_t all = wasm_u8x16_min(wasm_v128_load(bytes), wasm_u8x16_splat(ceiling));
    v128_t halves[] = {is_signed ? wasm_i16x8_extend_low_i8x16(all) : wasm_u16x8_extend_low_u8x16(all),
                       is_signed ? wasm_i16x8_extend_high_i8x16(all) : wasm_u16x8_extend_high_u8x16(all)};
    EACH_ROW (i, 2) {
        wasm_v128_store(words + 8 * i, wasm_i32x4_extend_low_i16x8(halves[i]));
        wasm_v128_store(words + 8 * i + 4, wasm_i32x4_extend_high_i16x8(halves[i]));
    }
#else
    typedef uint8_t lanes __attribute__((vector_size(DN_LANES), aligned(1), may_alias));
    int32_t sign = is_signed ? 0x80 : 0;
    for (size_t i = 0; i < DN_BYTE_RUN; i += DN_LANES) {
        vint x = __builtin_convertvector(*(const lanes *)(bytes + i), vint), is_over = x > ceiling;
        vstore(words + i, (vfloat)((((is_over & ceiling) | (~is_over & x)) ^ sign) - sign));
    }
#endif
}

// Each byte is the low one of its word.
DN_INLINE void dn_narrow_words(uint8_t *bytes, const uint32_t *words) {
#ifdef DN_WASM_SIMD
    static const volatile uint32_t LOW_BYTE = 0xff;
    v128_t mask = wasm_u32x4_splat(LOW_BYTE), halves[2];
    EACH_ROW (i, 2)
        halves[i] = wasm_u16x8_narrow_i32x4(wasm_v128_load(words + 8 * i) & mask,
                                            wasm_v128_load(words + 8 * i + 4) & mask);
    wasm_v128_store(bytes, wasm_u8x16_narrow_i16x8(halves[0], halves[1]));
#else
    typedef uint8_t lanes __attribute__((vector_size(DN_LANES), aligned(1), may_alias));
    for (size_t i = 0; i < DN_BYTE_RUN; i += DN_LANES)
        *(lanes *)(bytes + i) = __builtin_convertvector((vint)vload(words + i), lanes);
#endif
}

#endif
