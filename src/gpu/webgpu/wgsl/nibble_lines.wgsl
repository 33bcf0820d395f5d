// Lines of 32 signed bytes and a scale for tiles.wgsl: activations as quantize.wgsl leaves them, by 4-bit weights. A
// block is a line for each column.
alias Block = array<Line, 4>;
struct Nibbles { words: vec4u, scale: f32, zero: u32 }
alias Fetched = array<Nibbles, 4>;

fn steps() -> u32 { return UNITS; }

fn fetch_line(batch: u32, phase: u32, row: u32, step: u32) -> Line {
    if (UNITS % QUADS != 0u && step >= UNITS) { return Line(); }
    return quantized(row * UNITS + step);
}

fn nibbles_of(step: u32, wanted: u32) -> Nibbles {
    let column = min(wanted, columns() - 1u);
    let unit = min(step, UNITS - 1u);
    let block = unit * 32u / BLOCK;
    return Nibbles(load_quants(0u, column * UNITS + unit), scale_of(0u, column, block), u32(zero_of(0u, column, block)));
}

fn fetch_block(batch: u32, phase: u32, step: u32, column: u32) -> Fetched {
    return Fetched(nibbles_of(step, column), nibbles_of(step, column + 1u), nibbles_of(step, column + 2u), nibbles_of(step, column + 3u));
}

// Each byte's top bit is set first, so that none borrows from its neighbour.
fn centred(words: vec4u, zero: u32) -> vec4u {
    return (((words & vec4u(0x0f0f0f0fu)) | vec4u(0x80808080u)) - zero * 0x01010101u) ^ vec4u(0x80808080u);
}

fn as_line(n: Nibbles) -> Line { return Line(centred(n.words, n.zero), centred(n.words >> vec4u(4), n.zero), n.scale); }

fn decoded_block(four: Fetched) -> Block { return Block(as_line(four[0]), as_line(four[1]), as_line(four[2]), as_line(four[3])); }

fn dot_lines(a: Line, b: Line) -> f32 { return f32(dot_bytes(a.evens, b.evens) + dot_bytes(a.odds, b.odds)) * b.scale; }

fn add_line(sum: Sum, a: Line, b: Block) -> Sum {
    return fma(Sum(dot_lines(a, b[0]), dot_lines(a, b[1]), dot_lines(a, b[2]), dot_lines(a, b[3])), Sum(a.scale), sum);
}
