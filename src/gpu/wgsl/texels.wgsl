// The templates for WebGL, which are translated to GLSL. Each shader uses a few of these functions.
//
// A fragment cannot choose where it writes. So it finds the threads whose stores would land in its texel, and does
// their work. A texel holds UNITS stores, and a thread does LANES columns.
fn shade_output(texel: u32, mask: u32) {
    var last = vec4u();
    for (var unit = 0u; unit < UNITS; unit++) {
        let place = place_of_unit(texel * UNITS + unit);
        let thread = vec4u(place.xy, place.z - place.z % LANES, place.w);
        if (((mask >> (unit * 4u / UNITS)) & place.w) == 0u || all(thread == last)) { continue; }
        work(thread.x, thread.y, thread.z);
        last = thread;
    }
}

fn map_work(batch: u32, row: u32, column: u32) { finish(batch, row, column, vec4f()); }

// Four columns of one row. Each step is five fetches and sixteen products.
fn product_work(batch: u32, row: u32, column: u32) {
    var sum = vec4f();
    for (var tap = 0u; tap < TAPS; tap++) {
        let start = locate(batch, row, tap);
        if (start == OUTSIDE) { continue; }
        for (var k = 0u; k < depth(); k += 4u) { sum += load_b(batch, tap, k, column) * load_a(start, k); }
    }
    finish(batch, row, column, sum);
}

fn window_work(batch: u32, row: u32, column: u32) {
    var result = vec4f(identity());
    for (var tap = 0u; tap < TAPS; tap++) {
        let start = locate(batch, row, tap);
        if (start != OUTSIDE) { result = take_in(result, load_a(start, column), tap, column); }
    }
    finish(batch, row, column, result);
}

fn scan_work(batch: u32, row: u32, column: u32) {
    var total = identity();
    for (var earlier = 0u; earlier <= column; earlier++) { total = combine(total, load(row, earlier)); }
    store(row, column, total);
}

// Every instance covers the two texels of struct dn_gpu_fault, and writes them only if it meets a bad index.
fn shade_fault(instance: u32) {
    for (var column = instance; column < columns(); column += INSTANCES) {
        let index = index_at(column);
        let position = from_either_end(index, extent());
        if (position.y == 0u && position.x < extent()) { continue; }
        fault[0] = vec4u(1u, blame(), index);
        fault[1] = vec4u(extent());
        return;
    }
}
