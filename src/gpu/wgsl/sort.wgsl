// Each thread finds one element's place by counting those that go before it.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * THREADS + thread;
    let row = item / columns();
    if (row >= rows()) { return; }
    let column = item % columns();
    let own = load(row, column);
    var place = 0u;
    for (var other = 0u; other < columns(); other++) {
        let value = load(row, other);
        place += u32(select(precedes(value, own), !precedes(own, value), other < column));
    }
    store(row, place, i32(column));
}
