// The product of a mixture of experts, for rows that are sorted by expert. A workgroup has some columns of one expert.
// It finds that expert's rows by bisection, and takes every PARTS-th tile of them through tiles.wgsl.
const PHASES = 1u;
const PHASE_TAPS = 1u;

fn tap_at(phase: u32, turn: u32) -> u32 { return turn; }

// In place of a phase, `multiply` passes on where the expert's rows end.
fn row_to_read(end: u32, place: u32) -> u32 { return row_in_order(min(place, end - 1u)); }

fn column_to_read(column: u32) -> u32 { return column; }

fn add_product(sum: vec4f, a: vec4f, b: mat4x4f) -> vec4f { return add_reals(sum, a, b); }

fn load_b(expert: u32, tap: u32, k: u32, column: u32) -> mat4x4f {
    let four = expert * columns() + min(column + vec4u(0, 1, 2, 3), vec4u(columns() - 1u));
    return transpose(mat4x4f(weight_line(k, four.x), weight_line(k, four.y), weight_line(k, four.z), weight_line(k, four.w)));
}

fn first_place_of(expert: u32) -> u32 {
    var low = 0u;
    var high = rows();
    while (low < high) {
        let middle = (low + high) / 2u;
        if (expert_of(row_in_order(middle)) < expert) { low = middle + 1u; } else { high = middle; }
    }
    return low;
}

fn run(group: u32, thread: u32) {
    let bands = (columns() + 4u * VECTORS - 1u) / (4u * VECTORS);
    let expert = group / (PARTS * bands);
    let left = group / PARTS % bands * 4u * VECTORS;
    let end = first_place_of(expert + 1u);
    for (var top = first_place_of(expert) + group % PARTS * TILE_ROWS; top < end; top += PARTS * TILE_ROWS) {
        let tile = multiply(expert, end, vec2u(top, left), thread);
        let at$r_$c = vec2u(top, left) + corner_of(thread, $r, $c);
        if (all(at$r_$c < vec2u(end, columns()))) { finish(0u, row_in_order(at$r_$c.x), at$r_$c.y, tile[$r][$c]); }
    }
}
