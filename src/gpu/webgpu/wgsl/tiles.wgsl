// The main loop of a product through staging.wgsl. The workgroup reads each element once, and a step is one line along
// the depth. The next QUADS steps are fetched into registers while the present ones are multiplied: each thread takes
// a line for each $n, and at most one block.
fn multiply(batch: u32, phase: u32, origin: vec2u, thread: u32) -> Tile {
    let turns = (steps() + QUADS - 1u) / QUADS;
    let quad = thread / 2u % QUADS;
    let place$n = $n * (THREADS / QUADS) + thread / (2u * QUADS) * 2u + thread % 2u;
    let row$n = row_to_read(phase, origin.x + place$n);
    let column = column_to_read(origin.y + 4u * (thread % VECTORS));
    let has_block = QUADS * VECTORS == THREADS || thread < QUADS * VECTORS;

    var tile = Tile();
    var line$n = fetch_line(batch, phase, row$n, quad);
    var block = Fetched();
    if (has_block) { block = fetch_block(batch, phase, thread / VECTORS, column); }
    for (var turn = 0u; turn < turns; turn++) {
        workgroupBarrier();
        stage_line(place$n, quad, line$n);
        if (has_block) { stage_block(thread / VECTORS, thread % VECTORS, decoded_block(block)); }
        workgroupBarrier();
        let next = min(turn + 1u, turns - 1u) * QUADS;
        line$n = fetch_line(batch, phase, row$n, next + quad);
        if (has_block) { block = fetch_block(batch, phase, next + thread / VECTORS, column); }
        add_staged(&tile, thread);
    }
    return tile;
}
