// The rules come from timing a hundred arrangements on 37 shapes from image and text networks, on one large
// card. They are stated in terms of `busy_threads`, so that a smaller GPU gets fewer splits.
#include "gpu/kernels/tiles.h"

#include "gpu/codegen/shader.h"

enum { THREADS = 128, LINE_VECTORS = 8 }; // a cache line has eight vectors

static int64_t parts(int64_t size, int64_t each) {
    return (size + each - 1) / each;
}

dn_product dn_product_of(const dn_kernel *kernel) {
    dn_gemm gemm = dn_gemm_of(kernel);
    dn_phases phases = dn_phases_of(kernel, gemm.rows);
    return (dn_product){.batches = dn_dim_bucket(gemm.batches) * phases.count,
                        .rows = dn_dim_bucket(phases.rows),
                        .columns = dn_dim_bucket(gemm.columns),
                        .depth = dn_dim_bucket(gemm.depth),
                        .taps = phases.taps};
}

dn_dim dn_count_groups(const dn_kernel *kernel, int rows, int columns) {
    dn_gemm gemm = dn_gemm_of(kernel);
    dn_phases phases = dn_phases_of(kernel, gemm.rows);
    dn_dim grid = dn_dim_mul(dn_dim_div_up(phases.rows, dn_fixed(rows)),
                             dn_dim_div_up(gemm.columns, dn_fixed(columns)));
    return dn_dim_mul(gemm.batches, dn_dim_times(grid, phases.count));
}

// Of four rows by four columns.
static int64_t count_tiles(const dn_product *p) {
    return p->batches * parts(p->rows, 4) * parts(p->columns, 4);
}

static int choose_split_k(const dn_product *p, bool columns_adjoin, int64_t busy) {
    int64_t work = parts(p->depth, 4) * p->taps, tiles = count_tiles(p);
    // With eight splits the threads read whole lines of a, and of a transposed b.
    int64_t fewest = work >= 128 || !columns_adjoin ? LINE_VECTORS : 1;
    int most = work >= 256 && 32 * tiles < busy / 4 ? 64 : 32;
    return dn_power_of_two(DN_MIN(DN_MAX(parts(busy + busy / 4, tiles), fewest), work / 4), most);
}

dn_tiles dn_choose_tiles(const dn_product *p, bool columns_adjoin, const dn_gpu_limits *limits) {
    int64_t busy = limits->busy_threads, vectors = parts(p->columns, 4), tiles = count_tiles(p);
    dn_tiles t = {dn_power_of_two(p->rows, 4), .split_k = choose_split_k(p, columns_adjoin, busy)};
    if (tiles >= 2 * busy && p->rows >= 8 && columns_adjoin) t = (dn_tiles){8, .split_k = 1};
    if (t.split_k >= 32 && tiles * t.split_k < busy) t.height = DN_MIN(t.height, 2);
    t.across = dn_power_of_two(vectors, DN_MIN(LINE_VECTORS, limits->group_threads / t.split_k));
    t.down = dn_power_of_two(parts(p->rows, t.height), DN_MAX(THREADS / (t.across * t.split_k), 1));
    return t;
}
