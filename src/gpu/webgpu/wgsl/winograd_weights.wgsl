// Transforms the weights of one channel, and finds its gain: the sum of their squares. The gain is negative if the sums
// are likely to be read exactly: where the weights are all whole, all of one sign, or mostly zeros.
var<workgroup> tallies: array<vec4f, THREADS>;

fn spread(a: vec4f, b: vec4f, c: vec4f) -> Six {
    let outer = a / 24.0 + c / 6.0;
    return Six(a / 4.0, (a + c + b) / -6.0, (a + c - b) / -6.0, outer + b / 12.0, outer - b / 12.0, c);
}

fn count_of(flags: vec4<bool>) -> f32 { return dot(vec4f(flags), vec4f(1.0)); }

fn run(k: u32, thread: u32) {
    if (k >= CHANNELS) { return; }
    var tally = vec4f();
    for (var vector = thread; vector < FILTERS / 4u; vector += THREADS) {
        var w: array<vec4f, 9>;
        for (var tap = 0u; tap < 9u; tap++) {
            let four = load_filters(tap, k, 4u * vector);
            tally += vec4f(dot(four, four), count_of(four != floor(four)), count_of(four > vec4f()), count_of(four < vec4f()));
            w[tap] = four;
        }
        let lines = array(spread(w[0], w[3], w[6]), spread(w[1], w[4], w[7]), spread(w[2], w[5], w[8]));
        let points$r = spread(lines[0][$r], lines[1][$r], lines[2][$r]);
        put(((6u * $r + $c) * CHANNELS + k) * (FILTERS / 4u) + vector, points$r[$c]);
    }
    tallies[thread] = tally;
    workgroupBarrier();
    if (thread > 0u) { return; }
    for (var other = 1u; other < THREADS; other++) { tally += tallies[other]; }
    let used = tally.z + tally.w;
    let is_learned = all(tally.yzw > vec3f()) && 2.0 * used > f32(9u * FILTERS);
    put(GAINS + k, vec4f(select(-1.0, tally.x, is_finite(tally.x) && (is_learned || used == 0.0))));
}
