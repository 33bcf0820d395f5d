// Transforms a band's products back, and finishes them. A thread has four filters of one cell.
fn gathered(m: Six) -> mat4x4f {
    let sums = mat2x4f(m[1] + m[2], m[3] + m[4]);
    let gaps = mat2x4f(m[1] - m[2], m[3] - m[4]);
    return mat4x4f(m[0] + sums[0] + sums[1], gaps[0] + 2.0 * gaps[1], sums[0] + 4.0 * sums[1], gaps[0] + 8.0 * gaps[1] + m[5]);
}

fn run(group: u32, thread: u32) {
    let place = (group * THREADS + thread) / (FILTERS / 4u);
    let vector = (group * THREADS + thread) % (FILTERS / 4u);
    if (place >= band_cells() || first_cell() + place >= cells()) { return; }
    let origin = origin_of(first_cell() + place);
    let m$r_$c = at(product_at(6u * $r + $c, place) + vector);
    let line$c = gathered(Six(m0_$c, m1_$c, m2_$c, m3_$c, m4_$c, m5_$c));
    let outputs$n = gathered(Six(line0[$n], line1[$n], line2[$n], line3[$n], line4[$n], line5[$n]));
    finish_line(origin + vec3u(0u, $n, 0u), 4u * vector, outputs$n);
}

fn finish_line(origin: vec3u, column: u32, outputs: mat4x4f) {
    let row = (origin.x * height() + origin.y) * width() + origin.z;
    if (origin.y < height() && origin.z + $n < width()) { finish(0u, row + $n, column, outputs[$n]); }
}
