// A workgroup takes HEIGHT queries of one head through the keys, THREADS of them at a time, so no scores are stored.
//
// First each thread scores one key. Then it weighs four columns of the values, for one of SLICES shares of those
// keys, against the largest score that it has met so far. At the end the slices are brought to one scale.
//
// A thread asks for AT_ONCE values together, in lines repeated for each $c, so that it waits for memory once.
const SLICES = THREADS / ACROSS;
var<workgroup> scores: array<array<f32, THREADS>, HEIGHT>;
var<workgroup> peaks: array<array<vec2f, SLICES>, HEIGHT>; // the largest score, and the sum of the weights
var<workgroup> shares: array<array<vec4f, THREADS>, HEIGHT>;

// A weight loses digits only as it becomes too small to matter.
fn quick_exp(a: f32) -> f32 { return select(exp(a), a, real_is_nan(a)); }

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let bands = (rows() + HEIGHT - 1u) / HEIGHT;
    let batch = group_number(id) / bands;
    if (batch >= batches()) { return; }
    let top = group_number(id) % bands * HEIGHT;
    let slice = thread / ACROSS;
    let column = min(4u * (thread % ACROSS), (columns() - 1u) & ~3u);
    let row$r = min(top + $r, rows() - 1u);
    var peak$r = -0x1.fffffep127f;
    var total$r = 0.0;
    var sum$r = vec4f();

    for (var first = 0u; first < keys(); first += THREADS) {
        let count = min(keys() - first, THREADS);
        workgroupBarrier();
        if (thread < count) {
            var product$r = vec4f();
            for (var quad = 0u; quad < (DEPTH + 3u) / 4u; quad++) {
                let key = load_key(batch, first + thread, 4u * quad);
                product$r = fma(load_query(batch, row$r, 4u * quad), key, product$r);
            }
            scores[$r][thread] = score(batch, row$r, first + thread, vec4f(dot(product$r, vec4f(1.0))));
        }
        workgroupBarrier();

        let before$r = peak$r;
        for (var i = slice; i < count; i += SLICES) {
            peak$r = max(peak$r, scores[$r][i]);
        }
        total$r *= exp(before$r - peak$r);
        sum$r *= exp(before$r - peak$r);
        for (var i = slice; i < count; i += AT_ONCE * SLICES) {
            let inside$c = AT_ONCE == 1u || i + $c * SLICES < count;
            let key$c = select(i, i + $c * SLICES, inside$c);
            let value$c = select(vec4f(), load_value(batch, first + key$c, column), inside$c);
            let weight$r_$c = select(0.0, quick_exp(scores[$r][key$c] - peak$r), inside$c);
            total$r += weight$r_$c;
            sum$r += weight$r_$c * value$c;
        }
    }

    shares[$r][thread] = sum$r;
    if (thread % ACROSS == 0u) { peaks[$r][slice] = vec2f(peak$r, total$r); }
    workgroupBarrier();
    for (var item = thread; item < HEIGHT * ACROSS; item += THREADS) {
        let r = item / ACROSS;
        var peak = peaks[r][0].x;
        for (var i = 1u; i < SLICES; i++) { peak = max(peak, peaks[r][i].x); }
        var total = 0.0;
        var sum = vec4f();
        for (var i = 0u; i < SLICES; i++) {
            let scale = exp(peaks[r][i].x - peak);
            total += scale * peaks[r][i].y;
            sum += scale * shares[r][i * ACROSS + item % ACROSS];
        }
        let result = select(vec4f(undefined_result()), sum / total, real_less(0.0, total));
        for (var lane = 0u; lane < 4u; lane++) {
            let place = 4u * (item % ACROSS) + lane;
            if (top + r < rows() && place < columns()) { store(batch, top + r, place, result[lane]); }
        }
    }
}
