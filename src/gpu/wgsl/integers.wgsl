// The scalar operations on integers. An `int` is an i32; a `long` or `ulong` is a vec2u, low word first.
//
// This file, reals.wgsl and conversions.wgsl form one library, in that order. A shader gets only the functions
// that it calls, so each is a paragraph of its own and comes after those that it needs.

fn int_neg(a: i32) -> i32 { return -a; }

fn int_abs(a: i32) -> i32 { return abs(a); }

fn int_add(a: i32, b: i32) -> i32 { return a + b; }

fn int_sub(a: i32, b: i32) -> i32 { return a - b; }

fn int_mul(a: i32, b: i32) -> i32 { return a * b; }

// GLSL ES does not say which way a negative quotient rounds, nor what the least int over -1 is.
fn int_div(a: i32, b: i32) -> i32 {
    if (b == 0) { return 0; }
    let quotient = i32(u32(abs(a)) / u32(abs(b)));
    return select(quotient, -quotient, (a ^ b) < 0);
}

fn int_rem(a: i32, b: i32) -> i32 { return select(a - int_div(a, b) * b, 0, b == 0); }

fn int_pow(a: i32, b: i32) -> i32 {
    if (b < 0 && abs(a) != 1) { return 0; }
    var result = 1;
    var square = a;
    for (var rest = u32(b); rest != 0u; rest >>= 1u) {
        if ((rest & 1u) != 0u) { result *= square; }
        square *= square;
    }
    return result;
}

fn int_min(a: i32, b: i32) -> i32 { return min(a, b); }

fn int_max(a: i32, b: i32) -> i32 { return max(a, b); }

fn int_is_nan(a: i32) -> bool { return false; }

fn int_equal(a: i32, b: i32) -> bool { return a == b; }

fn int_less(a: i32, b: i32) -> bool { return a < b; }

fn int_less_equal(a: i32, b: i32) -> bool { return a <= b; }

fn int_and(a: i32, b: i32) -> i32 { return a & b; }

fn int_or(a: i32, b: i32) -> i32 { return a | b; }

fn int_xor(a: i32, b: i32) -> i32 { return a ^ b; }

fn int_shift_up(a: i32, b: i32) -> i32 { return select(0, a << u32(b), u32(b) < 32u); }

fn int_shift_down(a: i32, b: i32) -> i32 { return select(0, a >> u32(b), u32(b) < 32u); }

fn is_negative(a: vec2u) -> bool { return a.y >= 0x80000000u; }

fn long_add(a: vec2u, b: vec2u) -> vec2u {
    let sum = a + b;
    return vec2u(sum.x, sum.y + u32(sum.x < a.x));
}

fn long_sub(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn long_neg(a: vec2u) -> vec2u { return long_sub(vec2u(), a); }

fn long_abs(a: vec2u) -> vec2u { return select(a, long_neg(a), is_negative(a)); }

fn ulong_abs(a: vec2u) -> vec2u { return a; }

fn long_mul(a: vec2u, b: vec2u) -> vec2u {
    let p = vec2u(a.x & 0xffffu, a.x >> 16u);
    let q = vec2u(b.x & 0xffffu, b.x >> 16u);
    let first = p.y * q.x + ((p.x * q.x) >> 16u);
    let second = p.x * q.y + (first & 0xffffu);
    return vec2u(a.x * b.x, p.y * q.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
}

fn long_is_nan(a: vec2u) -> bool { return false; }

fn long_equal(a: vec2u, b: vec2u) -> bool { return all(a == b); }

fn ulong_less(a: vec2u, b: vec2u) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

fn long_less(a: vec2u, b: vec2u) -> bool { return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y); }

fn ulong_less_equal(a: vec2u, b: vec2u) -> bool { return !ulong_less(b, a); }

fn long_less_equal(a: vec2u, b: vec2u) -> bool { return !long_less(b, a); }

fn ulong_min(a: vec2u, b: vec2u) -> vec2u { return select(b, a, ulong_less(a, b)); }

fn long_min(a: vec2u, b: vec2u) -> vec2u { return select(b, a, long_less(a, b)); }

fn ulong_max(a: vec2u, b: vec2u) -> vec2u { return select(a, b, ulong_less(a, b)); }

fn long_max(a: vec2u, b: vec2u) -> vec2u { return select(a, b, long_less(a, b)); }

fn long_and(a: vec2u, b: vec2u) -> vec2u { return a & b; }

fn long_or(a: vec2u, b: vec2u) -> vec2u { return a | b; }

fn long_xor(a: vec2u, b: vec2u) -> vec2u { return a ^ b; }

// WGSL takes the count of a shift modulo 32.
fn raised(a: vec2u, count: u32) -> vec2u {
    let low = a.x << count;
    return select(vec2u(low, (a.y << count) | ((a.x >> 1u) >> ~count)), vec2u(0u, low), count >= 32u);
}

fn lowered(a: vec2u, count: u32) -> vec2u {
    let high = a.y >> count;
    return select(vec2u((a.x >> count) | ((a.y << 1u) << ~count), high), vec2u(high, 0u), count >= 32u);
}

fn long_shift_up(a: vec2u, b: vec2u) -> vec2u { return select(vec2u(), raised(a, b.x), b.y == 0u && b.x < 64u); }

fn long_shift_down(a: vec2u, b: vec2u) -> vec2u { return select(vec2u(), lowered(a, b.x), b.y == 0u && b.x < 64u); }

fn ulong_div(a: vec2u, b: vec2u) -> vec2u {
    if (all(b == vec2u())) { return vec2u(); }
    if ((a.y | b.y) == 0u) { return vec2u(a.x / b.x, 0u); }
    var quotient = vec2u();
    var rest = a;
    for (var i = 0u; i < 64u; i++) {
        if (ulong_less(lowered(rest, 63u - i), b)) { continue; }
        rest = long_sub(rest, raised(b, 63u - i));
        quotient |= raised(vec2u(1u, 0u), 63u - i);
    }
    return quotient;
}

fn long_div(a: vec2u, b: vec2u) -> vec2u {
    let quotient = ulong_div(long_abs(a), long_abs(b));
    return select(quotient, long_neg(quotient), is_negative(a ^ b));
}

fn ulong_rem(a: vec2u, b: vec2u) -> vec2u {
    return select(long_sub(a, long_mul(ulong_div(a, b), b)), b, all(b == vec2u()));
}

fn long_rem(a: vec2u, b: vec2u) -> vec2u {
    let rest = ulong_rem(long_abs(a), long_abs(b));
    return select(rest, long_neg(rest), is_negative(a));
}

fn ulong_pow(a: vec2u, b: vec2u) -> vec2u {
    var result = vec2u(1u, 0u);
    var square = a;
    for (var rest = b; any(rest != vec2u()); rest = lowered(rest, 1u)) {
        if ((rest.x & 1u) != 0u) { result = long_mul(result, square); }
        square = long_mul(square, square);
    }
    return result;
}

fn long_pow(a: vec2u, b: vec2u) -> vec2u {
    if (is_negative(b) && any(long_abs(a) != vec2u(1u, 0u))) { return vec2u(); }
    return ulong_pow(a, b);
}

fn clamped_index(index: vec2u, extent: u32) -> u32 {
    return select(select(extent - 1u, min(index.x, extent - 1u), index.y == 0u), 0u, is_negative(index));
}

fn from_either_end(index: vec2u, extent: u32) -> vec2u {
    return select(index, long_add(index, vec2u(extent, 0u)), is_negative(index));
}

// The first bad index of a run is left in `fault`, as struct dn_gpu_fault.
fn checked_index(index: vec2u, extent: u32, blame: u32) -> u32 {
    let position = from_either_end(index, extent);
    if (position.y == 0u && position.x < extent) { return position.x; }
    if (atomicExchange(&fault[0], 1u) == 0u) {
        atomicStore(&fault[1], blame);
        atomicStore(&fault[2], index.x);
        atomicStore(&fault[3], index.y);
        atomicStore(&fault[4], extent);
    }
    return 0u;
}

fn group_number(id: vec3u) -> u32 { return first_group() + id.y * GRID_WIDTH + id.x; }

fn dot_bytes(a: vec4u, b: vec4u) -> i32 {
    return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}
