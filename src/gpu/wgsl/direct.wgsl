// A product that reads straight through the cache, and so has no barrier in its main loop.
//
// A thread keeps HEIGHT rows of four sums in registers. A workgroup is ACROSS by DOWN such tiles, each shared by SPLIT_K
// threads that take turns along the depth and the taps; that is what lets a small output fill the GPU.
//
// The code generator repeats a line for each row in place of $r. With constant indices the sums stay in registers on every
// driver.
const PLACES = ACROSS * DOWN;
const THREADS = PLACES * SPLIT_K;
const ROUND = min(HEIGHT, 4u); // vectors that a thread can share at once
const TAP_SPLITS = SPLIT_K / DEPTH_SPLITS;
var<workgroup> shares: array<Sum, select(ROUND * THREADS, 1u, SPLIT_K == 1u)>;

// The first row and column of one vector of a tile.
fn corner_of(origin: vec2u, place: u32, vector: u32) -> vec2u {
    return origin + vec2u(place / ACROSS * HEIGHT + vector, 4u * (place % ACROSS));
}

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

fn run(number: u32, thread: u32) {
    let task = task_of(number, vec2u(DOWN * HEIGHT, 4u * ACROSS));
    if (task.batch >= batches()) { return; }
    prepare(thread);
    let split = split_of(thread);
    let place = place_of(thread);
    var sums = multiply(task.batch, task.phase, task.origin, thread);
    if (SPLIT_K == 1u) {
        for (var i = 0u; i < HEIGHT; i++) { finish_inside(task, corner_of(task.origin, place, i), sums[i]); }
        return;
    }
    for (var first = 0u; first < HEIGHT; first += ROUND) {
        if (first > 0u) { workgroupBarrier(); }
        for (var i = 0u; i < ROUND; i++) { shares[(split * ROUND + i) * PLACES + place] = sums[first + i]; }
        workgroupBarrier();
        for (var i = thread; i < ROUND * PLACES; i += THREADS) {
            var total = Sum();
            for (var other = 0u; other < SPLIT_K; other++) { total += shares[other * ROUND * PLACES + i]; }
            finish_inside(task, corner_of(task.origin, i % PLACES, first + i / PLACES), total);
        }
    }
}
