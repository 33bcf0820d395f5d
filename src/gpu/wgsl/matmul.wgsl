// What the variants of a matrix product share. A convolution is a sum of products over its taps.
//
// A strided transposed convolution is PHASES products, each with the rows and the taps that meet. Otherwise
// `row_at` and `tap_at` change nothing.
struct Row { number: u32, inside: bool }

// Past the edges these give the last row, and the last vector's column, which are safe to read.
fn row_to_read(phase: u32, row: u32) -> u32 { return row_at(phase, min(row, rows() - 1u)).number; }

fn column_to_read(column: u32) -> u32 { return min(column, (columns() - 1u) & ~3u); }

struct Task { batch: u32, phase: u32, origin: vec2u }

// For workgroups that each have `size` rows and columns. Neighbours share the larger of the two matrices, which is
// then read from memory once.
fn task_of(number: u32, size: vec2u) -> Task {
    let grid = (vec2u(rows(), columns()) + size - 1u) / size;
    let group = number / PHASES;
    let is_tall = rows() > columns();
    let place = select(vec2u(group, group / grid.x), vec2u(group / grid.y, group), is_tall) % grid;
    return Task(group / (grid.x * grid.y), number % PHASES, size * place);
}

fn finish_inside(task: Task, corner: vec2u, sum: Sum) {
    let row = row_at(task.phase, corner.x);
    if (corner.x < rows() && corner.y < columns() && row.inside) { finish(task.batch, row.number, corner.y, sum); }
}
