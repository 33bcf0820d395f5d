// Each thread finds one element's place by counting those that go before it, and gives up once that is past the
// places that are wanted. It looks outward from the element, so that it soon does even if the row is in order.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * THREADS + thread;
    let row = item / columns();
    if (row >= rows()) { return; }
    let column = item % columns();
    let own = load(row, column);
    var place = 0u;
    let reach = max(column, columns() - 1u - column);
    for (var gap = 1u; gap <= reach; gap++) {
        if (gap <= column) { place += u32(!precedes(own, load(row, column - gap))); }
        if (column + gap < columns()) { place += u32(precedes(load(row, column + gap), own)); }
        if (place >= wanted()) { return; }
    }
    store(row, place, i32(column));
}
