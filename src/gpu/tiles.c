#include "gpu/tiles.h"

#include "gpu/shader.h"

enum { BUSY_THREADS = 1 << 15, MOST_SLICES = 64 };

static int64_t parts(int64_t size, int64_t each) {
    return (size + each - 1) / each;
}

// The largest tile that still gives every core work, with as few slices as do so.
dn_tiles dn_choose_tiles(const dn_product *p) {
    static const dn_tiles SHAPES[] = {{8, 2}, {8, 1}, {4, 1}, {2, 1}, {1, 1}};
    int64_t quads = parts(p->depth, 4), vectors = parts(p->columns, 4);
    int most_slices = dn_power_of_two(quads * p->taps / 4, MOST_SLICES);
    dn_tiles t = {0};
    for (int i = 0; i < DN_COUNT(SHAPES); i++) {
        t = SHAPES[i];
        if (t.height >= 2 * p->rows || t.width > vectors) continue;
        int64_t tiles = p->batches * parts(p->rows, t.height) * parts(vectors, t.width);
        t.slices =
            dn_power_of_two(DN_MOST(parts(BUSY_THREADS, tiles), p->columns_adjoin ? 1 : 8), most_slices);
        if (tiles * t.slices >= BUSY_THREADS && (t.width == 1 || t.slices <= 2)) break;
    }
    t.across = dn_power_of_two(parts(vectors, t.width), DN_LEAST(8, DN_MOST_THREADS / t.slices));
    t.down = dn_power_of_two(parts(p->rows, t.height), DN_MOST(128 / (t.across * t.slices), 1));
    return t;
}
