// Has tiled_gemm.wgsl sum a tile directly only if one of its rows lies in a flagged cell.
var<workgroup> has_flag: atomic<u32>;
var<workgroup> verdict: u32;

fn is_needed(top: u32, thread: u32) -> bool {
    let row = min(top + thread % TILE_ROWS, rows() - 1u);
    let line = row / width();
    let cell = (line / height() * cell_grid().x + line % height() / 4u) * cell_grid().y + row % width() / 4u;
    if (at(FLAGS + cell).x != 0.0) { atomicStore(&has_flag, 1u); }
    workgroupBarrier();
    if (thread == 0u) { verdict = atomicLoad(&has_flag); }
    return workgroupUniformLoad(&verdict) != 0u;
}
