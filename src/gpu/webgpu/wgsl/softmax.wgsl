// What the kernels of attention share. Each keeps an online softmax: the peak of the scores so far, and sums of powers
// that are scaled to that peak.
//
// With few queries, the keys are cut into PARTS, a workgroup to each (split-K). Each leaves its sums in scratch memory,
// and attention_parts.wgsl brings them to one scale.
const LOWEST = -0x1.fffffep127f;

// For a <= b. Halving them keeps the difference finite.
fn exp_of_gap(a: f32, b: f32) -> f32 { return exp(2.0 * max(0.5 * a - 0.5 * b, -100.0)); }

fn normalized(sum: vec4f, total: f32) -> vec4f {
    let gives_zeros = select(ZERO_IF_HIDDEN, ZERO_IF_NAN, real_is_nan(total));
    return select(vec4f(select(nan(), 0.0, gives_zeros)), sum / total, real_less(0.0, total));
}

// A part of a query takes a vector for its peak and total, then one for each four columns.
fn place_of_part(batch: u32, row: u32, part: u32) -> u32 {
    return ((batch * rows() + row) * PARTS + part) * (1u + (columns() + 3u) / 4u);
}
