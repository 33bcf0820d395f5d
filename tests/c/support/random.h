// Seeded random numbers for tests.
#ifndef TEST_SUPPORT_RANDOM_H
#define TEST_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

// From 0 up to, but not including, `bound`.
uint32_t random_below(uint64_t *state, uint32_t bound);
int random_between(uint64_t *state, int least, int most);
bool random_one_in(uint64_t *state, int odds);

// One of the listed integers.
#define RANDOM_OF(state, ...)                                                                                \
    (((const int[]){__VA_ARGS__})[random_below(state, sizeof((int[]){__VA_ARGS__}) / sizeof(int))])

// The seeds for a test to try: `usual` of them, times DUNLIN_EFFORT if that is set, or DUNLIN_SEED alone.
// DUNLIN_SHARE=K/N leaves the Kth of N parts.
typedef struct seed_range {
    int first, end;
} seed_range;
seed_range seeds_to_try(int usual);

// The same for a test that numbers its cases itself.
bool is_in_share(int number);

#endif
