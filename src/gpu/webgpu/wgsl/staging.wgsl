// A workgroup of ACROSS by DOWN threads multiplies what it has staged in workgroup memory: QUADS lines of each of its
// rows, by QUADS blocks of each four of its columns. Of reals, a line is four along the depth, and a block four by four.
//
// A thread keeps HEIGHT by WIDTH vectors of sums in registers. The code generator repeats a line of the template for
// each in place of $r and $c, since only constant indices keep them there on every driver.
const THREADS = ACROSS * DOWN;
const TILE_ROWS = DOWN * HEIGHT;
const VECTORS = ACROSS * WIDTH;
alias Tile = array<array<Sum, WIDTH>, HEIGHT>;

// Each axis is an array of its own, so that a bounds check on a thread's place is made once, outside the loops.
var<workgroup> shared_a: array<array<array<array<Line, 2>, QUADS>, DOWN / 2u>, HEIGHT>;
var<workgroup> shared_b: array<array<array<array<Line, ACROSS>, WIDTH>, 4>, QUADS>;

// Two neighbours have the same columns, and the next two the same rows. Workgroup memory serves such pairs at once.
fn x_of(thread: u32) -> u32 { return thread / 2u % ACROSS; }

fn y_of(thread: u32) -> u32 { return thread / (2u * ACROSS) * 2u + thread % 2u; }

// The row and the first column, within the tile, of one of a thread's vectors.
fn corner_of(thread: u32, r: u32, c: u32) -> vec2u { return vec2u(r * DOWN + y_of(thread), 4u * (c * ACROSS + x_of(thread))); }

fn stage_line(row: u32, quad: u32, line: Line) { shared_a[row / DOWN][row % DOWN / 2u][quad][row % 2u] = line; }

fn stage_block(quad: u32, vector: u32, block: Block) {
    shared_b[quad][0][vector / ACROSS][vector % ACROSS] = block[0];
    shared_b[quad][1][vector / ACROSS][vector % ACROSS] = block[1];
    shared_b[quad][2][vector / ACROSS][vector % ACROSS] = block[2];
    shared_b[quad][3][vector / ACROSS][vector % ACROSS] = block[3];
}

fn add_staged(tile: ptr<function, Tile>, thread: u32) {
    let x = x_of(thread);
    let y = y_of(thread);
    for (var quad = 0u; quad < QUADS; quad++) {
        let b$c = Block(shared_b[quad][0][$c][x], shared_b[quad][1][$c][x], shared_b[quad][2][$c][x], shared_b[quad][3][$c][x]);
        let a$r = shared_a[$r][y / 2u][quad][y % 2u];
        (*tile)[$r][$c] = add_line((*tile)[$r][$c], a$r, b$c);
    }
}
