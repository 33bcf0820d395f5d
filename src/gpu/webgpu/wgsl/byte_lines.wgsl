// Lines of sixteen signed bytes for tiles.wgsl, which make the product of 8-bit integers. A block is a line for each
// column. The loads are centred, and `input_shift` and `weight_shift` bring them back into the range of a byte:
//
//     sum(a b) = sum((a + s)(b + t)) - s sum(b + t) - t sum(a)
const TURN_QUADS = 4u * QUADS;
struct Line { bytes: vec4u, term: i32, shift: i32 } // the term is sum(a) for a row, and s sum(b + t) for a column
alias Block = array<Line, 4>;
alias Fetched = Block;

fn steps() -> u32 { return (quad_count() + 3u) / 4u; }

// Beside 1.5 * 2 ^ 23, the low bits of a float are those of the integer.
fn packed(four: vec4f, shift: f32) -> u32 { return pack4xU8(bitcast<vec4u>(four + (shift + 0x1.8p23f))); }

fn total_of(bytes: vec4u) -> i32 { return dot_bytes(bytes, vec4u(0x01010101u)); }

fn fetch_line(batch: u32, phase: u32, row: u32, step: u32) -> Line {
    var bytes = vec4u();
    for (var i = 0u; i < 4u; i++) { bytes[i] = packed(quad_of_a(batch, phase, row, 4u * step + i), input_shift()); }
    return Line(bytes, total_of(bytes) - 16 * i32(input_shift()), 0);
}

fn fetch_block(batch: u32, phase: u32, step: u32, column: u32) -> Block {
    let shifts = weight_shifts(batch, column);
    var block = Block();
    for (var i = 0u; i < 4u; i++) {
        let quad = transpose(quad_of_b(batch, phase, 4u * step + i, column));
        for (var lane = 0u; lane < 4u; lane++) { block[lane].bytes[i] = packed(quad[lane], shifts[lane]); }
    }
    for (var lane = 0u; lane < 4u; lane++) {
        block[lane].term = i32(input_shift()) * total_of(block[lane].bytes);
        block[lane].shift = i32(shifts[lane]);
    }
    return block;
}

fn decoded_block(block: Block) -> Block { return block; }

fn dot_lines(a: Line, b: Line) -> i32 { return dot_bytes(a.bytes, b.bytes) - b.term - b.shift * a.term; }

fn add_line(sum: Sum, a: Line, b: Block) -> Sum {
    return sum + Sum(dot_lines(a, b[0]), dot_lines(a, b[1]), dot_lines(a, b[2]), dot_lines(a, b[3]));
}
