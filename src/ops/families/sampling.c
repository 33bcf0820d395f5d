#include "ops/families/sampling.h"

#include <string.h>

dn_interpolation dn_attr_interpolation(dn_op *op, const char *fallback) {
    const char *mode = dn_attr_string(op, "mode", fallback);
    if (!strcmp(mode, "linear") || !strcmp(mode, "bilinear")) return DN_LINEAR;
    if (!strcmp(mode, "cubic") || !strcmp(mode, "bicubic")) return DN_CUBIC;
    dn_expect(op, !strcmp(mode, "nearest"), "mode is \"%s\", not nearest, linear or cubic", mode);
    return DN_NEAREST;
}

dn_value dn_tap_weight(dn_interpolation kind, dn_value distance, double a) {
    dn_value d = dn_min(dn_abs(distance), dn_like(distance, kind)), one = dn_like(d, 1);
    if (kind == DN_LINEAR) return dn_sub(one, d);

    // In factors, so that the weights at whole distances are exact.
    dn_value near = dn_plus(dn_mul(dn_plus(dn_times(d, a + 2), -1), d), -1);
    dn_value far = dn_times(dn_mul(dn_plus(d, -2), dn_plus(d, -2)), a);
    return dn_mul(dn_sub(d, one), dn_where(dn_less(d, one), near, far));
}

dn_value dn_is_inside(dn_value index, dn_dim size) {
    return dn_and(dn_less_equal(dn_like(index, 0), index),
                  dn_less(index, dn_from_dim(index->graph, index->type, size)));
}

static dn_value bring_inside(dn_value index, dn_dim size, dn_outside outside) {
    dn_value last = dn_from_dim(index->graph, DN_INT32, dn_dim_plus(size, -1));
    if (outside == DN_ZEROS || outside == DN_BORDER) return dn_clamp(index, dn_like(index, 0), last);
    int repeated = outside == DN_MIRROR_AT_EDGE; // whether an end element appears twice in a row
    dn_value phase = dn_modulo(index, dn_plus(dn_times(last, 2), 2 * repeated));
    return dn_min(phase, dn_sub(dn_plus(dn_times(last, 2), repeated), phase));
}

dn_taps dn_taps_around(dn_value position, dn_dim size, dn_interpolation kind, dn_outside outside) {
    // The bound keeps the taps' indices from wrapping.
    position = dn_clamp(position, dn_like(position, -0x1p30), dn_like(position, 0x1p30));
    dn_value whole = dn_unary(kind == DN_NEAREST ? DN_ROUND : DN_FLOOR, position);
    dn_taps taps = {.size = size, .count = kind == DN_NEAREST ? 1 : 2 * (int)kind};
    for (int i = 0; i < taps.count; i++) {
        int offset = i - (taps.count - 1) / 2;
        dn_value index = dn_plus(dn_cast(whole, DN_INT32), offset);
        taps.at[i].index = bring_inside(index, size, outside);
        if (outside == DN_ZEROS) taps.at[i].inside = dn_is_inside(index, size);
        if (kind != DN_NEAREST)
            taps.at[i].weight = dn_tap_weight(kind, dn_plus(dn_sub(position, whole), -offset), -0.75);
    }
    return taps;
}

static dn_value combine_optional(dn_scalar_op op, dn_value a, dn_value b) {
    if (a && b) return dn_binary(op, a, b);
    return a ? a : b;
}

dn_value dn_sample(dn_scalar_op combine, dn_value data, int axis, int count, const dn_taps *taps) {
    int choices = 1;
    for (int i = 0; i < count; i++) choices *= taps[i].count;

    dn_value result = NULL;
    for (int choice = 0; choice < choices; choice++) {
        dn_value index = NULL, weight = NULL, inside = NULL;
        for (int i = 0, rest = choice; i < count; rest /= taps[i++].count) {
            int tap = rest % taps[i].count;
            if (index) index = dn_mul(index, dn_from_dim(data->graph, DN_INT32, taps[i].size));
            index = combine_optional(DN_ADD, index, taps[i].at[tap].index);
            weight = combine_optional(DN_MUL, weight, taps[i].at[tap].weight);
            inside = combine_optional(DN_AND, inside, taps[i].at[tap].inside);
        }
        dn_value term = combine_optional(DN_MUL, dn_gather(data, index, axis, DN_CLAMPED), weight);
        if (inside) term = dn_where(inside, term, dn_like(term, 0));
        result = combine_optional(combine, result, term);
    }
    return result;
}

dn_value dn_round_to(dn_value x, dn_type type) {
    return dn_is_float(x->type) && dn_is_integer(type) ? dn_saturate(dn_unary(DN_ROUND, x), type)
                                                       : dn_cast(x, type);
}
