// In a transposed convolution with stride s, output position o meets only the taps that leave the same
// remainder by s as o + pad does. So the positions with one remainder, a phase, are a product of their own.
#include "gpu/shader.h"

enum { MOST_PHASES = 1024 };

dn_phases dn_print_phases(dn_shader *s, dn_dim rows) {
    const dn_kernel *kernel = s->kernel;
    const dn_window *w = &kernel->window;
    dn_phases phases = {1, 1, rows};
    dn_text row = {s->shop->passing}, tap = {s->shop->passing};
    dn_dim positions = dn_fixed(1), places = dn_fixed(1); // along the axes so far: in all, and in one phase
    int taps = 1;
    for (int i = w->rank - 1; i >= 0; taps *= w->size[i--]) {
        bool splits = w->transposed && w->dilation[i] == 1 && w->stride[i] <= MOST_PHASES / phases.count;
        int step = splits ? w->stride[i] : 1, turns = (w->size[i] + step - 1) / step;
        dn_dim size = kernel->space.dims[2 + i], part = dn_dim_div_up(size, dn_fixed(step));
        const char *remainder = dn_spell(s, "phase / %du %% %du", phases.count, step);
        if (w->transposed) {
            const char *extent = dn_spell_dim(s, size), *each = dn_spell_dim(s, part);
            dn_print(&row, "at = rest %% %s * %du + %s;\nrest /= %s;\n", each, step, remainder, each);
            dn_print(&row, "inside &= at < %s;\nnumber += min(at, %s - 1u) * %s;\n", extent, extent,
                     dn_spell_dim(s, positions));
            dn_print(&tap, "at = turn / %du %% %du * %du + (%s + %du) %% %du;\n", phases.taps, turns, step,
                     remainder, w->pad[i] % step + step, step);
            dn_print(&tap, "if (at >= %du) { return TAPS; }\nnumber += at * %du;\n", w->size[i], taps);
        }
        positions = dn_dim_mul(positions, size);
        places = dn_dim_mul(places, part);
        phases.count *= step;
        phases.taps *= turns;
    }
    dn_define(s, "PHASES", phases.count);
    dn_define(s, "PHASE_TAPS", phases.taps);
    dn_print(&s->body, "fn row_at(phase: u32, row: u32) -> Row {\n");
    if (phases.count == 1) {
        dn_print(&s->body,
                 "return Row(row, true);\n}\nfn tap_at(phase: u32, turn: u32) -> u32 { return turn; }\n");
        return phases;
    }
    dn_print(&s->body,
             "var rest = row;\nvar at = 0u;\nvar number = 0u;\nvar inside = true;\n%s"
             "return Row(number + rest * %s, inside);\n}\n"
             "fn tap_at(phase: u32, turn: u32) -> u32 {\nvar at = 0u;\nvar number = 0u;\n%s"
             "return select(TAPS, number, turn < PHASE_TAPS);\n}\n",
             dn_string(&row), dn_spell_dim(s, positions), dn_string(&tap));
    phases.rows = dn_dim_mul(kernel->space.dims[0], places);
    return phases;
}
