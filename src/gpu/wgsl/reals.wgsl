// The scalar operations on float32. WGSL may assume that nothing is NaN or infinite, so those are told by their
// bits. It promises few digits of its logarithm and trigonometry, so those are written out.

// A call is no constant expression, which could not be NaN or infinite.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn nan() -> f32 { return from_bits(0x7fc00000u); }

fn infinity() -> f32 { return from_bits(0x7f800000u); }

fn magnitude_bits(a: f32) -> u32 { return bitcast<u32>(a) & 0x7fffffffu; }

fn with_sign_of(magnitude: f32, a: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(magnitude) ^ (bitcast<u32>(a) & 0x80000000u));
}

fn is_finite(a: f32) -> bool { return magnitude_bits(a) < 0x7f800000u; }

// A normal number is its significand times 2 ^ (its exponent - 150).
fn exponent_of(a: f32) -> u32 { return magnitude_bits(a) >> 23u; }

fn significand_of(a: f32) -> u32 { return (bitcast<u32>(a) & 0x7fffffu) | 0x800000u; }

fn real_is_nan(a: f32) -> bool { return magnitude_bits(a) > 0x7f800000u; }

fn are_ordered(a: f32, b: f32) -> bool { return max(magnitude_bits(a), magnitude_bits(b)) <= 0x7f800000u; }

// `&&` would be a branch, and those of an unrolled kernel can take a compiler minutes.
fn real_equal(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a == b); }

fn real_less(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a < b); }

fn real_less_equal(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a <= b); }

// The NaN of a pair that has one. It is no constant, which fast math could fold away together with the choice of it.
fn nan_of(a: f32, b: f32) -> f32 { return bitcast<f32>(max(magnitude_bits(a), magnitude_bits(b))); }

fn real_min(a: f32, b: f32) -> f32 { return select(nan_of(a, b), min(a, b), are_ordered(a, b)); }

fn real_max(a: f32, b: f32) -> f32 { return select(nan_of(a, b), max(a, b), are_ordered(a, b)); }

fn real_neg(a: f32) -> f32 { return with_sign_of(a, -1.0); }

fn real_abs(a: f32) -> f32 { return bitcast<f32>(magnitude_bits(a)); }

fn real_add(a: f32, b: f32) -> f32 { return a + b; }

// A compiler that sees the same value on both sides takes a difference for 0, and a quotient for 1.
fn cancels(a: f32, b: f32) -> bool { return (bitcast<u32>(a) == bitcast<u32>(b)) & !is_finite(a); }

fn real_sub(a: f32, b: f32) -> f32 { return select(a - b, nan(), cancels(a, b)); }

fn real_mul(a: f32, b: f32) -> f32 { return a * b; }

// WGSL's quotient may be 2.5 units out, which a Floor or a Round would show. The remainder, exact in integers,
// says by how many. Nothing is promised for a divisor past 2 ^ 126, whose reciprocal may be read as zero.
fn real_div(a: f32, b: f32) -> f32 {
    let scale = select(1.0, 0.25, exponent_of(b) > 252u);
    let q = select(a * scale / (b * scale), nan(), cancels(a, b) | ((magnitude_bits(a) | magnitude_bits(b)) == 0u));
    let e = vec3u(exponent_of(a), exponent_of(b), exponent_of(q));
    let rest = (significand_of(a) << (e.x + 150u - e.y - e.z)) - significand_of(q) * significand_of(b);
    let units = i32(round(f32(i32(rest)) / f32(significand_of(b))));
    return select(q, bitcast<f32>(bitcast<i32>(q) + units), all(e - 1u < vec3u(254u)));
}

// Long division, eight bits at a time.
fn real_rem(a: f32, b: f32) -> f32 {
    if (!is_finite(a) || real_is_nan(b) || exponent_of(b) == 0u) { return nan(); }
    if (magnitude_bits(a) < magnitude_bits(b)) { return a; }
    var rest = significand_of(a) % significand_of(b);
    for (var gap = exponent_of(a) - exponent_of(b); gap > 0u; gap -= min(gap, 8u)) {
        rest = (rest << min(gap, 8u)) % significand_of(b);
    }
    return with_sign_of(f32(rest) * 0x1p-23f * from_bits(exponent_of(b) << 23u), a);
}

fn real_floor(a: f32) -> f32 { return floor(a); }

fn real_ceil(a: f32) -> f32 { return ceil(a); }

fn real_round(a: f32) -> f32 { return round(a); }

// One Newton step makes the root of a square exact.
fn real_sqrt(a: f32) -> f32 {
    let root = sqrt(a);
    let better = root + fma(-root, root, a) / (2.0 * root);
    return select(select(root, better, exponent_of(a) - 32u < 200u), nan(), a < 0.0);
}

// e ^ (high + low). WGSL's exponential loses a digit as its argument grows tenfold, so it gets a small one.
fn exp_of_sum(high: f32, low: f32) -> f32 {
    let a = clamp(high, -120.0, 100.0);
    let n = round((a + low) * 1.4426950408889634);
    let small = exp(fma(n, -1.4286068e-6, fma(n, -0.693145751953125, a)) + low);
    let half = i32(n) >> 1u;
    return small * from_bits(u32(half + 127) << 23u) * from_bits(u32(i32(n) - half + 127) << 23u);
}

fn real_exp(a: f32) -> f32 { return select(exp_of_sum(a, 0.0), a, real_is_nan(a)); }

fn real_expm1(a: f32) -> f32 {
    let tail = 1 / 120. + a * (1 / 720. + a * (1 / 5040. + a / 40320.));
    let series = a + a * a * (1 / 2. + a * (1 / 6. + a * (1 / 24. + a * tail)));
    return select(real_exp(a) - 1.0, series, real_less(abs(a), 0.5));
}

// log((1 + s) / (1 - s)), for |s| < 0.18.
fn log_ratio(s: f32) -> f32 {
    let t = s * s;
    return s * (2.0 + t * (2 / 3. + t * (2 / 5. + t * (2 / 7. + t * (2 / 9.)))));
}

// A positive number as x * 2 ^ y, with x between the roots of 1/2 and 2.
fn near_one(a: f32) -> vec2f {
    let power = (bitcast<i32>(a) - 0x3f3504f3) >> 23u;
    return vec2f(bitcast<f32>(bitcast<i32>(a) - (power << 23u)), f32(power));
}

fn real_log(a: f32) -> f32 {
    if (exponent_of(a) == 0u) { return real_neg(infinity()); }
    if (bitcast<u32>(a) >= 0x7f800000u) { return select(nan(), a, bitcast<u32>(a) == 0x7f800000u); }
    let parts = near_one(a);
    return parts.y * 0.6931471805599453 + log_ratio((parts.x - 1.0) / (parts.x + 1.0));
}

fn real_log1p(a: f32) -> f32 { return select(real_log(1.0 + a), log_ratio(a / (2.0 + a)), real_less(abs(a), 0.29)); }

// The first twelve bits, so that the product of two such numbers is exact.
fn upper_half(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) & 0xfffff000u); }

// For a positive base. The logarithm is kept as two numbers, since the exponent magnifies its error.
fn positive_pow(a: f32, b: f32) -> f32 {
    let rough = b * real_log(a);
    if (!real_less(abs(rough), 100.0)) { return real_exp(rough); }
    let parts = near_one(a);
    let sum = parts.x + 1.0;
    let s = (parts.x - 1.0) / sum;
    let s_high = upper_half(s);
    let s_low = (parts.x - 1.0 - s_high * upper_half(sum) - s_high * (parts.x - (upper_half(sum) - 1.0))) / sum;
    let t = s * s;
    let series = (s_high + s_low) * t * (2 / 3. + t * (2 / 5. + t * (2 / 7. + t * (2 / 9. + t * (2 / 11.)))));
    let rest = 2.0 * s_low + series + parts.y * 1.4286068e-6;
    let high = upper_half(parts.y * 0.693145751953125 + 2.0 * s_high + rest);
    let low = parts.y * 0.693145751953125 - high + 2.0 * s_high + rest;
    return exp_of_sum(upper_half(b) * high, (b - upper_half(b)) * high + b * low);
}

fn real_pow(a: f32, b: f32) -> f32 {
    if (real_equal(a, 1.0) || real_equal(b, 0.0)) { return 1.0; }
    if (!are_ordered(a, b)) { return nan(); }
    let whole = floor(b) == b;
    var result = 1.0;
    if (whole && (abs(b) <= 8.0 || (abs(b) <= 64.0 && floor(a) == a))) {
        var square = a;
        for (var rest = u32(abs(b)); rest != 0u; rest >>= 1u) {
            if ((rest & 1u) != 0u) { result *= square; }
            square *= square;
        }
        return select(result, real_div(1.0, result), b < 0.0);
    }
    if (a < 0.0 && is_finite(a) && !whole) { return nan(); }
    if (b == 0.5) { return real_sqrt(abs(a)); }
    if (abs(a) != 1.0) { result = positive_pow(abs(a), b); }
    return select(result, with_sign_of(result, a), whole && floor(b * 0.5) != b * 0.5);
}

fn real_sigmoid(a: f32) -> f32 {
    let e = real_exp(-abs(a));
    return select(1.0, e, a < 0.0) / (1.0 + e);
}

fn real_tanh(a: f32) -> f32 {
    let e = real_expm1(-2.0 * abs(a));
    return with_sign_of(abs(e / (e + 2.0)), a);
}

// Taylor's series near 0, and Abramowitz and Stegun's formula 7.1.26 beyond.
fn real_erf(a: f32) -> f32 {
    let s = a * a;
    let series = 1.0 - s * (1 / 3. - s * (1 / 10. - s * (1 / 42. - s * (1 / 216. - s * (1 / 1320. - s / 9360.)))));
    let t = 1.0 / (1.0 + 0.3275911 * min(abs(a), 10.0));
    let tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return select(with_sign_of(1.0 - tail * real_exp(-s), a), 1.1283791670955126 * a * series, real_less(s, 0.45));
}

// The sine and cosine. The angle becomes quarter turns in 64-bit fixed point, from the bits of 2 / pi that matter
// at its exponent, so a large one loses nothing.
fn sine_and_cosine(a: f32) -> vec2f {
    if (!is_finite(a)) { return vec2f(nan()); }
    var r = abs(a);
    var quarter = 0u;
    if (r > 0.785) {
        var digits = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u);
        let first = exponent_of(a) - 120u;
        let word = first / 32u;
        let low = raised(vec2u(digits[word + 2u], digits[word + 1u]), first % 32u).y;
        let high = raised(vec2u(digits[word + 1u], digits[word]), first % 32u).y;
        let turns = long_mul(vec2u(low, high), vec2u(significand_of(a), 0u));
        quarter = (turns.y + 0x20000000u) >> 30u;
        let rest = raised(turns, 2u);
        r = (f32(i32(rest.y)) + f32(rest.x) * 0x1p-32f) * (1.5707963267948966 * 0x1p-32);
    }
    let t = r * r;
    let sine = r - r * t * (1 / 6. - t * (1 / 120. - t * (1 / 5040. - t / 362880.)));
    let cosine = 1.0 - t * (1 / 2. - t * (1 / 24. - t * (1 / 720. - t * (1 / 40320. - t / 3628800.))));
    let turned = select(vec2f(sine, cosine), vec2f(cosine, -sine), (quarter & 1u) != 0u);
    let both = select(turned, -turned, quarter >= 2u);
    return vec2f(with_sign_of(both.x, a), both.y);
}

fn real_sin(a: f32) -> f32 { return sine_and_cosine(a).x; }

fn real_cos(a: f32) -> f32 { return sine_and_cosine(a).y; }

fn real_tan(a: f32) -> f32 {
    let both = sine_and_cosine(a);
    return both.x / both.y;
}

// The angle of a point with no negative coordinate, reduced to within a sixteenth of a turn.
fn angle_of(x: f32, y: f32) -> f32 {
    if (!are_ordered(x, y)) { return nan(); }
    let slope = min(x, y) / min(max(x, y), 0x1p126f);
    let r = select(slope, (slope - 1.0) / (slope + 1.0), slope > 0.4142);
    let t = r * r;
    let tail = 1 / 9. - t * (1 / 11. - t * (1 / 13. - t * (1 / 15. - t / 17.)));
    let small = r - r * t * (1 / 3. - t * (1 / 5. - t * (1 / 7. - t * tail)));
    let angle = select(small, 0.7853981633974483 + small, slope > 0.4142);
    return select(angle, 1.5707963267948966 - angle, y > x);
}

fn real_atan(a: f32) -> f32 { return with_sign_of(angle_of(1.0, abs(a)), a); }

fn real_asin(a: f32) -> f32 { return with_sign_of(angle_of(real_sqrt((1.0 - a) * (1.0 + a)), abs(a)), a); }

fn real_acos(a: f32) -> f32 { return 2.0 * angle_of(real_sqrt(1.0 + a), real_sqrt(1.0 - a)); }

// Halving the exponential first would still overflow early, so it is e ^ (|a| - log 2).
fn real_cosh(a: f32) -> f32 {
    let half = exp_of_sum(abs(a), -0.6931471805599453);
    return select(half + 0.25 / half, a, real_is_nan(a));
}

fn real_sinh(a: f32) -> f32 {
    let e = real_expm1(abs(a));
    return with_sign_of(select(real_cosh(a), 0.5 * (e + e / (e + 1.0)), real_less(abs(a), 12.0)), a);
}

fn real_asinh(a: f32) -> f32 {
    let x = abs(a);
    let small = real_log1p(x + x * x / (1.0 + sqrt(1.0 + x * x)));
    return with_sign_of(select(real_log(x) + 0.6931471805599453, small, real_less(x, 4096.0)), a);
}

fn real_acosh(a: f32) -> f32 {
    if (!real_less_equal(1.0, a)) { return nan(); }
    let t = a - 1.0;
    return select(real_log(a) + 0.6931471805599453, real_log1p(t + sqrt(t * (t + 2.0))), a < 4096.0);
}

fn real_atanh(a: f32) -> f32 { return 0.5 * (real_log1p(a) - real_log1p(-a)); }

// The order of a sort: NaN is the largest.
fn real_precedes(a: f32, b: f32) -> bool { return !real_is_nan(a) && (real_is_nan(b) || a < b); }

// sum + b * a
fn add_reals(sum: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sum))));
}
