// The depth and the taps of a product as one run of quads, with zeros past its end. A turn takes TURN_QUADS of them.
fn quads_a_tap() -> u32 { return (depth() + 3u) / 4u; }

fn quad_count() -> u32 { return PHASE_TAPS * quads_a_tap(); }

fn is_padding(tap: u32) -> bool { return (PHASES > 1u || quad_count() % TURN_QUADS != 0u) && tap >= TAPS; }

fn quad_of_a(batch: u32, phase: u32, row: u32, quad: u32) -> vec4f {
    let tap = tap_at(phase, quad / quads_a_tap());
    if (is_padding(tap)) { return vec4f(); }
    return load_a(locate(batch, row, tap), quad % quads_a_tap() * 4u);
}

fn quad_of_b(batch: u32, phase: u32, quad: u32, column: u32) -> mat4x4f {
    let tap = tap_at(phase, quad / quads_a_tap());
    if (is_padding(tap)) { return mat4x4f(); }
    return load_b(batch, tap, quad % quads_a_tap() * 4u, column);
}
