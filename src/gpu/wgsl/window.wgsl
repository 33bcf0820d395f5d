// Pools and depthwise convolutions. A thread does four channels of one position.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quads = (columns() + 3u) / 4u;
    let item = group_number(id) * THREADS + thread;
    let row = item / quads;
    if (row >= rows()) { return; }
    let column = 4u * (item % quads);
    var result = vec4f(identity());
    for (var tap = 0u; tap < TAPS; tap++) {
        let start = locate(0u, row, tap);
        result = select(take_in(result, load_a(start, column), tap, column), result, start == OUTSIDE);
    }
    finish(0u, row, column, result);
}
