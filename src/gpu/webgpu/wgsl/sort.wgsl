// A stable merge sort of a row's positions. Each pass merges RUNS sorted runs into one: a thread takes an element,
// and finds its place by bisecting the other runs. Only the first `wanted` places of any run are kept.
//
// The passes write to the output and to scratch memory in turn, so that the last writes the output.
fn position_at(row: u32, place: u32, is_in_output: bool) -> u32 {
    if (pass_number() == 0u) { return place; }
    if (is_in_output) { return sorted(row, place); }
    return spare(row * columns() + place);
}

fn run(group: u32, thread: u32) {
    var length = 1u;
    for (var i = 0u; i < pass_number(); i++) { length *= RUNS; }
    var to_output = true;
    for (var merged = length * RUNS; merged < columns(); merged *= RUNS) { to_output = !to_output; }

    let item = group * THREADS + thread;
    let row = item / columns();
    let column = item % columns();
    var place = column % length;
    if (row >= rows() || place >= wanted()) { return; }
    let position = position_at(row, column, !to_output);
    let own = key_of(row, position);
    let own_start = column - place;
    let first = column - column % (length * RUNS);
    for (var start = first; start < min(first + length * RUNS, columns()); start += length) {
        var low = 0u;
        var high = select(min(min(length, wanted()), columns() - start), 0u, start == own_start);
        while (low < high) {
            let middle = (low + high) / 2u;
            let other = key_of(row, position_at(row, start + middle, !to_output));
            if (select(precedes(other, own), !precedes(own, other), start < own_start)) {
                low = middle + 1u;
            } else {
                high = middle;
            }
        }
        place += low;
        if (place >= wanted()) { return; }
    }
    if (to_output) { put_sorted(row, first + place, position); } else { put_spare(row * columns() + first + place, position); }
}
