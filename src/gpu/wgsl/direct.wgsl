// A main loop for matmul.wgsl that reads straight through the cache, and so has no barrier.
const TAP_SPLITS = SPLIT_K / DEPTH_SPLITS;

// Neighbouring threads read neighbouring parts of b.
fn split_of(thread: u32) -> u32 { return select(thread / ACROSS % SPLIT_K, thread % SPLIT_K, SPLITS_ADJOIN); }

fn place_of(thread: u32) -> u32 {
    return select(thread % ACROSS + thread / (ACROSS * SPLIT_K) * ACROSS, thread / SPLIT_K, SPLITS_ADJOIN);
}

fn multiply(batch: u32, phase: u32, origin: vec2u, thread: u32) -> array<Sum, HEIGHT> {
    let split = split_of(thread);
    let row$r = row_to_read(phase, corner_of(origin, place_of(thread), $r).x);
    let column = column_to_read(corner_of(origin, place_of(thread), 0u).y);
    var sum$r = Sum();
    let quads = (depth() + 3u) / 4u;
    let turns = (quads + DEPTH_SPLITS - 1u) / DEPTH_SPLITS;
    // A loop that does not count by ones is given a guard against running for ever, and is then not unrolled.
    for (var tap_turn = 0u; tap_turn < (PHASE_TAPS + TAP_SPLITS - 1u) / TAP_SPLITS; tap_turn++) {
        let tap = tap_at(phase, tap_turn * TAP_SPLITS + split / DEPTH_SPLITS % TAP_SPLITS);
        if (tap >= TAPS) { continue; }
        let start$r = locate(batch, row$r, tap);
        for (var turn = 0u; turn < turns; turn++) {
            let quad = turn * DEPTH_SPLITS + split % DEPTH_SPLITS;
            if (quads % DEPTH_SPLITS != 0u && quad >= quads) { break; }
            let b = load_b(batch, tap, 4u * quad, column);
            sum$r = add_product(sum$r, load_a(start$r, 4u * quad), b);
        }
    }
    var sums: array<Sum, HEIGHT>;
    sums[$r] = sum$r;
    return sums;
}
