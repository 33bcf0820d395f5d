// Where a tile lies in a value.
#ifndef DN_TILE_REGION_H
#define DN_TILE_REGION_H

#include "base/tensor.h"

// A grid cuts at most so many axes: a batch, and the three of a volume.
#define DN_MAX_CUTS 4

// What one cut of the grid means for one value. Tile number t along that cut takes `size` positions from
// start + t * step. They may lie outside the value, so that every tile has one shape.
//
// As a rule the positions are an axis's own. Where a reshape has merged axes, they are those of the middle
// factor of an axis of outer * extent * inner elements.
typedef struct dn_span {
    int axis;
    bool needs_zeros;      // a reader takes what lies outside the value for padding
    int64_t extent, inner; // an extent of 0 means that the cut leaves the value whole
    int64_t start, size, step;
} dn_span;

// Zero is the whole value.
typedef struct dn_tile_region {
    dn_span spans[DN_MAX_CUTS]; // by cut
} dn_tile_region;

// The tiles of a stage. The cuts that are not in use have one tile.
typedef struct dn_grid {
    dn_tile_region first; // the first tile, in the stage's results
    int counts[DN_MAX_CUTS];
} dn_grid;

static inline bool dn_is_whole(const dn_tile_region *region) {
    bool is_whole = true;
    for (int cut = 0; cut < DN_MAX_CUTS; cut++) is_whole &= !region->spans[cut].extent;
    return is_whole;
}

// Turns a value's sizes into those of its tiles.
static inline void dn_cut_sizes(const dn_tile_region *region, int64_t *sizes) {
    for (const dn_span *span = region->spans; span < region->spans + DN_MAX_CUTS; span++)
        if (span->extent) sizes[span->axis] = sizes[span->axis] / span->extent * span->size;
}

#endif
