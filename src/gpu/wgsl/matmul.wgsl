// Matrix products, matrix-vector products, and convolutions as sums of products over their taps.
//
// A thread keeps HEIGHT rows by WIDTH vectors of sums in registers, and reads straight through the cache, so the
// main loop has no barrier. A workgroup is ACROSS by DOWN such tiles, each shared by SLICES threads that take turns
// along the depth and the taps; that is what lets a small output fill the GPU.
//
// A strided transposed convolution is PHASES products, each with the rows and the taps that meet. Otherwise
// `row_at` and `tap_at` change nothing.
//
// The printer repeats a line for each row in place of $r, and for each vector in place of $c. With constant
// indices the sums stay in registers on every driver.
const PLACES = ACROSS * DOWN;
const THREADS = PLACES * SLICES;
const TAP_SLICES = SLICES / DEPTH_SLICES;
const ROUND = min(HEIGHT * WIDTH, 4u); // vectors that a thread can share at once
var<workgroup> shares: array<Sum, ROUND * THREADS>;

struct Row { number: u32, inside: bool }

// Four products of bytes are exact as floats, and longer sums of them are kept as integers.
fn add_product(sum: Sum, a: vec4f, b: mat4x4f) -> Sum {
    if (EXACT) { return sum + Sum(b * a); }
    return Sum(fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], vec4f(sum))))));
}

// The first row and column of one vector of a tile.
fn corner_of(origin: vec2u, place: u32, vector: u32) -> vec2u {
    return origin + vec2u(place / ACROSS * HEIGHT + vector / WIDTH, 4u * (vector % WIDTH * ACROSS + place % ACROSS));
}

fn finish_inside(batch: u32, phase: u32, corner: vec2u, sum: Sum) {
    let row = row_at(phase, corner.x);
    if (corner.x < rows() && corner.y < columns() && row.inside) { finish(batch, row.number, corner.y, sum); }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let size = vec2u(DOWN * HEIGHT, 4u * ACROSS * WIDTH);
    let grid = (vec2u(rows(), columns()) + size - 1u) / size;
    let phase = group_number(id) % PHASES;
    let group = group_number(id) / PHASES;
    let batch = group / (grid.x * grid.y);
    if (batch >= batches()) { return; }
    let origin = size * vec2u(group % grid.x, group / grid.x % grid.y);

    // Neighbouring threads read neighbouring parts of b.
    let slice = select(thread / ACROSS % SLICES, thread % SLICES, SLICES_ADJOIN);
    let place = select(thread % ACROSS + thread / (ACROSS * SLICES) * ACROSS, thread / SLICES, SLICES_ADJOIN);
    let row$r = row_at(phase, min(corner_of(origin, place, $r * WIDTH).x, rows() - 1u)).number;
    let column$c = min(corner_of(origin, place, $c).y, (columns() - 1u) & ~3u);
    var sum$r_$c = Sum();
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
            let b_$c = load_b(batch, tap, 4u * quad, column$c);
            let a_$r = load_a(start$r, 4u * quad);
            sum$r_$c = add_product(sum$r_$c, a_$r, b_$c);
        }
    }

    var sums: array<Sum, HEIGHT * WIDTH>;
    sums[$r * WIDTH + $c] = sum$r_$c;
    if (SLICES == 1u) {
        for (var i = 0u; i < HEIGHT * WIDTH; i++) { finish_inside(batch, phase, corner_of(origin, place, i), sums[i]); }
        return;
    }
    for (var first = 0u; first < HEIGHT * WIDTH; first += ROUND) {
        if (first > 0u) { workgroupBarrier(); }
        for (var i = 0u; i < ROUND; i++) { shares[(slice * ROUND + i) * PLACES + place] = sums[first + i]; }
        workgroupBarrier();
        for (var i = thread; i < ROUND * PLACES; i += THREADS) {
            var total = Sum();
            for (var other = 0u; other < SLICES; other++) { total += shares[other * ROUND * PLACES + i]; }
            finish_inside(batch, phase, corner_of(origin, i % PLACES, first + i / PLACES), total);
        }
    }
}
