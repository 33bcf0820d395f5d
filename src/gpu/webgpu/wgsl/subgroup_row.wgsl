// As row.wgsl, for a workgroup that has one row and adds up by subgroups. It holds for subgroups of any size, with
// any threads in each.
var<workgroup> shared_f32: array<f32, ROW_THREADS>;

fn subgroup_add(a: f32) -> f32 { return subgroupAdd(a); }

fn subgroup_max(a: f32) -> f32 {
    let largest = bitcast<f32>(subgroupMax(magnitude_bits(a)));
    return select(subgroupMax(a), largest, real_is_nan(largest));
}

@compute @workgroup_size(ROW_THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) member: u32,
        @builtin(subgroup_id) subgroup: u32, @builtin(num_subgroups) subgroups: u32) {
    let group = group_number(id);
    if (group / parts() < rows()) { work(group / parts(), true, group % parts(), member, subgroup, subgroups); }
}
