// Transforms a band's patches, with ACROSS threads on the channels of each, and flags the cells that need the direct
// sum. The rule is the first test of src/cpu/kernels/winograd_check.c: each of the four pixels that bound the windows'
// energy from below must have its share of the patch's.
const WIDEST_RATIO = 0x1p14f;
var<workgroup> centres: array<vec4f, THREADS>;
var<workgroup> wholes: array<vec2f, THREADS>; // the energy, and the least gain

fn mixed(d: Six) -> Six {
    let near = mat2x4f(d[4] - 4.0 * d[2], d[3] - 4.0 * d[1]);
    let far = mat2x4f(d[4] - d[2], 2.0 * (d[3] - d[1]));
    return Six(4.0 * d[0] - 5.0 * d[2] + d[4], near[0] + near[1], near[0] - near[1], far[0] + far[1], far[0] - far[1],
               4.0 * d[1] - 5.0 * d[3] + d[5]);
}

fn pixel_of(origin: vec3u, y: u32, x: u32, k: u32) -> vec4f {
    let at = origin.yz + vec2u(y, x) - vec2u(PAD_TOP, PAD_LEFT);
    let size = vec2u(input_height(), input_width());
    let inside = min(at, size - 1u);
    return select(vec4f(), load_pixel(origin.x, inside.x, inside.y, k), all(at < size));
}

fn energy_of(pixel: vec4f, gains: vec4f) -> f32 { return dot(pixel * pixel, gains); }

fn run(group: u32, thread: u32) {
    let place = group * (THREADS / ACROSS) + thread / ACROSS;
    let cell = first_cell() + place;
    let exists = place < band_cells() && cell < cells();
    let origin = origin_of(cell);
    let outputs = min(vec2u(height(), width()) - origin.yz, vec2u(4));
    let last = select(min(outputs, vec2u(2)), vec2u(3), outputs == vec2u(4));
    var centre = vec4f();
    var whole = vec2f();
    for (var k = 4u * (thread % ACROSS); exists && k < CHANNELS; k += 4u * ACROSS) {
        let gains = vec4f(at(GAINS + k).x, at(GAINS + k + 1u).x, at(GAINS + k + 2u).x, at(GAINS + k + 3u).x);
        whole.y = min(whole.y, min(min(gains.x, gains.y), min(gains.z, gains.w)));
        for (var i = 0u; i < 4u; i++) { centre[i] += energy_of(pixel_of(origin, last.x - i / 2u, last.y - i % 2u, k), gains); }
        let d$r_$c = pixel_of(origin, $r, $c, k);
        whole.x += energy_of(d$r_$c, gains);
        let line$c = mixed(Six(d0_$c, d1_$c, d2_$c, d3_$c, d4_$c, d5_$c));
        let points$r = mixed(Six(line0[$r], line1[$r], line2[$r], line3[$r], line4[$r], line5[$r]));
        put(patch_at(6u * $r + $c, place) + k / 4u, points$r[$c]);
    }

    centres[thread] = centre;
    wholes[thread] = whole;
    workgroupBarrier();
    if (thread % ACROSS != 0u || !exists) { return; }
    for (var other = 1u; other < ACROSS; other++) {
        centre += centres[thread + other];
        whole += wholes[thread + other];
    }
    let is_safe = is_finite(whole.x) && whole.y == 0.0 && all(centre * WIDEST_RATIO >= whole.xxxx);
    put(FLAGS + cell, vec4f(f32(!is_safe)));
}
