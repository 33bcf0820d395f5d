// A workgroup takes ROWS rows, with ROW_THREADS threads on each. A long row is cut into parts, a workgroup to each.
// Threads past the last row repeat it without storing, since all must reach the barriers.
var<workgroup> shared_f32: array<f32, ROWS * ROW_THREADS>;
var<workgroup> shared_i32: array<i32, ROWS * ROW_THREADS>;
var<workgroup> shared_vec2u: array<vec2u, ROWS * ROW_THREADS>;

@compute @workgroup_size(ROWS * ROW_THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let row = group / parts() * ROWS + select(thread / ROW_THREADS, thread % ROWS, ROWS_ADJOIN);
    let member = select(thread % ROW_THREADS, thread / ROWS, ROWS_ADJOIN);
    work(min(row, rows() - 1u), row < rows(), group % parts(), member, thread);
}
