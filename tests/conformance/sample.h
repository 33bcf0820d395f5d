// One input or expected output of a case, and how near an answer must come to it.
#ifndef CONFORMANCE_SAMPLE_H
#define CONFORMANCE_SAMPLE_H

#include "dunlin.h"

typedef struct sample {
    char name[128];
    dn_type type;
    int rank;
    int64_t dims[DN_MAX_RANK];
    const uint8_t *data; // inside `file`, so not aligned
    size_t bytes;
    uint8_t *file;
    struct sample *items; // of a sequence or a mapping; or the strings, as `data` and `bytes`
    size_t item_count;
} sample;

// Reads a TensorProto as tests/cases/layout.py writes it.
bool sample_read(const char *path, sample *result);
void sample_free(sample *s);

// An optional with no value gives NULL.
dn_status sample_tensor(dn_engine *engine, const sample *s, dn_tensor **tensor, dn_error *error);

typedef struct tolerance {
    bool l2; // `relative` bounds the whole tensor's error, not each element's
    double relative, absolute;
} tolerance;

// On a mismatch these describe it in `why`.
bool sample_shape_matches(const sample *expected, const dn_tensor *actual, char *why, size_t capacity);
bool sample_values_match(const sample *expected, dn_tensor *actual, tolerance limit, char *why,
                         size_t capacity);

#endif
