// A main loop for matmul.wgsl that reads straight through the cache, and so has no barrier.
const TAP_SLICES = SLICES / DEPTH_SLICES;

// Neighbouring threads read neighbouring parts of b.
fn slice_of(thread: u32) -> u32 { return select(thread / ACROSS % SLICES, thread % SLICES, SLICES_ADJOIN); }

fn place_of(thread: u32) -> u32 {
    return select(thread % ACROSS + thread / (ACROSS * SLICES) * ACROSS, thread / SLICES, SLICES_ADJOIN);
}

fn multiply(batch: u32, phase: u32, origin: vec2u, thread: u32) -> array<Sum, HEIGHT> {
    let slice = slice_of(thread);
    let row$r = row_to_read(phase, corner_of(origin, place_of(thread), $r).x);
    let column = column_to_read(corner_of(origin, place_of(thread), 0u).y);
    var sum$r = Sum();
    let quads = (depth() + 3u) / 4u;
    let turns = (quads + DEPTH_SLICES - 1u) / DEPTH_SLICES;
    // A loop that does not count by ones is given a guard against running for ever, and is then not unrolled.
    for (var tap_turn = 0u; tap_turn < (PHASE_TAPS + TAP_SLICES - 1u) / TAP_SLICES; tap_turn++) {
        let tap = tap_at(phase, tap_turn * TAP_SLICES + slice / DEPTH_SLICES % TAP_SLICES);
        if (tap >= TAPS) { continue; }
        let start$r = locate(batch, row$r, tap);
        for (var turn = 0u; turn < turns; turn++) {
            let quad = turn * DEPTH_SLICES + slice % DEPTH_SLICES;
            if (quads % DEPTH_SLICES != 0u && quad >= quads) { break; }
            let b = load_b(batch, tap, 4u * quad, column);
            sum$r = add_product(sum$r, load_a(start$r, 4u * quad), b);
        }
    }
    var sums: array<Sum, HEIGHT>;
    sums[$r] = sum$r;
    return sums;
}
