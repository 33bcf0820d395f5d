// Winograd's F(4x4, 3x3) gives a cell of 4x4 outputs from a patch of 6x6 inputs with 36 products a channel,
// where the direct way takes 144. Weights and patch are each turned into 36 points, which multiply one to
// one.
#ifndef DN_CPU_MICROKERNELS_TRANSFORMS_H
#define DN_CPU_MICROKERNELS_TRANSFORMS_H

#include "cpu/microkernels/tiles.h"

#define DN_CELL ((size_t)4)
#define DN_PATCH ((size_t)6)
#define DN_POINTS (DN_PATCH * DN_PATCH)
#define DN_CELL_COLUMNS ((size_t)64) // the most that dn_transform_cell takes

_Static_assert(DN_TILE_ROWS >= DN_CELL, "a line of a cell is described as a tile");

// Each reads and writes whole vectors. Point i of element c is at points[i * point_stride + c].

// From taps [3][3][count].
void dn_transform_weights(const float *taps, size_t count, float *points, size_t point_stride);

// From a pointer to each of the 6x6 pixels. Returns their energy, as winograd_check.h defines it. That may be
// NaN for no reason if the channels do not fill their last vector.
float dn_transform_patch(const float *const *pixels, const float *gains, size_t channels, float *points,
                         size_t point_stride);

float dn_pixel_energy(const float *pixel, const float *gains, size_t channels);

// Sums the squares of each channel's weights in a panel [3][3][channels][DN_PANEL]. Returns how many of them
// are not zero.
size_t dn_weigh_channels(const float *panel, size_t channels, float *gains);

// Into the first lines of a cell, each finished and stored as a tile of four rows would be.
void dn_transform_cell(const float *points, size_t point_stride, const dn_tile *lines, size_t line_count);

// ---- For the weights' gradient, which takes the last and the first of those backward

// As dn_transform_patch, with each DN_PANEL of the channels `panel_size` after the last.
void dn_transform_patch_into_panels(const float *const *pixels, size_t channels, float *points,
                                    size_t point_stride, size_t panel_size);

// Copies channel c of each of a cell's pixels to to[pixel * pixel_stride + c * channel_stride].
void dn_spread_cell(const float *const *pixels, size_t channels, float *to, size_t pixel_stride,
                    size_t channel_stride);

// From the gradients of a cell's 4x4 pixels, which are as far apart as the points.
void dn_transform_gradients(const float *pixels, size_t count, float *points, size_t stride);

// One vector of channels, into 3x3 taps. False if a tap is lost in the rounding of the points, or is not
// finite.
bool dn_transform_sums(const float *points, size_t point_stride, float *taps, size_t tap_stride);

#endif
