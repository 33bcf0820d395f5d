// Single values and the operations on them, in terms of the library in wgsl/.
#include <math.h>
#include <string.h>

#include "base/minifloat.h"
#include "gpu/codegen/shader.h"

static const char *const OPERATION_NAMES[] = {
#define X(name, ...) #name,
    DN_SCALAR_OPS(X)
#undef X
};

static const char *const LIBRARY[] = {dn_wgsl_integers, dn_wgsl_reals, dn_wgsl_conversions};

const char *dn_wgsl_type(dn_type type) {
    type = dn_compute_type(type);
    return type == DN_FLOAT32 ? "f32" : type == DN_INT32 ? "i32" : "vec2u";
}

// How the library's names start.
static const char *family_of(dn_type type) {
    type = dn_compute_type(type);
    return type == DN_FLOAT32 ? "real" : type == DN_INT32 ? "int" : type == DN_INT64 ? "long" : "ulong";
}

static bool is_long(dn_type type) {
    return dn_type_size(dn_compute_type(type)) == 8;
}

static bool is_minifloat(dn_type type) {
    return dn_is_float(type) && type != DN_FLOAT32;
}

uint32_t dn_real_bits(dn_number number) {
    float real = (float)number.real;
    uint32_t word;
    memcpy(&word, &real, sizeof word);
    return word;
}

const char *dn_emit_number(dn_shader *s, dn_type type, dn_number number) {
    uint64_t bits = (uint64_t)number.integer;
    if (is_long(type)) return dn_emit(s, "vec2u(%uu, %uu)", (unsigned)bits, (unsigned)(bits >> 32));
    if (!dn_is_float(type)) return dn_emit(s, "i32(%d)", (int)number.integer);
    // Under fast math, as on Metal, a compiler that sees an infinity or a NaN may put anything in its place.
    dn_parameter hidden = {dn_fixed(dn_real_bits(number))};
    return dn_emit(s, "from_bits(%s)",
                   isfinite((float)number.real) ? dn_emit(s, "%uu", dn_real_bits(number))
                                                : dn_emit_parameter(s, hidden));
}

// What is left of a value in an integer type, as dn_wrap_integer.
static const char *wrapped(dn_shader *s, dn_type type, const char *value) {
    int bits = dn_type_bits(type);
    if (type == DN_BOOL) return dn_emit(s, "i32(%s != 0)", value);
    if (type == DN_UINT32) return dn_emit(s, "vec2u(%s.x, 0u)", value);
    if (dn_is_float(type) || bits >= 32) return value;
    return dn_is_signed(type) ? dn_emit(s, "extractBits(%s, 0u, %du)", value, bits)
                              : dn_emit(s, "(%s & %d)", value, (1 << bits) - 1);
}

static const char *transcoded(dn_shader *s, const char *function, dn_type type, const char *value) {
    dn_minifloat_format f = dn_minifloat_format_of(type);
    return dn_emit(s, "%s(%s, %du, %du, %du, %du, %du, %du)", function, value, f.mantissa_bits, f.bias,
                   f.sign, f.highest, f.infinity, f.nan);
}

// The bits are a u32, or a vec2u for a 64-bit type.
const char *dn_emit_from_bits(dn_shader *s, dn_type type, const char *bits) {
    if (is_minifloat(type)) return transcoded(s, "decoded", type, bits);
    if (is_long(type)) return type == DN_UINT32 ? dn_emit(s, "vec2u(%s, 0u)", bits) : bits;
    return wrapped(s, type, dn_emit(s, "bitcast<%s>(%s)", dn_wgsl_type(type), bits));
}

const char *dn_emit_bits(dn_shader *s, dn_type type, const char *value) {
    if (is_minifloat(type)) return transcoded(s, "encoded", type, value);
    if (is_long(type)) return type == DN_UINT32 ? dn_emit(s, "%s.x", value) : value;
    return dn_emit(s, "extractBits(bitcast<u32>(%s), 0u, %zuu)", value, 8 * dn_type_size(type));
}

const char *dn_emit_cast(dn_shader *s, dn_type from, dn_type to, const char *value) {
    if (to == DN_BOOL && dn_is_float(from)) return dn_emit(s, "i32(magnitude_bits(%s) != 0u)", value);
    if (to == DN_BOOL)
        return dn_emit(s, "(1 - %s)",
                       dn_emit_operation(s, DN_EQUAL, from, value, dn_emit_number(s, from, (dn_number){0})));
    // Only to or from a real does it matter whether a long has a sign.
    bool real = dn_is_float(from) || dn_is_float(to);
    const char *source = family_of(is_long(from) && !real ? DN_INT64 : from);
    const char *target = family_of(is_long(to) && !real ? DN_INT64 : to);
    if (strcmp(source, target) != 0) value = dn_emit(s, "%s_to_%s(%s)", source, target, value);
    bool rounds = is_minifloat(to) && (dn_is_float(from) || !dn_is_half(to));
    return rounds ? dn_emit_from_bits(s, to, dn_emit_bits(s, to, value)) : wrapped(s, to, value);
}

const char *dn_emit_operation(dn_shader *s, dn_scalar_op op, dn_type type, const char *a, const char *b) {
    if (op == DN_REPLACE) return b;
    char name[16] = {0};
    for (size_t i = 0; OPERATION_NAMES[op][i]; i++) {
        char c = OPERATION_NAMES[op][i];
        name[i] = c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
    }
    const char *family = family_of(type);
    if (type == DN_UINT64 && !strstr(dn_wgsl_integers, dn_emit(s, "fn ulong_%s(", name)))
        family = family_of(DN_INT64);
    const char *call =
        b ? dn_emit(s, "%s_%s(%s, %s)", family, name, a, b) : dn_emit(s, "%s_%s(%s)", family, name, a);
    switch (op) {
#define X(name, ...) case DN_##name:
        DN_TEST_OPS(X) return dn_emit(s, "i32(%s)", call);
#undef X
    default: break;
    }
    return wrapped(s, type, call);
}

const char *dn_emit_blame(dn_shader *s, const dn_source *source) {
    static const dn_source UNKNOWN = {"", ""};
    return dn_emit_parameter(s, (dn_parameter){.blame = source ? source : &UNKNOWN});
}

const char *dn_emit_index(dn_shader *s, dn_type type, const char *index, dn_dim extent, bool checked,
                          const dn_source *source) {
    const char *size = dn_emit_dim(s, extent);
    index = dn_emit_cast(s, type, DN_INT64, index);
    if (!checked) return dn_emit(s, "clamped_index(%s, %s)", index, size);
    if (s->codegen->limits->webgl)
        return dn_emit(s, "clamped_index(from_either_end(%s, %s), %s)", index, size, size);
    dn_declare(s, (dn_binding){DN_FAULT_BUFFER}, "atomic<u32>", true);
    return dn_emit(s, "checked_index(%s, %s, %s)", index, size, dn_emit_blame(s, source));
}

// ---- The library

static bool is_in_name(char c) {
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
}

// `call` is a name and its opening bracket.
static bool calls(const char *text, const char *call, size_t length) {
    for (const char *at = text; (at = strchr(at, *call)); at++)
        if (!strncmp(at, call, length) && (at == text || !is_in_name(at[-1]))) return true;
    return false;
}

// It goes backward, since each function comes after those that it calls.
void dn_print_library(dn_text *text) {
    for (int file = DN_COUNT(LIBRARY) - 1; file >= 0; file--) {
        const char *first = LIBRARY[file], *end = first + strlen(first);
        for (const char *start = end - 1; start > first; start--) {
            if (start[-1] != '\n' || strncmp(start, "fn ", 3) != 0) continue;
            const char *name = start + 3;
            if (calls(dn_string(text), name, strcspn(name, "(") + 1))
                dn_print_characters(text, start, (size_t)(end - start));
            end = start;
        }
    }
}
