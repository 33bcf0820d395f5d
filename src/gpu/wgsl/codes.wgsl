// A few rows by weights that are quantised in blocks, where reading the codes is all the cost.
//
// A unit is four words of one column. SLICES neighbouring threads take turns along the units of four columns, so
// they read neighbouring memory, and each load of the row serves four columns.
const THREADS = ACROSS * SLICES;
const UNIT = 128u / BITS; // codes
var<workgroup> shares: array<vec4f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) % rows();
    let first = 4u * (group_number(id) / rows() * ACROSS + thread / SLICES);
    let start = locate(0u, row, 0u);
    let column$c = min(first + $c, columns() - 1u);
    var total = vec4f();
    for (var turn = 0u; turn < (UNITS + SLICES - 1u) / SLICES; turn++) {
        let unit = turn * SLICES + thread % SLICES;
        if (unit >= UNITS) { break; }
        let words$c = load_codes(column$c * UNITS + unit);
        var sums = vec4f();
        var inputs = vec4f();
        let k$r = unit * UNIT + 4u * $r;
        let a$r = select(vec4f(), load_a(start, k$r), k$r < depth());
        inputs += a$r;
        sums[$c] += dot(a$r, four_codes(words$c[$r * BITS / 8u], 4u * $r));
        let block = unit * UNIT / BLOCK;
        total[$c] += scale_of(column$c, block) * (sums[$c] - zero_of(column$c, block) * dot(inputs, vec4f(1.0)));
    }

    shares[thread] = total;
    workgroupBarrier();
    if (thread % SLICES != 0u || first >= columns()) { return; }
    for (var other = 1u; other < SLICES; other++) { total += shares[thread + other]; }
    finish(0u, row, first, total);
}
