// Copies words between buffers that may lack the usages for a copy command.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * THREADS + thread;
    if (at < min(arrayLength(&b0), arrayLength(&b1))) { b1[at] = b0[at]; }
}
