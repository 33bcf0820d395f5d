// The gradient of a convolution's weights: for each tap, a sum over pixels of outer products.
//
// A thread keeps HEIGHT vectors of filters by WIDTH vectors of channels in registers. Such a tile is shared by SPLIT_K
// threads, which take turns along one part's pixels. Neighbouring tiles form a block of DOWN by ACROSS, and the next
// block is the next tap's, so that a workgroup reads little that the cache has not seen.
const PLACES = THREADS / SPLIT_K;
var<workgroup> shares: array<mat4x4f, THREADS>;

struct Tile { part: u32, batch: u32, tap: u32, row: u32, column: u32 }

fn tile_at(item: u32) -> Tile {
    let size = 4u * vec2u(DOWN * HEIGHT, ACROSS * WIDTH);
    let grid = (vec2u(filters(), channels()) + size - 1u) / size;
    let block = item / (ACROSS * DOWN * TAPS);
    let corner = size * vec2u(block / grid.y % grid.x, block % grid.y) + 4u * vec2u(item / ACROSS % DOWN, item % ACROSS);
    let matrix = block / (grid.x * grid.y);
    return Tile(matrix / batches(), matrix % batches(), item / (ACROSS * DOWN) % TAPS, corner.x, corner.y);
}

fn add_outer_product(sum: mat4x4f, g: vec4f, x: vec4f) -> mat4x4f {
    return mat4x4f(fma(g.xxxx, x, sum[0]), fma(g.yyyy, x, sum[1]), fma(g.zzzz, x, sum[2]), fma(g.wwww, x, sum[3]));
}

fn reduce_splits(tile: Tile, row: u32, column: u32, thread: u32, sum: mat4x4f) {
    shares[thread] = sum;
    workgroupBarrier();
    for (var i = thread / PLACES; i < 4u; i += SPLIT_K) {
        var total = vec4f();
        for (var other = thread % PLACES; other < THREADS; other += PLACES) { total += shares[other][i]; }
        if (tile.part < PARTS && row + i < filters() && column < channels()) {
            store(tile.part, tile.batch, row + i, tile.tap, column, total);
        }
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = tile_at(group_number(id) * PLACES + thread % PLACES);
    let share = (pixels() + PARTS - 1u) / PARTS;
    let end = min(pixels(), (tile.part + 1u) * share);
    let row$r = min(tile.row + 4u * DOWN * $r, (filters() - 1u) & ~3u);
    let column$c = min(tile.column + 4u * ACROSS * $c, (channels() - 1u) & ~3u);
    var sum$r_$c = mat4x4f();
    for (var pixel = tile.part * share + thread / PLACES; pixel < end; pixel += SPLIT_K) {
        let start = locate(tile.batch, pixel, tile.tap);
        let g$r = load_gradient(tile.batch, pixel, row$r);
        let x$c = load_a(start, column$c);
        sum$r_$c = add_outer_product(sum$r_$c, g$r, x$c);
    }
    reduce_splits(tile, tile.row + 4u * DOWN * $r, tile.column + 4u * ACROSS * $c, thread, sum$r_$c);
}
