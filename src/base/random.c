#include "base/random.h"

// SplitMix64. Checkpoints hold its state, so it must not change.
int64_t dn_next_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return (int64_t)(z ^ z >> 31);
}
