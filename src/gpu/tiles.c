// The rules come from timing a hundred arrangements on 37 shapes from image and text networks, on one large
// card. They are stated in terms of `busy_threads`, so that a smaller GPU gets fewer slices and stages
// sooner.
#include "gpu/tiles.h"

#include "gpu/shader.h"

enum { THREADS = 128, LINE_VECTORS = 8 }; // a cache line has eight vectors

static const dn_tiles STAGED = {.height = 4, .across = 16, .down = 8, .slices = 1, .staged = true};

static int64_t parts(int64_t size, int64_t each) {
    return (size + each - 1) / each;
}

static int choose_slices(const dn_product *p, int64_t tiles, int64_t busy) {
    int64_t work = parts(p->depth, 4) * p->taps;
    // With eight slices the threads read whole lines of a, and of a transposed b.
    int64_t fewest = work >= 128 || !p->columns_adjoin ? LINE_VECTORS : 1;
    int most = work >= 256 && 32 * tiles < busy / 4 ? 64 : 32;
    return dn_power_of_two(DN_LEAST(DN_MOST(parts(busy + busy / 4, tiles), fewest), work / 4), most);
}

dn_tiles dn_choose_tiles(const dn_product *p, const dn_gpu_limits *limits) {
    int64_t busy = limits->busy_threads;
    int64_t vectors = parts(p->columns, 4), tiles = p->batches * parts(p->rows, 4) * vectors;
    int64_t staged_rows = STAGED.down * STAGED.height;
    int64_t padded =
        parts(p->rows, staged_rows) * staged_rows * parts(vectors, STAGED.across) * STAGED.across;
    if (4 * tiles >= 3 * busy && p->depth * p->taps >= 64 && 4 * p->rows * vectors >= 3 * padded)
        return STAGED;

    dn_tiles t = {dn_power_of_two(p->rows, 4), .slices = choose_slices(p, tiles, busy)};
    if (tiles >= 2 * busy && p->rows >= 8 && p->columns_adjoin) t = (dn_tiles){8, .slices = 1};
    if (t.slices >= 32 && tiles * t.slices < busy) t.height = DN_LEAST(t.height, 2);
    t.across = dn_power_of_two(vectors, DN_LEAST(LINE_VECTORS, limits->group_threads / t.slices));
    t.down = dn_power_of_two(parts(p->rows, t.height), DN_MOST(THREADS / (t.across * t.slices), 1));
    return t;
}
