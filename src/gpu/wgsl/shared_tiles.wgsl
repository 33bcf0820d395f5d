// A main loop for matmul.wgsl in which the workgroup reads each element once, QUADS fours of the depth at a time,
// and shares it. The next stretch is fetched into registers while the present one is multiplied. It has no splits.
const QUADS = ACROSS / HEIGHT; // so that each thread fetches one vector of a
var<workgroup> shared_a: array<vec4f, THREADS>; // [HEIGHT][DOWN][QUADS]
var<workgroup> shared_b: array<array<vec4f, ACROSS>, 4u * QUADS>;

fn split_of(thread: u32) -> u32 { return 0u; }

fn place_of(thread: u32) -> u32 { return thread; }

fn multiply(batch: u32, phase: u32, origin: vec2u, thread: u32) -> array<Sum, HEIGHT> {
    let x = thread % ACROSS;
    let y = thread / ACROSS;
    let row = row_to_read(phase, origin.x + thread / QUADS % DOWN * HEIGHT + thread / (QUADS * DOWN));
    let column = column_to_read(origin.y + 4u * x);
    let quads = (depth() + 3u) / 4u;
    let turns = (PHASE_TAPS * quads + QUADS - 1u) / QUADS + 1u;
    var sum$r = Sum();
    for (var turn = 0u; turn < turns; turn++) {
        let of_a = turn * QUADS + thread % QUADS;
        let of_b = turn * QUADS + y;
        let taps = vec2u(tap_at(phase, of_a / quads), tap_at(phase, of_b / quads));
        var next_a = vec4f();
        var next_b = mat4x4f();
        if (taps.x < TAPS) { next_a = load_a(locate(batch, row, taps.x), of_a % quads * 4u); }
        if (y < QUADS && taps.y < TAPS) { next_b = load_b(batch, taps.y, of_b % quads * 4u, column); }

        if (turn > 0u) {
            for (var quad = 0u; quad < QUADS; quad++) {
                let k = 4u * quad;
                let b = mat4x4f(shared_b[k][x], shared_b[k + 1u][x], shared_b[k + 2u][x], shared_b[k + 3u][x]);
                sum$r = add_product(sum$r, shared_a[($r * DOWN + y) * QUADS + quad], b);
            }
        }
        workgroupBarrier();
        shared_a[thread] = next_a;
        if (y < QUADS) {
            for (var i = 0u; i < 4u; i++) { shared_b[4u * y + i][x] = next_b[i]; }
        }
        workgroupBarrier();
    }
    var sums: array<Sum, HEIGHT>;
    sums[$r] = sum$r;
    return sums;
}
