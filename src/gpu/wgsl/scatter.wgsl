// One thread makes all the updates of a row, in order, so repeated indices need no atomics. A pass makes UPDATES of them.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * THREADS + thread;
    if (row >= rows()) { return; }
    let first = pass_number() * UPDATES;
    for (var column = first; column < min(first + UPDATES, columns()); column++) {
        let place = place_of(row, column);
        store(row, place, combine(present(row, place), load(row, column)));
    }
}
