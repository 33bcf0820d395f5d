// In a transposed convolution with stride s, output position o meets only the taps that leave the same
// remainder by s as o + pad does. So the positions with one remainder, a phase, are a product of their own.
#include "gpu/codegen/shader.h"

enum { MAX_PHASES = 1024 };

// Into how many phases an axis is cut, after `count` along the later ones.
static int phase_step(const dn_window *w, int axis, int count) {
    bool splits = w->transposed && w->dilation[axis] == 1 && w->stride[axis] <= MAX_PHASES / count;
    return splits ? w->stride[axis] : 1;
}

dn_phases dn_phases_of(const dn_kernel *kernel, dn_dim rows) {
    const dn_window *w = &kernel->window;
    dn_phases phases = {1, 1, kernel->space.dims[0]};
    for (int i = w->rank - 1; i >= 0; i--) {
        int step = phase_step(w, i, phases.count);
        phases.rows = dn_dim_mul(phases.rows, dn_dim_div_up(kernel->space.dims[2 + i], dn_fixed(step)));
        phases.count *= step;
        phases.taps *= (w->size[i] + step - 1) / step;
    }
    if (phases.count == 1) phases.rows = rows;
    return phases;
}

void dn_print_phases(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    const dn_window *w = &kernel->window;
    dn_text row = {s->codegen->passing}, tap = {s->codegen->passing};
    dn_dim positions = dn_fixed(1); // along the axes so far
    int count = 1, taps = 1, phase_taps = 1;
    for (int i = w->rank - 1; i >= 0; taps *= w->size[i--]) {
        int step = phase_step(w, i, count), turns = (w->size[i] + step - 1) / step;
        dn_dim size = kernel->space.dims[2 + i];
        const char *remainder = dn_emit(s, "phase / %du %% %du", count, step);
        if (w->transposed) {
            const char *extent = dn_emit_dim(s, size),
                       *each = dn_emit_dim(s, dn_dim_div_up(size, dn_fixed(step)));
            dn_print(&row, "at = rest %% %s * %du + %s;\nrest /= %s;\n", each, step, remainder, each);
            dn_print(&row, "inside &= at < %s;\nnumber += min(at, %s - 1u) * %s;\n", extent, extent,
                     dn_emit_dim(s, positions));
            dn_print(&tap, "at = turn / %du %% %du * %du + (%s + %du) %% %du;\n", phase_taps, turns, step,
                     remainder, w->pad[i] % step + step, step);
            dn_print(&tap, "if (at >= %du) { return TAPS; }\nnumber += at * %du;\n", w->size[i], taps);
        }
        positions = dn_dim_mul(positions, size);
        count *= step;
        phase_taps *= turns;
    }
    dn_define(s, "PHASES", count);
    dn_define(s, "PHASE_TAPS", phase_taps);
    dn_print(&s->body, "fn row_at(phase: u32, row: u32) -> Row {\n");
    if (count == 1) {
        dn_print(&s->body,
                 "return Row(row, true);\n}\nfn tap_at(phase: u32, turn: u32) -> u32 { return turn; }\n");
        return;
    }
    dn_print(&s->body,
             "var rest = row;\nvar at = 0u;\nvar number = 0u;\nvar inside = true;\n%s"
             "return Row(number + rest * %s, inside);\n}\n"
             "fn tap_at(phase: u32, turn: u32) -> u32 {\nvar at = 0u;\nvar number = 0u;\n%s"
             "return select(TAPS, number, turn < PHASE_TAPS);\n}\n",
             dn_string(&row), dn_emit_dim(s, positions), dn_string(&tap));
}
