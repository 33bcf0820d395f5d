// Seeded random numbers on the host.
#ifndef DN_BASE_RANDOM_H
#define DN_BASE_RANDOM_H

#include <stdint.h>

// 64 random bits. Any number will do as the first state.
int64_t dn_next_random(uint64_t *state);

#endif
