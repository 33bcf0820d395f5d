// A heavy kernel reads its first input through `locate`, which finds where a row's tap starts, and `load_a`,
// which reads four elements from there.
#include "gpu/codegen/shader.h"

dn_shader_operand dn_print_load_a(dn_shader *s, const dn_view *x, dn_mapping *mapping, bool may_be_outside) {
    dn_shader_operand whole = dn_bind(s, x, mapping, DN_DEPTH, NULL), inner = whole;
    dn_mapping depth = dn_only(mapping, DN_DEPTH);
    inner.mapping = &depth;
    inner.view.offset = inner.view.advance = dn_fixed(0);
    if (s->kernel->quantization.format == DN_QUANT_INT8) inner.zero_point = dn_emit_input_zero(s);
    dn_define(s, "OUTSIDE", -1);
    dn_print(&s->body, "fn load_a(start: u32, k: u32) -> vec4f {\n");
    if (may_be_outside) dn_print(&s->body, "if (start == OUTSIDE) { return vec4f(); }\n");
    dn_print_four(s, &inner, "start", "k", dn_extent(&x->shape, mapping, DN_DEPTH));
    mapping->of[DN_DEPTH].count = 0;
    return whole;
}

// Whether a tap may miss the input along one axis of the window.
static bool may_miss(const dn_kernel *kernel, int i) {
    const dn_window *w = &kernel->window;
    dn_dim in = kernel->inputs[0].shape.dims[2 + i], out = kernel->space.dims[2 + i];
    if (w->transposed || w->pad[i] > 0 || !dn_is_fixed(in) || !dn_is_fixed(out)) return true;
    return (dn_dim_now(out) - 1) * w->stride[i] + (int64_t)(w->size[i] - 1) * w->dilation[i] - w->pad[i] >=
           dn_dim_now(in);
}

void dn_print_window(dn_shader *s, const dn_view *x) {
    const dn_kernel *kernel = s->kernel;
    const dn_window *w = &kernel->window;
    dn_mapping mapping = {.of = {[DN_ROW] = {1, {0}}, [DN_BATCH] = {1, {1}}, [DN_DEPTH] = {1, {2}}}};
    bool misses = false;
    for (int i = 0; i < w->rank; i++) misses |= may_miss(kernel, i);
    dn_shader_operand a = dn_print_load_a(s, x, &mapping, misses);

    dn_print(&s->body,
             "fn locate(batch: u32, output: u32, tap: u32) -> u32 {\nvar row = output;\nvar at = 0u;\n"
             "var inside = true;\n");
    int taps = 1;
    for (int i = w->rank - 1; i >= 0; taps *= w->size[i--]) {
        const char *size = dn_emit_dim(s, kernel->space.dims[2 + i]);
        dn_print(&s->body, "{\nlet reach = tap / %du %% %du * %du - %uu;\n", taps, w->size[i], w->dilation[i],
                 (unsigned)w->pad[i]);
        if (w->transposed)
            dn_print(
                &s->body,
                "let spot = row %% %s - reach;\nlet position = spot / %du;\ninside &= spot %% %du == 0u;\n",
                size, w->stride[i], w->stride[i]);
        else
            dn_print(&s->body, "let position = row %% %s * %du + reach;\n", size, w->stride[i]);
        if (may_miss(kernel, i))
            dn_print(&s->body, "inside &= position < %s;\n", dn_emit_dim(s, x->shape.dims[3 + i]));
        dn_print(&s->body, "at += position * %s;\nrow /= %s;\n}\n",
                 dn_emit_dim(s, dn_dim_div(x->strides[3 + i], dn_fixed(a.wide ? 4 : 1))), size);
    }
    dn_print(&s->body, "return select(OUTSIDE, at + %s, inside);\n}\n", dn_emit_offset(s, &a));
    dn_define(s, "TAPS", taps);
}

dn_view dn_grouped(const dn_view *view, dn_dim groups, dn_dim channels) {
    dn_view result = *view;
    for (int i = result.shape.rank++; i > 1; i--) {
        result.shape.dims[i] = view->shape.dims[i - 1];
        result.strides[i] = view->strides[i - 1];
    }
    result.shape.dims[1] = groups;
    result.shape.dims[2] = channels;
    result.strides[1] = dn_dim_is(groups, 1) ? dn_fixed(0) : dn_dim_mul(channels, view->strides[1]);
    return result;
}
