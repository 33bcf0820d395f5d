// Flash attention for many queries, as two products through staging.wgsl. A workgroup takes TILE_ROWS queries of one
// head through the keys that any of them sees, KEYS at a time, so blocks that are masked out are never read.
//
// A thread's vector of weights is a line of the second product, which is why QUADS is ACROSS, and each thread
// stages one block. The values' columns go KEYS at a time too, with a tile for each $n.
const KEYS = 4u * VECTORS;
alias Sum = vec4f;
alias Line = vec4f;
alias Block = mat4x4f;

fn add_line(sum: Sum, a: Line, b: Block) -> Sum { return add_reals(sum, a, b); }

// Past the depth a load takes the last line, and gives zeros.
const OVERRUNS = DEPTH % (4u * QUADS) != 0u;

fn clamped_depth(k: u32) -> u32 { return select(k, min(k, (DEPTH - 1u) & ~3u), OVERRUNS); }

fn within_depth(line: Line, k: u32) -> Line { return select(line, Line(), OVERRUNS & (k >= DEPTH)); }

fn query_line(batch: u32, row: u32, k: u32) -> Line { return within_depth(load_query(batch, row, clamped_depth(k)), k); }

fn key_line(batch: u32, key: u32, k: u32) -> Line { return within_depth(load_key(batch, min(key, keys() - 1u), clamped_depth(k)), k); }

fn key_block(batch: u32, key: u32, k: u32) -> Block {
    return transpose(Block(key_line(batch, key, k), key_line(batch, key + 1u, k), key_line(batch, key + 2u, k), key_line(batch, key + 3u, k)));
}

// A cache may hold anything past the keys that are seen.
fn value_line(batch: u32, key: u32, end: u32, column: u32) -> Line {
    return select(Line(), load_value(batch, min(key, end - 1u), min(column, (columns() - 1u) & ~3u)), key < end);
}

fn value_block(batch: u32, key: u32, end: u32, column: u32) -> Block {
    return Block(value_line(batch, key, end, column), value_line(batch, key + 1u, end, column),
                 value_line(batch, key + 2u, end, column), value_line(batch, key + 3u, end, column));
}

fn scores_of(batch: u32, row: u32, first: u32, products: vec4f, visible: vec2u) -> vec4u {
    let four = first + vec4u(0, 1, 2, 3);
    let key = min(four, vec4u(keys() - 1u));
    let scores = vec4f(modified_score(batch, row, key.x, products.x), modified_score(batch, row, key.y, products.y),
                       modified_score(batch, row, key.z, products.z), modified_score(batch, row, key.w, products.w));
    return select(vec4u(HIDDEN), bitcast<vec4u>(scores), (four >= visible.xxxx) & (four < visible.yyyy));
}

// These are `higher` and `power_of` for four scores.
fn highest(peak: f32, scores: vec4u) -> f32 {
    let four = select(bitcast<vec4f>(scores), vec4f(peak), scores == vec4u(HIDDEN));
    return max(max(max(four.x, four.y), max(four.z, four.w)), peak);
}

fn powers_of(scores: vec4u, peak: f32) -> vec4f {
    let powers = exp(2.0 * max(0.5 * bitcast<vec4f>(scores) - 0.5 * peak, vec4f(-100.0)));
    let others = select(vec4f(nan()), vec4f(), scores == vec4u(HIDDEN));
    return select(powers, others, (scores & vec4u(0x7fffffffu)) >= vec4u(0x7f800000u));
}

fn span_of(batch: u32, top: u32) -> vec2u {
    var span = visible_keys(batch, top);
    for (var i = 1u; i < select(1u, TILE_ROWS, HAS_BOUNDS); i++) {
        let visible = visible_keys(batch, min(top + i, rows() - 1u));
        span = vec2u(min(span.x, visible.x), max(span.y, visible.y));
    }
    return span;
}

fn run(group: u32, thread: u32) {
    // Under a causal mask the last queries take the longest, so they start first.
    let bands = (rows() + TILE_ROWS - 1u) / TILE_ROWS;
    let part = group % PARTS;
    let batch = group / PARTS % batches();
    if (group / PARTS / batches() >= bands) { return; }
    let top = (bands - 1u - group / PARTS / batches()) * TILE_ROWS;
    let span = part_of(span_of(batch, top), part, KEYS);
    let x = x_of(thread);
    let place$r = $r * DOWN + y_of(thread);
    let row$r = min(top + place$r, rows() - 1u);
    let visible$r = min(visible_keys(batch, row$r), span.yy);
    var peak$r = higher(LOWEST, sink_of(batch, row$r, part));
    var total$r = select(0.0, power_of(sink_of(batch, row$r, part), peak$r), x == 0u);
    var sums$n = Tile();

    for (var first = span.x; first < span.y; first += KEYS) {
        var tile = Tile();
        for (var turn = 0u; turn < (DEPTH + 4u * QUADS - 1u) / (4u * QUADS); turn++) {
            let query$r = query_line(batch, row$r, 4u * (turn * QUADS + x));
            let block = key_block(batch, first + 4u * (thread % VECTORS), 4u * (turn * QUADS + thread / VECTORS));
            workgroupBarrier();
            stage_line(place$r, x, query$r);
            stage_block(thread / VECTORS, thread % VECTORS, block);
            workgroupBarrier();
            add_staged(&tile, thread);
        }

        let scores$r_$c = scores_of(batch, row$r, first + corner_of(thread, $r, $c).y, tile[$r][$c], visible$r);
        let before$r = peak$r;
        peak$r = highest(peak$r, scores$r_$c);
        workgroupBarrier();
        shared_a[$r][y_of(thread) / 2u][x][thread % 2u].x = peak$r;
        workgroupBarrier();
        for (var other = 0u; other < ACROSS; other++) {
            peak$r = max(peak$r, shared_a[$r][y_of(thread) / 2u][other][thread % 2u].x);
        }
        let scale$r = exp_of_gap(before$r, peak$r);
        total$r *= scale$r;
        sums$n[$r][$c] *= scale$r;
        tile[$r][$c] = powers_of(scores$r_$c, peak$r);
        total$r += dot(tile[$r][$c], vec4f(1.0));

        for (var half = 0u; half < WIDTH; half++) {
            var weights: array<Line, HEIGHT>;
            weights[$r] = select(tile[$r][0], tile[$r][1], half == 1u);
            add_values(&sums$n, weights, batch, vec2u(first + half * 4u * QUADS, span.y), $n * KEYS, thread);
        }
    }

    workgroupBarrier();
    shared_a[$r][y_of(thread) / 2u][x][thread % 2u].x = total$r;
    workgroupBarrier();
    total$r = 0.0;
    for (var other = 0u; other < ACROSS; other++) {
        total$r += shared_a[$r][y_of(thread) / 2u][other][thread % 2u].x;
    }
    var tiles: array<Tile, CHUNKS>;
    var softmaxes: array<vec2f, HEIGHT>;
    tiles[$n] = sums$n;
    softmaxes[$r] = vec2f(peak$r, total$r);
    for (var i = 0u; i < CHUNKS * HEIGHT * WIDTH; i++) {
        let at = vec3u(i / (HEIGHT * WIDTH), i / WIDTH % HEIGHT, i % WIDTH);
        let corner = vec2u(top, at.x * KEYS) + corner_of(thread, at.y, at.z);
        finish_part(batch, corner.x, part, corner.y, tiles[at.x][at.y][at.z], softmaxes[at.y]);
    }
}

// For the next 4 * QUADS keys of a span, and the columns from `left`. The weights are staged with the first columns.
fn add_values(sums: ptr<function, Tile>, weights: array<Line, HEIGHT>, batch: u32, span: vec2u, left: u32, thread: u32) {
    let block = value_block(batch, span.x + 4u * (thread / VECTORS), span.y, left + 4u * (thread % VECTORS));
    workgroupBarrier();
    if (left == 0u) { stage_line($r * DOWN + y_of(thread), x_of(thread), weights[$r]); }
    stage_block(thread / VECTORS, thread % VECTORS, block);
    workgroupBarrier();
    add_staged(sums, thread);
}
