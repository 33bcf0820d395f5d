// One thread makes all the updates of a row, in order, so repeated indices need no atomics.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * THREADS + thread;
    if (row >= rows()) { return; }
    for (var column = 0u; column < columns(); column++) {
        let place = place_of(row, column);
        store(row, place, combine(present(row, place), load(row, column)));
    }
}
