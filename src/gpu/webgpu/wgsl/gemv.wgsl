// A GEMV: a few rows by weights that are quantised in blocks, where reading the weights is all the cost.
//
// A unit is four words of one column. SPLIT_K neighbouring threads take turns along the units of four columns, so
// they read neighbouring memory, and each load of the row serves four columns of each product. In a mixture of
// experts, each row has its own `first_column`.
//
// Those threads' parts of the row lie far apart. So a row that a prologue computes, from several loads an element, IS_STAGED
// in workgroup memory first.
const THREADS = ACROSS * SPLIT_K;
const UNIT = 128u / BITS; // weights
const LANES = vec4u(0, 1, 2, 3) * BITS;
var<workgroup> shares: array<Sum, THREADS>;
var<workgroup> staged: array<array<vec4f, select(1u, UNITS | 1u, IS_STAGED)>, UNIT / 4u>; // odd, to spread over the banks

// Zeros where the last block goes past the depth.
fn four_inputs(start: u32, k: u32) -> vec4f {
    if (depth() == UNITS * UNIT) { return load_a(start, k); }
    return select(vec4f(), load_a(start, min(k, (depth() - 1u) & ~3u)), k < depth());
}

// Each of four quants is left in its place in the word, and its input is scaled down to match.
fn raised_quants(word: u32, k: u32) -> vec4f {
    return vec4f(vec4u(word >> (k * BITS % 32u)) & (vec4u((1u << BITS) - 1u) << LANES));
}

fn run(group: u32, thread: u32) {
    prepare(thread);
    let row = group % rows();
    let first = 4u * (group / rows() * ACROSS + thread / SPLIT_K);
    let start = locate(0u, row, 0u);
    if (IS_STAGED) {
        for (var turn = 0u; turn < (UNITS * UNIT / 4u + THREADS - 1u) / THREADS; turn++) {
            let quad = turn * THREADS + thread;
            let four = four_inputs(start, min(4u * quad, UNITS * UNIT - 4u));
            if (quad < UNITS * UNIT / 4u) { staged[quad % (UNIT / 4u)][quad / (UNIT / 4u)] = four; }
        }
        workgroupBarrier();
    }
    let column$c = first_column(row) + min(first + $c, columns() - 1u);
    var total = Sum();
    for (var turn = 0u; turn < (UNITS + SPLIT_K - 1u) / SPLIT_K; turn++) {
        let unit = turn * SPLIT_K + thread % SPLIT_K;
        if (UNITS % SPLIT_K != 0u && unit >= UNITS) { break; }
        let block = unit * UNIT / BLOCK;
        // All the loads come first, so that the thread waits for memory once a turn.
        let words$n_$c = load_quants($n, column$c * UNITS + unit);
        let scale$n_$c = scale_of($n, column$c, block);
        let zero$n_$c = zero_of($n, column$c, block);
        var a$r: vec4f;
        if (IS_STAGED) { a$r = staged[$r][unit]; } else { a$r = four_inputs(start, unit * UNIT + 4u * $r); }
        var inputs = vec4f();
        inputs += a$r;
        a$r *= 1.0 / vec4f(vec4u(1) << LANES);
        var sums$n = vec4f();
        sums$n[$c] += dot(a$r, raised_quants(words$n_$c[$r * BITS / 8u], 4u * $r));
        sums$n[$c] = scale$n_$c * (sums$n[$c] - zero$n_$c * dot(inputs, vec4f(1.0)));
        total += as_sum($n, sums$n);
    }

    shares[thread] = total;
    workgroupBarrier();
    if (thread % SPLIT_K != 0u || first >= columns()) { return; }
    for (var other = 1u; other < SPLIT_K; other++) { total += shares[thread + other]; }
    finish(0u, row, first, total);
}
