// What the two kernels that score the keys share.

// Scores are kept as bits, since a driver may assume that arithmetic meets no infinity.
const HIDDEN = 0xff800000u;

fn higher(peak: f32, score: u32) -> f32 { return select(max(peak, from_bits(score)), peak, score == HIDDEN); }

// A weight loses digits only as it becomes too small to matter.
fn power_of(score: u32, peak: f32) -> f32 {
    let power = select(exp_of_gap(from_bits(score), peak), nan(), (score & 0x7fffffffu) >= 0x7f800000u);
    return select(power, 0.0, score == HIDDEN);
}

fn visible_keys(batch: u32, row: u32) -> vec2u {
    return vec2u(clamp(vec2i(first_key(batch, row), end_key(batch, row)), vec2i(), vec2i(i32(keys()))));
}

// One part of some keys, in whole blocks.
fn part_of(span: vec2u, part: u32, block: u32) -> vec2u {
    let each = (span.y - min(span.x, span.y) + PARTS * block - 1u) / (PARTS * block) * block;
    return min(span.x + vec2u(part, part + 1u) * each, span.yy);
}

// The sink is one more score, in the first part.
fn sink_of(batch: u32, row: u32, part: u32) -> u32 {
    return select(HIDDEN, bitcast<u32>(sink(batch, row)), HAS_SINK && part == 0u);
}

fn finish_part(batch: u32, row: u32, part: u32, column: u32, sum: vec4f, softmax: vec2f) {
    if (row >= rows() || column >= columns()) { return; }
    if (PARTS == 1u) {
        store(batch, row, column, normalized(sum, softmax.y));
        return;
    }
    if (column == 0u) { put_part(place_of_part(batch, row, part), softmax.xyxy); }
    put_part(place_of_part(batch, row, part) + 1u + column / 4u, sum);
}
