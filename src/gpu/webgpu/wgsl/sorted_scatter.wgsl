// A scatter whose updates have been sorted by their places. The first thread of each run with one place makes all its
// updates, in their order, so the result is that of a loop and needs no atomics. A pass takes UPDATES of each row.
fn run(group: u32, thread: u32) {
    let each = min(columns(), UPDATES);
    let row = (group * THREADS + thread) / each;
    let start = pass_number() * UPDATES;
    let end = min(start + UPDATES, columns());
    var rank = start + (group * THREADS + thread) % each;
    if (row >= rows() || rank >= end) { return; }
    let place = place_of(row, sorted(row, rank));
    if (rank > start && place_of(row, sorted(row, rank - 1u)) == place) { return; }
    var value = present(row, place);
    for (; rank < end && place_of(row, sorted(row, rank)) == place; rank++) { value = combine(value, load(row, sorted(row, rank))); }
    store(row, place, value);
}
