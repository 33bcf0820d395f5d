#include "support/random.h"

#include <stdlib.h>
#include <string.h>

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

typedef struct share {
    int number, count; // from 0
} share;

static share own_share(void) {
    const char *text = getenv("DUNLIN_SHARE"), *slash = text ? strchr(text, '/') : NULL;
    return slash ? (share){atoi(text) - 1, atoi(slash + 1)} : (share){0, 1};
}

bool is_in_share(int number) {
    uint64_t state = (uint64_t)number;
    share own = own_share();
    return (int)random_below(&state, (uint32_t)own.count) == own.number;
}

seed_range seeds_to_try(int usual) {
    const char *seed = getenv("DUNLIN_SEED"), *effort = getenv("DUNLIN_EFFORT");
    if (seed) return (seed_range){atoi(seed), atoi(seed) + 1};
    int count = usual * (effort && atoi(effort) > 1 ? atoi(effort) : 1);
    share own = own_share();
    return (seed_range){count * own.number / own.count, count * (own.number + 1) / own.count};
}
