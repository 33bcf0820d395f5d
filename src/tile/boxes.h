// Moving a tile's elements to and from a store, on the host.
#ifndef DN_TILE_BOXES_H
#define DN_TILE_BOXES_H

#include "tile/tiling.h"

// A dense array that stands for part of a store, from `start`. It may hang over the store's edges.
typedef struct dn_box {
    int rank;
    int64_t start[DN_MAX_RANK], sizes[DN_MAX_RANK];
} dn_box;

// With no `place`, it is the whole store.
dn_box dn_box_of(const dn_tile_store *store, const dn_tile_region *region, const int *place);

// False if they have no element in common.
bool dn_overlap(const dn_box *a, const dn_box *b, dn_box *both);

// Copies what they have in common.
void dn_copy_box(dn_tensor *to, const dn_box *to_box, const dn_tensor *from, const dn_box *from_box);

// One element of a statistic, over the tiles so far.
typedef struct dn_total {
    double terms, value, squares;
} dn_total;

// Adds a tile's share, of so many terms each. `squares` may be NULL.
void dn_add_share(dn_total *totals, const dn_box *whole, const dn_box *box, dn_scalar_op op, int64_t terms,
                  const dn_tensor *values, const dn_tensor *squares);

#endif
