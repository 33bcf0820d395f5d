#include "support/random.h"

#include <stdlib.h>

uint32_t random_below(uint64_t *state, uint32_t bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((*state >> 32) * bound >> 32);
}

int random_between(uint64_t *state, int least, int most) {
    return least + (int)random_below(state, (uint32_t)(most - least + 1));
}

bool random_one_in(uint64_t *state, int odds) {
    return random_below(state, (uint32_t)odds) == 0;
}

seed_range seeds_to_try(int usual) {
    const char *seed = getenv("DUNLIN_SEED"), *effort = getenv("DUNLIN_EFFORT");
    if (seed) return (seed_range){atoi(seed), atoi(seed) + 1};
    return (seed_range){0, usual * (effort && atoi(effort) > 1 ? atoi(effort) : 1)};
}
