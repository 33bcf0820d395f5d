// Linear attention. The columns of a head's state do not affect each other, so a workgroup takes ACROSS of them
// through every token. SPLIT_K threads share a column, and each keeps its fours of it in registers.
//
// With S the decayed state, y = q (S + k^T u) = q S + (q . k) u. So the sums over the keys do not wait for u, and a
// token takes one barrier. The next token is fetched meanwhile.
const THREADS = ACROSS * SPLIT_K;
var<workgroup> shares: array<array<vec3f, THREADS>, 2>; // tokens take turns, so none overwrites what is being read

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let bands = (columns() + ACROSS - 1u) / ACROSS;
    let head = group_number(id) / bands;
    if (head >= heads()) { return; }
    let split = thread / ACROSS;
    let wanted = group_number(id) % bands * ACROSS + thread % ACROSS;
    let column = min(wanted, columns() - 1u);
    let first$r = 4u * (split + $r * SPLIT_K);
    let k$r = min(first$r, (DEPTH - 1u) & ~3u);
    let inside$r = vec4u(first$r) + vec4u(0, 1, 2, 3) < vec4u(DEPTH);
    var state$r = select(vec4f(), load_state(head, column, k$r), inside$r);
    var next$r = mat3x4f(load_query(head, 0u, k$r), load_key(head, 0u, k$r), load_decay(head, 0u, k$r));
    var next_value = vec2f(load_value(head, 0u, column), load_rate(head, 0u));

    for (var token = 0u; token < tokens(); token++) {
        let query$r = select(vec4f(), next$r[0], inside$r);
        let key$r = select(vec4f(), next$r[1], inside$r);
        let value = next_value;
        state$r *= next$r[2];
        let ahead = min(token + 1u, tokens() - 1u);
        next$r = mat3x4f(load_query(head, ahead, k$r), load_key(head, ahead, k$r), load_decay(head, ahead, k$r));
        next_value = vec2f(load_value(head, ahead, column), load_rate(head, ahead));

        var sums = vec3f();
        sums += vec3f(dot(key$r, state$r), dot(query$r, state$r), dot(query$r, key$r));
        shares[token % 2u][thread] = sums;
        workgroupBarrier();
        sums = vec3f();
        for (var other = 0u; other < SPLIT_K; other++) { sums += shares[token % 2u][other * ACROSS + thread % ACROSS]; }

        let update = select(value.x, value.y * (value.x - sums.x), HAS_RATES);
        state$r += key$r * update;
        if (split == 0u && wanted == column) { store(head, token, column, sums.y + sums.z * update); }
    }

    if (wanted != column) { return; }
    if (inside$r[$c]) { store(head, tokens() + first$r + $c, column, state$r[$c]); }
}
