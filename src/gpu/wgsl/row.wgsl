// A workgroup takes ROWS rows, with TEAM threads on each. A long row is cut into PARTS, a workgroup to each.
// Threads past the last row repeat it without storing, since all must reach the barriers.
var<workgroup> shared_f32: array<f32, ROWS * TEAM>;
var<workgroup> shared_i32: array<i32, ROWS * TEAM>;
var<workgroup> shared_vec2u: array<vec2u, ROWS * TEAM>;

@compute @workgroup_size(ROWS * TEAM)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let row = group / PARTS * ROWS + select(thread / TEAM, thread % ROWS, ROWS_ADJOIN);
    let member = select(thread % TEAM, thread / ROWS, ROWS_ADJOIN);
    work(min(row, rows() - 1u), row < rows(), group % PARTS, member, thread);
}
