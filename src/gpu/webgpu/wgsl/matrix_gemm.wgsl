// A product of halves by subgroup matrices, which sum in float32. A workgroup has 128 rows by 128 columns, and stages
// 32 of the depth at a time. Each of its eight subgroups keeps two by four matrices of 16 by 16.
const TURN_QUADS = 8u;
const A_STRIDE = 10u; // in vectors; the two to spare spread a matrix's rows over the banks
const B_STRIDE = 34u;
alias Left = subgroup_matrix_left<f16, 16, 16>;
alias Right = subgroup_matrix_right<f16, 16, 16>;
alias Result = subgroup_matrix_result<f32, 16, 16>;
var<workgroup> shared_a: array<vec4h, 128u * A_STRIDE>;
var<workgroup> shared_b: array<vec4h, 32u * B_STRIDE>;
var<workgroup> results: array<vec4f, 8u * 64u>;

fn finish_matrix(task: Task, corner: vec2u, result: Result, subgroup: u32, lane: u32) {
    workgroupBarrier();
    subgroupMatrixStore<row_major>(&results, 64u * subgroup, result, 4u);
    workgroupBarrier();
    for (var i = 0u; i < 2u; i++) {
        let vector = 32u * i + lane;
        finish_inside(task, task.origin + corner + vec2u(vector / 4u, vector % 4u * 4u), results[64u * subgroup + vector]);
    }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32,
        @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) lane: u32) {
    let task = task_of(group_number(id), vec2u(128));
    if (task.batch >= batches()) { return; }
    let turns = (quad_count() + TURN_QUADS - 1u) / TURN_QUADS;
    let row$n = row_to_read(task.phase, task.origin.x + 32u * $n + thread / 8u);
    let column = column_to_read(task.origin.y + 4u * (thread % 32u));
    let corner = vec2u(32u * (subgroup / 2u), 64u * (subgroup % 2u));

    var sum$r_$c = Result();
    var line$n = quad_of_a(task.batch, task.phase, row$n, thread % 8u);
    var block = quad_of_b(task.batch, task.phase, thread / 32u, column);
    for (var turn = 0u; turn < turns; turn++) {
        workgroupBarrier();
        shared_a[(32u * $n + thread / 8u) * A_STRIDE + thread % 8u] = vec4h(line$n);
        shared_b[(thread / 32u * 4u + $n) * B_STRIDE + thread % 32u] = vec4h(block[$n]);
        workgroupBarrier();
        let next = min(turn + 1u, turns - 1u) * TURN_QUADS;
        line$n = quad_of_a(task.batch, task.phase, row$n, next + thread % 8u);
        block = quad_of_b(task.batch, task.phase, next + thread / 32u, column);
        for (var half = 0u; half < 2u; half++) {
            let a$r = subgroupMatrixLoad<Left, row_major>(&shared_a, (corner.x + 16u * $r) * A_STRIDE + 4u * half, A_STRIDE);
            let b$c = subgroupMatrixLoad<Right, row_major>(&shared_b, 16u * half * B_STRIDE + corner.y / 4u + 4u * $c, B_STRIDE);
            sum$r_$c = subgroupMatrixMultiplyAccumulate(a$r, b$c, sum$r_$c);
        }
    }
    finish_matrix(task, corner + 16u * vec2u($r, $c), sum$r_$c, subgroup, lane);
}
