#include "cpu/kernels/winograd_check.h"

#include "base/error.h"

enum { SIDE = 3, TAPS = SIDE * SIDE };

// The most energy that a patch may have, over that of a window. Even inputs have a ratio of 4, so this allows
// magnitudes that differ by a factor of 64, which costs 6 of a float's 24 bits.
#define WIDEST_RATIO 0x1p14F

// Whole numbers count things, and weights of one sign keep the sign of their inputs. Learned weights show
// that they are neither within the first few.
static bool is_whole_or_one_signed(const float *weights, size_t count) {
    bool has_fraction = false, has_positive = false, has_negative = false;
    for (size_t i = 0; i < count && !(has_fraction && has_positive && has_negative); i++) {
        has_fraction |= weights[i] != floorf(weights[i]);
        has_positive |= weights[i] > 0;
        has_negative |= weights[i] < 0;
    }
    return !(has_fraction && has_positive && has_negative);
}

void dn_find_gains(const float *panel, size_t channels, size_t filters, float *gains) {
    size_t used = dn_weigh_channels(panel, channels, gains);
    // A filter that leaves out most of its window is not measured by the window's energy.
    bool is_mask = 2 * used <= TAPS * channels * filters;
    if (used && (is_mask || is_whole_or_one_signed(panel, TAPS * channels * DN_PANEL))) gains[0] = NAN;
}

static float energy_at(const dn_patch *patch, size_t y, size_t x) {
    return dn_pixel_energy(patch->pixels[y * DN_PATCH + x], patch->gains, patch->channels);
}

// False for an energy that is not finite.
static bool is_strong(float part, float whole) {
    return part * WIDEST_RATIO >= whole && whole < INFINITY;
}

// Along each axis the first three windows share a pixel, and the fourth has pixel 3. So four pixels bound
// every window's energy from below, and show that no one pixel has it all. That settles nearly every cell.
static bool has_strong_centre(const dn_patch *patch, float energy) {
    size_t bottom = patch->lines == DN_CELL ? 3 : DN_MIN(patch->lines, 2);
    size_t right = patch->width == DN_CELL ? 3 : DN_MIN(patch->width, 2);
    for (size_t y = bottom - 1; y <= bottom; y++)
        for (size_t x = right - 1; x <= right; x++)
            if (!is_strong(energy_at(patch, y, x), energy)) return false;
    return true;
}

static float energy_beside_strongest(const float *energies) {
    float strongest = 0, rest = 0;
    for (size_t i = 0; i < DN_POINTS; i++) {
        rest += DN_MIN(strongest, energies[i]);
        strongest = DN_MAX(strongest, energies[i]);
    }
    return rest;
}

unsigned dn_find_unsafe_outputs(const dn_patch *patch, float energy) {
    if (has_strong_centre(patch, energy)) return 0;
    // The whole is summed again, as the caller's may have taken in lanes past the last channel.
    float energies[DN_POINTS], whole = 0;
    for (size_t i = 0; i < DN_POINTS; i++)
        whole += energies[i] = energy_at(patch, i / DN_PATCH, i % DN_PATCH);
    unsigned unsafe = 0, all = 0;
    float rest = energy_beside_strongest(energies);
    bool has_spike = rest != 0 && !is_strong(rest, whole); // in a corner, every window may hold it
    for (size_t y = 0; y < patch->lines; y++) {
        for (size_t x = 0; x < patch->width; x++) {
            float window = 0;
            for (size_t tap = 0; tap < TAPS; tap++)
                window += energies[(y + tap / SIDE) * DN_PATCH + x + tap % SIDE];
            unsigned bit = 1U << (y * DN_CELL + x);
            all |= bit;
            if (is_strong(window, whole)) continue;
            unsafe |= bit;
            has_spike |= window != 0;
        }
    }
    // An output whose window holds the spike is weak too, if its filter has a small weight there.
    return has_spike ? all : unsafe;
}

// Energy cannot tell, as the squares of tiny values are zero too.
static bool is_blank(const float *pixel, size_t channels) {
    if (pixel[0] != 0) return false;
    vint any = {0};
    size_t c = 0;
    for (; c + DN_LANES <= channels; c += DN_LANES) any |= vload(pixel + c) != 0;
    for (; c < channels; c++) any[0] |= pixel[c] != 0;
    for (size_t i = 1; i < DN_LANES; i++) any[0] |= any[i];
    return !any[0];
}

void dn_find_blank_pixels(dn_patch *patch) {
    // An infinite weight turns even a zero into NaN, and so does its gain here.
    if (dn_pixel_energy(patch->zeros, patch->gains, patch->channels) != 0) return;
    for (size_t i = 0; i < DN_POINTS; i++)
        if (is_blank(patch->pixels[i], patch->channels)) patch->pixels[i] = patch->zeros;
}
