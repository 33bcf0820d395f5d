// Attention for few queries. A workgroup takes HEIGHT queries of one head through the keys that any of them sees,
// THREADS keys at a time, so no scores are stored.
//
// First each thread scores one key. Then it weighs four columns of the values, for one of SPLIT_K shares of those
// keys, against the largest score that it has met so far. At the end the splits are brought to one scale. Where the
// weights are modified, that pass only finds each softmax's peak and total, and a second one weighs the values.
//
// A thread asks for AT_ONCE values together, in lines repeated for each $c, so that it waits for memory once.
const SPLIT_K = THREADS / ACROSS;
const KEY_PASSES = select(1u, 2u, MODIFIES_WEIGHTS);
var<workgroup> scores: array<array<u32, THREADS>, HEIGHT>;
var<workgroup> peaks: array<array<vec2f, SPLIT_K>, HEIGHT>; // the largest score, and the sum of the powers
var<workgroup> shares: array<array<vec4f, THREADS>, HEIGHT>;

// The peak and the total of all the splits, and of the sink.
fn softmax_of(batch: u32, row: u32, part: u32, r: u32) -> vec2f {
    let extra = sink_of(batch, row, part);
    var peak = higher(LOWEST, extra);
    for (var i = 0u; i < SPLIT_K; i++) { peak = max(peak, peaks[r][i].x); }
    var total = power_of(extra, peak);
    for (var i = 0u; i < SPLIT_K; i++) { total += exp_of_gap(peaks[r][i].x, peak) * peaks[r][i].y; }
    return vec2f(peak, total);
}

fn weight_of(batch: u32, row: u32, key: u32, score: u32, peak: f32, softmax: vec2f) -> f32 {
    if (!MODIFIES_WEIGHTS) { return power_of(score, peak); }
    return modified_weight(batch, row, key, normalized(vec4f(power_of(score, softmax.x)), softmax.y).x);
}

fn run(group: u32, thread: u32) {
    let bands = (rows() + HEIGHT - 1u) / HEIGHT;
    let part = group % PARTS;
    let batch = group / PARTS / bands;
    if (batch >= batches()) { return; }
    let top = group / PARTS % bands * HEIGHT;
    let split = thread / ACROSS;
    let column = min(4u * (thread % ACROSS), (columns() - 1u) & ~3u);
    let row$r = min(top + $r, rows() - 1u);
    let visible$r = visible_keys(batch, row$r);
    var span = visible0;
    span = vec2u(min(span.x, visible$r.x), max(span.y, visible$r.y));
    span = part_of(span, part, THREADS);
    var peak$r = LOWEST;
    var total$r = 0.0;
    var softmax$r = vec2f();
    var sum$r = vec4f();

    for (var key_pass = 0u; key_pass < KEY_PASSES; key_pass++) {
        if (key_pass > 0u) { softmax$r = softmax_of(batch, row$r, part, $r); sum$r = vec4f(); }
        for (var first = span.x; first < span.y; first += THREADS) {
            let count = min(span.y - first, THREADS);
            workgroupBarrier();
            if (thread < count) {
                let own = first + thread;
                var product$r = vec4f();
                for (var quad = 0u; quad < (DEPTH + 3u) / 4u; quad++) {
                    let key = load_key(batch, own, 4u * quad);
                    product$r = fma(load_query(batch, row$r, 4u * quad), key, product$r);
                }
                let score$r = bitcast<u32>(modified_score(batch, row$r, own, dot(product$r, vec4f(1.0))));
                scores[$r][thread] = select(HIDDEN, score$r, own >= visible$r.x && own < visible$r.y);
            }
            workgroupBarrier();

            let before$r = peak$r;
            for (var i = split; i < count; i += SPLIT_K) {
                peak$r = higher(peak$r, scores[$r][i]);
            }
            total$r *= exp_of_gap(before$r, peak$r);
            if (!MODIFIES_WEIGHTS) { sum$r *= exp_of_gap(before$r, peak$r); }
            for (var i = split; i < count; i += AT_ONCE * SPLIT_K) {
                let inside$c = AT_ONCE == 1u || i + $c * SPLIT_K < count;
                let key$c = select(i, i + $c * SPLIT_K, inside$c);
                let value$c = select(vec4f(), load_value(batch, first + key$c, column), inside$c);
                let score$r_$c = select(HIDDEN, scores[$r][key$c], inside$c);
                total$r += power_of(score$r_$c, peak$r);
                sum$r += weight_of(batch, row$r, first + key$c, score$r_$c, peak$r, softmax$r) * value$c;
            }
        }
        if (key_pass == 0u && thread % ACROSS == 0u) { peaks[$r][split] = vec2f(peak$r, total$r); }
        shares[$r][thread] = sum$r;
        workgroupBarrier();
    }

    for (var item = thread; item < HEIGHT * ACROSS; item += THREADS) {
        let r = item / ACROSS;
        if (top + r >= rows()) { break; }
        let softmax = softmax_of(batch, top + r, part, r);
        var sum = vec4f();
        for (var i = 0u; i < SPLIT_K; i++) {
            sum += select(exp_of_gap(peaks[r][i].x, softmax.x), 1.0, MODIFIES_WEIGHTS) * shares[r][i * ACROSS + item % ACROSS];
        }
        finish_part(batch, top + r, part, 4u * (item % ACROSS), sum, select(softmax, vec2f(1.0), MODIFIES_WEIGHTS));
    }
}
