// A GEMV: a few rows by weights that are quantised in blocks, where reading the weights is all the cost.
//
// A unit is four words of one column. SPLIT_K neighbouring threads take turns along the units of four columns, so
// they read neighbouring memory, and each load of the row serves four columns of each product. In a mixture of
// experts, each row has its own `first_column`.
const THREADS = ACROSS * SPLIT_K;
const UNIT = 128u / BITS; // weights
var<workgroup> shares: array<Sum, THREADS>;

fn run(group: u32, thread: u32) {
    prepare(thread);
    let row = group % rows();
    let first = 4u * (group / rows() * ACROSS + thread / SPLIT_K);
    let start = locate(0u, row, 0u);
    let column$c = first_column(row) + min(first + $c, columns() - 1u);
    var total = Sum();
    for (var turn = 0u; turn < (UNITS + SPLIT_K - 1u) / SPLIT_K; turn++) {
        let unit = turn * SPLIT_K + thread % SPLIT_K;
        if (unit >= UNITS) { break; }
        let block = unit * UNIT / BLOCK;
        var inputs = vec4f();
        let k$r = unit * UNIT + 4u * $r;
        let a$r = select(vec4f(), load_a(start, k$r), k$r < depth());
        inputs += a$r;
        for (var product = 0u; product < PRODUCTS; product++) {
            let words$c = load_quants(product, column$c * UNITS + unit);
            var sums = vec4f();
            sums[$c] += dot(a$r, four_quants(words$c[$r * BITS / 8u], 4u * $r));
            sums[$c] = scale_of(product, column$c, block) * (sums[$c] - zero_of(product, column$c, block) * dot(inputs, vec4f(1.0)));
            total += as_sum(product, sums);
        }
    }

    shares[thread] = total;
    workgroupBarrier();
    if (thread % SPLIT_K != 0u || first >= columns()) { return; }
    for (var other = 1u; other < SPLIT_K; other++) { total += shares[thread + other]; }
    finish(0u, row, first, total);
}
