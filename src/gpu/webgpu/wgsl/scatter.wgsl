// One thread makes all the updates of a row, in order, so repeated indices need no atomics. A pass makes UPDATES of them.
fn run(group: u32, thread: u32) {
    let row = group * THREADS + thread;
    if (row >= rows()) { return; }
    let first = pass_number() * UPDATES;
    for (var column = first; column < min(first + UPDATES, columns()); column++) {
        let place = place_of(row, column);
        store(row, place, combine(present(row, place), load(row, column)));
    }
}
