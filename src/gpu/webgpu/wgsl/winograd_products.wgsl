// A band's 36 products, for tiled_gemm.wgsl.
const TAPS = 1u;
const PHASES = 1u;
const PHASE_TAPS = 1u;
alias Sum = vec4f;

fn batches() -> u32 { return POINTS; }

fn rows() -> u32 { return band_cells(); }

fn columns() -> u32 { return FILTERS; }

fn depth() -> u32 { return CHANNELS; }

fn row_at(phase: u32, row: u32) -> Row { return Row(row, true); }

fn tap_at(phase: u32, turn: u32) -> u32 { return turn; }

fn locate(point: u32, place: u32, tap: u32) -> u32 { return patch_at(point, place); }

fn load_a(start: u32, k: u32) -> vec4f { return at(start + k / 4u); }

fn load_b(point: u32, tap: u32, k: u32, column: u32) -> mat4x4f {
    let four = (point * CHANNELS + k + vec4u(0, 1, 2, 3)) * (FILTERS / 4u) + column / 4u;
    return mat4x4f(at(four.x), at(four.y), at(four.z), at(four.w));
}

fn add_product(sum: Sum, a: vec4f, b: mat4x4f) -> Sum { return add_reals(sum, a, b); }

fn finish(point: u32, place: u32, column: u32, sum: Sum) { put(product_at(point, place) + column / 4u, sum); }
