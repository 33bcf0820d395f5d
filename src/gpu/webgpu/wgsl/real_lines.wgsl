// Lines of reals for tiles.wgsl.
const TURN_QUADS = QUADS;
alias Line = vec4f;
alias Block = mat4x4f;
alias Fetched = Block;

fn steps() -> u32 { return quad_count(); }

fn fetch_line(batch: u32, phase: u32, row: u32, step: u32) -> Line { return quad_of_a(batch, phase, row, step); }

fn fetch_block(batch: u32, phase: u32, step: u32, column: u32) -> Block { return quad_of_b(batch, phase, step, column); }

fn decoded_block(block: Block) -> Block { return block; }

fn add_line(sum: Sum, a: Line, b: Block) -> Sum { return add_product(sum, a, b); }
