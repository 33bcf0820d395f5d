#include "cpu/microkernels/planar.h"

#include "cpu/microkernels/combine.h"

// `filters` and `vectors` are constants, whose product is the sums in registers.
DN_INLINE void along_line(const dn_planar_line *line, combining how, size_t filters, size_t vectors) {
    for (size_t x = 0; x < line->width; x += vectors * DN_LANES) {
        vfloat sums[DN_PLANAR_FILTERS * 3], in[6];
        EACH_ROW (f, filters)
            EACH_ROW (v, vectors) sums[f * vectors + v] = nothing_combined(how);
#pragma GCC unroll 1
        for (size_t k = 0; k < line->depth; k++) {
            const float *from = dn_advance(line->input + x, line->offsets[k]);
            EACH_ROW (v, vectors) in[v] = vload(from + v * DN_LANES);
            EACH_ROW (f, filters) {
                vfloat weight = vsplat(how == WEIGHTED ? line->weights[k * DN_PANEL + f] : 0);
                EACH_ROW (v, vectors)
                    sums[f * vectors + v] = combine(how, sums[f * vectors + v], in[v], weight);
            }
        }
        EACH_ROW (f, filters)
            EACH_ROW (v, vectors)
                vstore(line->out + f * line->filter_stride + x + v * DN_LANES, sums[f * vectors + v]);
    }
}

void dn_convolve_line(const dn_planar_line *line) {
    if (line->filters == 1) along_line(line, WEIGHTED, 1, 6);
    if (line->filters == 2) along_line(line, WEIGHTED, 2, 3);
    if (line->filters == 3) along_line(line, WEIGHTED, 3, 3);
}
void dn_sum_line(const dn_planar_line *line) {
    along_line(line, SUMMED, 1, 6);
}
void dn_max_line(const dn_planar_line *line) {
    along_line(line, LARGEST, 1, 6);
}
