// Joins the parts of each query. A thread has four of its columns.
fn run(group: u32, thread: u32) {
    let vectors = (columns() + 3u) / 4u;
    let query = (group * THREADS + thread) / vectors;
    let vector = (group * THREADS + thread) % vectors;
    let batch = query / rows();
    let row = query % rows();
    if (batch >= batches()) { return; }
    var peak = LOWEST;
    for (var part = 0u; part < PARTS; part++) { peak = max(peak, get_part(place_of_part(batch, row, part)).x); }
    var total = 0.0;
    var sum = vec4f();
    for (var part = 0u; part < PARTS; part++) {
        let place = place_of_part(batch, row, part);
        let scale = exp_of_gap(get_part(place).x, peak);
        total += scale * get_part(place).y;
        sum += scale * get_part(place + 1u + vector);
    }
    store(batch, row, 4u * vector, normalized(sum, total));
}
