// Runs a target over mutations of some files, with no feedback, so that each run is the same as the last.
#include <stdio.h>

#include "fuzz.h"
#include "support/check.h"
#include "support/random.h"

enum { ROOM = 1 << 16 };

#pragma weak LLVMFuzzerCustomMutator
#pragma weak LLVMFuzzerCustomCrossOver

static uint64_t random_state;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
    if (!size || !room) return 0;
    size_t at = random_below(&random_state, (uint32_t)size);
    if (random_one_in(&random_state, 8)) return at;
    data[at] = (uint8_t)(random_one_in(&random_state, 2) ? data[at] ^ 1U << random_below(&random_state, 8)
                                                         : random_below(&random_state, 256));
    return size;
}

static size_t read_file(const char *path, uint8_t *bytes) {
    FILE *file = fopen(path, "rb");
    if (!file) fail_msg("cannot open %s", path);
    size_t size = file ? fread(bytes, 1, ROOM, file) : 0;
    if (file) fclose(file);
    return size;
}

static size_t mutate(int seed, int file_count, char **paths, uint8_t *bytes) {
    static uint8_t first[ROOM], second[ROOM];
    random_state = (uint64_t)seed;
    size_t size = read_file(paths[random_below(&random_state, (uint32_t)file_count)], first);
    memcpy(bytes, first, size);
    if (!LLVMFuzzerCustomMutator) return LLVMFuzzerMutate(bytes, size, ROOM);
    if (!LLVMFuzzerCustomCrossOver || !random_one_in(&random_state, 4))
        return LLVMFuzzerCustomMutator(bytes, size, ROOM, (unsigned)seed);
    size_t second_size = read_file(paths[random_below(&random_state, (uint32_t)file_count)], second);
    return LLVMFuzzerCustomCrossOver(first, size, second, second_size, bytes, ROOM, (unsigned)seed);
}

// seeded-TARGET ROUNDS FILE...    With 0 rounds, each file runs once as it stands.
int main(int argc, char **argv) {
    static uint8_t bytes[ROOM];
    if (argc < 3) return EXIT_FAILURE;
    int rounds = (int)strtol(argv[1], NULL, 10);
    seed_range seeds = rounds ? seeds_to_try(rounds) : (seed_range){0, argc - 2};
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        fprintf(stderr, "DUNLIN_SEED=%d\r", seed);
        size_t size = rounds ? mutate(seed, argc - 2, argv + 2, bytes) : read_file(argv[2 + seed], bytes);
        // A block of the exact size lets the sanitizer see a read past its end.
        uint8_t *exact = malloc(size + !size);
        if (!exact) return EXIT_FAILURE;
        LLVMFuzzerTestOneInput(memcpy(exact, bytes, size), size);
        free(exact);
    }
    return EXIT_SUCCESS;
}
