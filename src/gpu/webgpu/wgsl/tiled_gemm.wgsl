// A product through tiles.wgsl.
fn run(number: u32, thread: u32) {
    let task = task_of(number, vec2u(TILE_ROWS, 4u * VECTORS));
    if (task.batch >= batches() || !is_needed(task.origin.x, thread)) { return; }
    var tile = multiply(task.batch, task.phase, task.origin, thread);
    for (var i = 0u; i < HEIGHT * WIDTH; i++) {
        finish_inside(task, task.origin + corner_of(thread, i / WIDTH, i % WIDTH), tile[i / WIDTH][i % WIDTH]);
    }
}
