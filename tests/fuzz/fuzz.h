// libFuzzer's interface. seeded.c stands in for the library where a run must be the same every time.
#ifndef TEST_FUZZ_H
#define TEST_FUZZ_H

#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(readability-identifier-naming)
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

// A target may define these. mutations.c does, for those that take models.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *child, size_t room, unsigned seed);
// NOLINTEND(readability-identifier-naming)

// What a target lets the engine allocate.
enum { MEMORY_BUDGET = 32 << 20 };

#endif
