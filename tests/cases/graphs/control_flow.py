"""If, Loop and Scan; sequences and optionals; shapes that depend on data. Later runs take other paths."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain

import numpy as np

from ..graph import Case
from ..layout import Array
from .text import numbers, parsed


def branches() -> Iterator[Case]:
    yield parsed(
        """if_reads_outer_values (bool c, float[n,2] x) => (float[?,?] y) <float[2] w = {2, 3}> {
            e = Exp(x)
            y = If(c) <then_branch = t () => (float[?,?] r) { r = Mul(e, w) },
                       else_branch = f () => (float[?,?] r) { r = Concat<axis = 0>(x, e) }>
        }""",
        lambda c, x: np.exp(x) * [2, 3] if c else np.concatenate([x, np.exp(x)]),
        *((c, numbers(n, 2)) for c, n in ((True, 3), (False, 3), (False, 1), (True, 5))),
    )
    yield parsed(
        """if_nested_on_computed_conditions (float[3] x) => (float[3] y) <float zero = {0}> {
            total = ReduceSum<keepdims = 0>(x)
            c = Greater(total, zero)
            y = If(c) <
                then_branch = t () => (float[3] r) {
                    least = ReduceMin<keepdims = 0>(x)
                    d = Greater(least, zero)
                    r = If(d) <then_branch = tt () => (float[3] s) { s = Div(x, total) },
                               else_branch = tf () => (float[3] s) { s = Sub(x, least) }>
                },
                else_branch = f () => (float[3] r) <float[3] own = {7, 8, 9}> { r = Identity(own) }>
        }""",
        lambda x: [7, 8, 9] if x.sum() <= 0 else x / x.sum() if x.min() > 0 else x - x.min(),
        *([x] for x in ([1, 2, 5], [-1, 2, 3], [-4, 2, 1], [3, 1, 1], [9, -2, 3])),
    )
    yield parsed(
        """if_guards_a_branch_that_cannot_run (float[n,3] x) => (float[] y)
            <int64[1] one = {1}, int64[1] axes = {0}> {
            rows = Shape<end = 1>(x)
            c = Equal(rows, one)
            y = If(c) <then_branch = t () => (float[] r) { r = Squeeze(x, axes) },
                       else_branch = f () => (float[] r) { r = Neg(x) }>
        }""",
        lambda x: x[0] if len(x) == 1 else -x,
        *([numbers(n, 3)] for n in (2, 1, 4)),
    )


def doubled_until(x: Array, limit: Array) -> tuple[Array, Array]:
    totals = []
    while not totals or totals[-1] < limit:
        x = 2 * x
        totals.append(x.sum())
    return x, np.array(totals)


def loops() -> Iterator[Case]:
    yield parsed(
        """loop_reads_outer_values (int64 trips, float[n,2] x) => (float[n,2] y)
            <float[2,2] w = {0.5, -1, 1, 0.25}> {
            half = Tanh(x)
            y = Loop(trips, "", x) <body = b (int64 i, bool go, float[n,2] h) => (bool on, float[n,2] next) {
                on = Identity(go)
                product = MatMul(h, w)
                step = Cast<to = 1>(i)
                next = Sum(product, half, step)
            }>
        }""",
        lambda trips, x: reduce(lambda h, i: h @ [[0.5, -1], [1, 0.25]] + np.tanh(x) + i, range(trips), x),
        *((trips, numbers(n, 2)) for trips, n in ((3, 2), (1, 2), (0, 2), (6, 5))),
    )
    yield parsed(
        """loop_stops_on_its_data (float[2] x, float limit) => (float[2] y, float[?] totals)
            <bool yes = {1}> {
            y, totals = Loop("", yes, x) <body =
              b (int64 i, bool go, float[2] h) => (bool on, float[2] next, float total) {
                next = Add(h, h)
                total = ReduceSum<keepdims = 0>(next)
                on = Less(total, limit)
            }>
        }""",
        doubled_until,
        *(([1, 2], limit) for limit in (100, 1, 1e12)),
    )
    yield parsed(
        """loop_that_never_starts (bool start, float[2] x) => (float[2] y, float[?,2] all) <int64 two = {2}> {
            y, all = Loop(two, start, x) <body =
              b (int64 i, bool go, float[2] h) => (bool on, float[2] next, float[2] seen) {
                on = Identity(go)
                next = Add(h, x)
                seen = Identity(h)
            }>
        }""",
        lambda start, x: (3 * x, [x, 2 * x]) if start else (x, np.zeros((0, 2))),
        *((start, [1, 2]) for start in (False, True)),
    )
    yield parsed(
        """loop_state_grows (int64 trips, int64[1] x) => (int64[?] y) {
            y = Loop(trips, "", x) <body = b (int64 i, bool go, int64[?] h) => (bool on, int64[?] next) {
                on = Identity(go)
                total = ReduceSum(h)
                next = Concat<axis = 0>(h, total)
            }>
        }""",
        lambda trips, x: x * [1, *2 ** np.arange(trips)],
        *((trips, [3]) for trips in (4, 0, 40)),
    )
    yield parsed(
        """loop_states_trade_places (int64 trips, float[3] a, float[3] b) => (float[3] p, float[3] q) {
            p, q = Loop(trips, "", a, b) <body =
              swap (int64 i, bool go, float[3] u, float[3] v) => (bool on, float[3] s, float[3] t) {
                on = Identity(go)
                s = Identity(v)
                t = Identity(u)
            }>
        }""",
        lambda trips, a, b: (b, a) if trips % 2 else (a, b),
        *((trips, [1, 2, 3], [4, 5, 6]) for trips in (1, 2, 5)),
    )
    yield parsed(
        """loop_in_loop_with_if (int64 trips, float[n] x) => (float y) <float zero = {0}> {
            y = Loop(trips, "", zero) <body = outer (int64 i, bool go, float a) => (bool on, float b) {
                on = Identity(go)
                b = Loop(i, "", a) <body = inner (int64 j, bool go2, float c) => (bool on2, float d) {
                    on2 = Identity(go2)
                    item = Gather(x, j)
                    positive = Greater(item, zero)
                    d = If(positive) <then_branch = t () => (float r) { r = Add(c, item) },
                                      else_branch = f () => (float r) { r = Identity(c) }>
                }>
            }>
        }""",
        lambda trips, x: sum(np.maximum(x[:i], 0).sum() for i in range(trips)),
        (4, [1, -2, 3]),
        (7, numbers(9)),
    )
    yield parsed(
        """scan_backwards_along_an_inner_axis (float[n] start, float[n,t] x, float gain)
            => (float[n] y, float[n,t] all) {
            y, all = Scan(start, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[n] h, float[n] item) => (float[n] next, float[n] seen) {
                    next = Add(h, item)
                    seen = Mul(next, gain)
                }>
        }""",
        lambda start, x, gain: (start + x.sum(1), gain * (np.c_[start] + x[:, ::-1].cumsum(1)[:, ::-1])),
        *((numbers(n), numbers(n, t), t / 2) for n, t in ((2, 3), (2, 7), (5, 1))),
    )


def running_sums(x: Array, sizes: Array) -> tuple[Array, list[int]]:
    rows = np.split(x, np.cumsum(sizes)[:-1])
    items, lengths = [rows[0]], []
    for i, row in enumerate(rows):
        items.append(row + items[-1].sum(0))
        lengths.append(len(items))
        if i == 0:
            items.insert(0, items[-1])
    return np.concatenate(items), lengths


def containers() -> Iterator[Case]:
    yield parsed(
        """sequence_built_in_a_loop (int64 trips, float[2] x) => (float[?,2] y, int64 count) {
            none = SequenceEmpty<dtype = 1>()
            all = Loop(trips, "", none) <body =
              b (int64 i, bool go, seq(float[2]) s) => (bool on, seq(float[2]) longer) {
                on = Identity(go)
                step = Cast<to = 1>(i)
                item = Mul(x, step)
                longer = SequenceInsert(s, item)
            }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
            count = SequenceLength(all)
        }""",
        lambda trips, x: (np.outer(range(trips), x), trips),
        *((trips, [1, -2]) for trips in (3, 1, 6)),
    )
    yield parsed(
        """sequences_in_a_loop (float[n,2] x, int64[k] sizes) => (float[?,2] y, int64[k] lengths)
            <int64 zero = {0}, int64 back = {-1}, int64[1] down = {0}> {
            rows = SplitToSequence(x, sizes)
            count = SequenceLength(rows)
            start = SequenceAt(rows, zero)
            first = SequenceConstruct(start)
            all, lengths = Loop(count, "", first) <body =
              b (int64 i, bool go, seq(float[?,2]) s) => (bool on, seq(float[?,2]) next, int64 length) {
                on = Identity(go)
                row = SequenceAt(rows, i)
                last = SequenceAt(s, back)
                total = ReduceSum(last, down)
                item = Add(row, total)
                longer = SequenceInsert(s, item)
                newest = SequenceAt(longer, back)
                length = SequenceLength(longer)
                is_first = Equal(i, zero)
                next = If(is_first) <
                    then_branch = t () => (seq(float[?,2]) r) { r = SequenceInsert(longer, newest, zero) },
                    else_branch = f () => (seq(float[?,2]) r) { r = Identity(longer) }>
            }>
            y = ConcatFromSequence<axis = 0>(all)
        }""",
        running_sums,
        *((numbers(sum(sizes), 2), sizes) for sizes in ([2, 3, 1, 2, 2, 4], [1], [3, 3], [2] * 30)),
    )
    yield parsed(
        """sequence_indexed_at_run_time (float[n,2] x, int64 at) => (float[2] item, float[?,2] rest) {
            rows = SplitToSequence<keepdims = 0>(x)
            item = SequenceAt(rows, at)
            others = SequenceErase(rows, at)
            rest = ConcatFromSequence<axis = 0, new_axis = 1>(others)
        }""",
        lambda x, at: (x[at], np.delete(x, at, 0)),
        *((numbers(n, 2), at) for n, at in ((3, 0), (3, -1), (5, 2))),
    )
    yield parsed(
        """optional_from_a_branch (bool c, float[2] x) => (bool present, float[2] y) {
            maybe = If(c) <then_branch = t () => (optional(float[2]) r) { r = Optional(x) },
                           else_branch = f () => (optional(float[2]) r) {
                               r = Optional<type: type_proto = float[2]>()
                           }>
            present = OptionalHasElement(maybe)
            y = If(present) <then_branch = t2 () => (float[2] s) { s = OptionalGetElement(maybe) },
                             else_branch = f2 () => (float[2] s) { s = Neg(x) }>
        }""",
        lambda c, x: (c, x if c else -x),
        *((c, [1, 2]) for c in (True, False)),
    )


def shapes_from_data() -> Iterator[Case]:
    yield parsed(
        """nonzero_feeds_more_work (float[n] x) => (float[?] y, int64[2] shape) <float zero = {0}> {
            keep = Greater(x, zero)
            found = NonZero(keep)
            shape = Shape(found)
            places = Transpose(found)
            kept = GatherND(x, places)
            y = Sqrt(kept)
        }""",
        lambda x: (np.sqrt(x[x > 0]), [1, (x > 0).sum()]),
        *([x] for x in ([1, -1, 4], [-1, 9, 4], [-1, -1, -1], [1, 4, 9], [4])),
    )
    yield parsed(
        """one_count_after_another (int64[n] x, bool[n] keep) => (int64[?] distinct, int64[?] ramp)
            <int64 zero = {0}, int64 one = {1}> {
            kept = Compress(x, keep)
            distinct = Unique(kept)
            total = ReduceSum<keepdims = 0>(distinct)
            ramp = Range(zero, total, one)
        }""",
        lambda x, keep: (np.unique(x[keep]), np.arange(np.unique(x[keep]).sum())),
        ([3, 1, 3, 2], [1, 1, 1, 0]),
        ([3, 1, 3, 2], [1, 0, 1, 1]),
        ([5, 5, 1, 2, 0], [1, 1, 1, 1, 1]),
    )
    yield parsed(
        """length_computed_in_floats (float[n] durations) => (float[?,n] y) {
            whole = Ceil(durations)
            total = ReduceSum(whole)
            rows = Cast<to = 7>(total)
            columns = Shape(durations)
            shape = Concat<axis = 0>(rows, columns)
            y = Expand(whole, shape)
        }""",
        lambda durations: np.tile(np.ceil(durations), (int(np.ceil(durations).sum()), 1)),
        *([x] for x in ([0.5, 1.5], [2.5, 1.5], [0.1, 0.2, 3])),
    )
    yield parsed(
        """sizes_arrive_at_run_time (float[n] x, int64[2] shape, int64[1] k, int64[1] axes)
            => (float[?,?] top, float[?] sums) {
            matrix = Reshape(x, shape)
            top, places = TopK(matrix, k)
            sums = ReduceSum<keepdims = 0>(matrix, axes)
        }""",
        lambda x, shape, k, axes: (-np.sort(-x.reshape(shape))[:, : k[0]], x.reshape(shape).sum(axes[0])),
        *((numbers(12), s, [k], [a]) for s, k, a in (([3, 4], 2, 0), ([-1, 6], 2, 0), ([3, 4], 4, 1))),
    )


def cases() -> Iterator[Case]:
    return chain(branches(), loops(), containers(), shapes_from_data())
