// Each thread does LANES neighbouring elements.
//
// In every skeleton the printer supplies the names in capitals, the sizes (which are functions, since they may
// change from run to run) and the functions that load and store.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = (group_number(id) * THREADS + thread) * LANES;
    if (first < columns()) { finish(0u, 0u, first, vec4f()); }
}
