// Seeded random numbers for tests.
#ifndef TEST_SUPPORT_RANDOM_H
#define TEST_SUPPORT_RANDOM_H

#include <stdint.h>

// From 0 up to, but not including, `bound`.
uint32_t random_below(uint64_t *state, uint32_t bound);

#endif
