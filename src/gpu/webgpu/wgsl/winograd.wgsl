// What the steps of Winograd's F(4x4, 3x3) share. A cell is 4 by 4 outputs, and needs a patch of 6 by 6 inputs. The
// cells go in bands of `band_cells()`, so that their transforms fit in scratch memory.
//
// The first scratch buffer has, in vectors: the transformed weights [36][channels][filters / 4], a gain for each
// channel, a flag for each cell, and a band's transformed patches [36][cells][channels / 4]. The second has their
// products [36][cells][filters / 4].
const POINTS = 36u;
const GAINS = POINTS * CHANNELS * FILTERS / 4u;
const FLAGS = GAINS + CHANNELS;
alias Six = array<vec4f, 6>;

fn cell_grid() -> vec2u { return (vec2u(height(), width()) + 3u) / 4u; }

fn cells() -> u32 { return images() * cell_grid().x * cell_grid().y; }

fn patch_at(point: u32, place: u32) -> u32 { return FLAGS + cells() + (point * band_cells() + place) * (CHANNELS / 4u); }

fn product_at(point: u32, place: u32) -> u32 { return (point * band_cells() + place) * (FILTERS / 4u); }

// The image, and the top and the left of the outputs.
fn origin_of(cell: u32) -> vec3u {
    let grid = cell_grid();
    return vec3u(cell / (grid.x * grid.y), cell / grid.y % grid.x * 4u, cell % grid.y * 4u);
}
