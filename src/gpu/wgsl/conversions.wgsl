// Between the compute types, and to and from the bits of the narrow floats.

fn int_to_long(a: i32) -> vec2u { return vec2u(u32(a), u32(a >> 31u)); }

fn long_to_int(a: vec2u) -> i32 { return i32(a.x); }

// WGSL may round either way, so the bits that float32 drops are rounded here.
fn ulong_to_real(a: vec2u) -> f32 {
    if (a.y == 0u && a.x < 0x1000000u) { return f32(a.x); }
    let zeros = select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u);
    let top = raised(a, zeros);
    let dropped = (top.y & 0xffu) | u32(top.x != 0u);
    let kept = top.y >> 8u;
    return from_bits(((189u - zeros) << 23u) + kept + u32(dropped + (kept & 1u) > 0x80u));
}

fn long_to_real(a: vec2u) -> f32 {
    let magnitude = ulong_to_real(long_abs(a));
    return select(magnitude, -magnitude, is_negative(a));
}

fn int_to_real(a: i32) -> f32 { return long_to_real(int_to_long(a)); }

fn real_to_int(a: f32) -> i32 { return select(select(i32(a), 0x7fffffff, a >= 0x1p31f), 0, real_is_nan(a)); }

fn real_to_ulong(a: f32) -> vec2u {
    if (!real_less_equal(1.0, a)) { return vec2u(); }
    if (a >= 0x1p64f) { return vec2u(0xffffffffu); }
    return lowered(vec2u(0u, significand_of(a) << 8u), 190u - exponent_of(a));
}

fn real_to_long(a: f32) -> vec2u {
    let magnitude = real_to_ulong(abs(a));
    let limited = select(magnitude, vec2u(0xffffffffu, 0x7fffffffu), is_negative(magnitude));
    return select(limited, select(long_neg(limited), ~limited, is_negative(magnitude)), a < 0.0);
}

// The arguments after the first are the fields of a dn_minifloat_format, in which 0 means absent.
fn decoded(bits: u32, mantissa_bits: u32, bias: u32, sign: u32, highest: u32, endless: u32, invalid: u32) -> f32 {
    // It has no branch, so that the loads of several values can be under way together.
    let magnitude = bits & (sign - 1u);
    let normal = (magnitude << (23u - mantissa_bits)) + ((127u - bias) << 23u);
    let subnormal = bitcast<u32>(f32(magnitude) * from_bits((128u - bias - mantissa_bits) << 23u));
    var wide = select(normal, 0x400000u, (magnitude | sign) == 0u);
    wide = select(wide, subnormal, select(false, bias != 127u, magnitude >> mantissa_bits == 0u));
    wide = select(wide, select(0x7fc00000u, 0x7f800000u, magnitude == endless), magnitude > highest);
    wide |= select(0u, 0x80000000u, (bits & sign) != 0u);
    return from_bits(select(wide, 0x7fc00000u, select(false, bits == invalid, invalid != 0u)));
}

// As dn_minifloat_encode: it counts units in the last place, and a count that rounds up carries into the exponent.
fn encoded(a: f32, mantissa_bits: u32, bias: u32, sign: u32, highest: u32, endless: u32, invalid: u32) -> u32 {
    if (real_is_nan(a)) { return select(sign, invalid, invalid != 0u); }
    let own_exponent = i32(max(exponent_of(a), 1u)) - 127 + i32(bias);
    let exponent = max(own_exponent - i32(exponent_of(a) == 0u), i32(sign != 0u));
    let dropped = u32(min(23 - i32(mantissa_bits) + exponent - own_exponent, 31));
    let whole = select(significand_of(a), magnitude_bits(a), exponent_of(a) == 0u);
    let units = (whole + (1u << (dropped - 1u)) - 1u + ((whole >> dropped) & 1u)) >> dropped;
    let magnitude = u32(max(i32(units) + ((exponent - 1) << mantissa_bits), 0));
    let sign_bit = select(0u, sign, bitcast<i32>(a) < 0);
    if (magnitude > highest) { return sign_bit | select(select(highest, invalid, invalid != 0u), endless, endless != 0u); }
    return select(sign_bit | magnitude, 0u, magnitude == 0u && invalid == sign);
}

fn four_halves(words: vec2u) -> vec4f { return vec4f(unpack2x16float(words.x), unpack2x16float(words.y)); }

fn four_bytes(word: u32) -> vec4i { return vec4i((vec4u(word) << vec4u(24, 16, 8, 0)) >> vec4u(24)); }

fn four_signed_bytes(word: u32) -> vec4i { return vec4i(vec4u(word) << vec4u(24, 16, 8, 0)) >> vec4u(24); }

// WGSL may round either way, and says nothing of an overflow, so both are settled first. Below 2^-14 it may
// round again.
fn to_half(a: f32) -> f16 {
    let bits = bitcast<u32>(a);
    let rounded = from_bits((bits + 0xfffu + ((bits >> 13u) & 1u)) & 0xffffe000u);
    let beyond = ((bits >> 16u) & 0x8000u) | select(0x7c00u, 0x7e00u, real_is_nan(a));
    return select(bitcast<vec2h>(beyond).x, f16(rounded), magnitude_bits(a) < 0x477ff000u);
}

fn to_halves(a: vec4f) -> vec4h { return vec4h(to_half(a.x), to_half(a.y), to_half(a.z), to_half(a.w)); }
