// A workgroup takes a row, and each thread a stretch of it: once for its total, then again from the total of
// those before it.
var<workgroup> totals: array<Value, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id);
    if (row >= rows()) { return; }
    let stretch = (columns() + THREADS - 1u) / THREADS;
    let first = thread * stretch;
    let end = min(first + stretch, columns());
    var total = identity();
    for (var column = first; column < end; column++) { total = combine(total, load(row, column)); }
    totals[thread] = total;
    workgroupBarrier();
    total = identity();
    for (var other = 0u; other < thread; other++) { total = combine(total, totals[other]); }
    for (var column = first; column < end; column++) {
        total = combine(total, load(row, column));
        store(row, column, total);
    }
}
