// Matrix products, matrix-vector products, and convolutions as sums of products over their taps.
//
// A thread keeps HEIGHT rows of four sums in registers. A workgroup is ACROSS by DOWN such tiles, each shared by SPLIT_K
// threads that take turns along the depth and the taps; that is what lets a small output fill the GPU. The main
// loop, `multiply`, comes from direct.wgsl or shared_tiles.wgsl.
//
// A strided transposed convolution is PHASES products, each with the rows and the taps that meet. Otherwise
// `row_at` and `tap_at` change nothing.
//
// The code generator repeats a line for each row in place of $r. With constant indices the sums stay in registers on every
// driver.
const PLACES = ACROSS * DOWN;
const THREADS = PLACES * SPLIT_K;
const ROUND = min(HEIGHT, 4u); // vectors that a thread can share at once
var<workgroup> shares: array<Sum, select(ROUND * THREADS, 1u, SPLIT_K == 1u)>;

struct Row { number: u32, inside: bool }

// The code generator's `add_product` is this for each of the kernel's products, if they are of reals.
fn add_reals(sum: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sum))));
}

// The first row and column of one vector of a tile.
fn corner_of(origin: vec2u, place: u32, vector: u32) -> vec2u {
    return origin + vec2u(place / ACROSS * HEIGHT + vector, 4u * (place % ACROSS));
}

// Past the edges these give the last row, and the last vector's column, which are safe to read.
fn row_to_read(phase: u32, row: u32) -> u32 { return row_at(phase, min(row, rows() - 1u)).number; }

fn column_to_read(column: u32) -> u32 { return min(column, (columns() - 1u) & ~3u); }

fn finish_inside(batch: u32, phase: u32, corner: vec2u, sum: Sum) {
    let row = row_at(phase, corner.x);
    if (corner.x < rows() && corner.y < columns() && row.inside) { finish(batch, row.number, corner.y, sum); }
}

fn run(number: u32, thread: u32) {
    let size = vec2u(DOWN * HEIGHT, 4u * ACROSS);
    let grid = (vec2u(rows(), columns()) + size - 1u) / size;
    let phase = number % PHASES;
    let group = number / PHASES;
    let batch = group / (grid.x * grid.y);
    if (batch >= batches()) { return; }
    prepare(thread);
    let origin = size * vec2u(group % grid.x, group / grid.x % grid.y);

    let split = split_of(thread);
    let place = place_of(thread);
    var sums = multiply(batch, phase, origin, thread);
    if (SPLIT_K == 1u) {
        for (var i = 0u; i < HEIGHT; i++) { finish_inside(batch, phase, corner_of(origin, place, i), sums[i]); }
        return;
    }
    for (var first = 0u; first < HEIGHT; first += ROUND) {
        if (first > 0u) { workgroupBarrier(); }
        for (var i = 0u; i < ROUND; i++) { shares[(split * ROUND + i) * PLACES + place] = sums[first + i]; }
        workgroupBarrier();
        for (var i = thread; i < ROUND * PLACES; i += THREADS) {
            var total = Sum();
            for (var other = 0u; other < SPLIT_K; other++) { total += shares[other * ROUND * PLACES + i]; }
            finish_inside(batch, phase, corner_of(origin, i % PLACES, first + i / PLACES), total);
        }
    }
}
