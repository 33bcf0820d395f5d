// Each thread does LANES neighbouring elements.
//
// In every template the code generator supplies the names in capitals, the sizes (which are functions, since they may
// change from run to run) and the functions that load and store.
fn run(group: u32, thread: u32) {
    let first = (group * THREADS + thread) * LANES;
    if (first < columns()) { finish(0u, 0u, first, vec4f()); }
}
