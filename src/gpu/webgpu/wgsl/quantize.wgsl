// Rounds a product's activations to 8 bits, with a scale for each 32. The bytes lie as the nibbles of the weights do:
// word i of `evens` has elements 8i, 8i + 2, 8i + 4 and 8i + 6.
fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if (item >= rows() * UNITS) { return; }
    let start = locate(0u, item / UNITS, 0u);
    let k$r_$c = item % UNITS * 32u + 8u * $r + 4u * $c;
    let a$r_$c = select(vec4f(), load_a(start, min(k$r_$c, (depth() - 1u) & ~3u)), k$r_$c < depth());
    // By their bits, so that a NaN reaches the scale.
    var largest = vec4u();
    largest = max(largest, bitcast<vec4u>(a$r_$c) & vec4u(0x7fffffffu));
    let peak = from_bits(max(max(largest.x, largest.y), max(largest.z, largest.w)));
    let factor = select(1.0 / peak, 0.0, peak < 0x1p-120f);
    var line = Line(vec4u(), vec4u(), peak / 127.0);
    line.evens[$r] = pack4x8snorm(vec4f(a$r_0.xz, a$r_1.xz) * factor);
    line.odds[$r] = pack4x8snorm(vec4f(a$r_0.yw, a$r_1.yw) * factor);
    put(item, line);
}
