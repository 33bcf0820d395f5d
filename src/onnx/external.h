// Filling a model's tensors from its external data files, one file after another.
#ifndef DN_ONNX_EXTERNAL_H
#define DN_ONNX_EXTERNAL_H

#include "base/weight_store.h"
#include "onnx/model.h"

typedef struct dn_external_reader {
    dn_onnx_model *model;
    int next, end; // in the model's externals: the present file's unfinished tensors
    int64_t position;
    dn_weight_store store; // may be set between writes
} dn_external_reader;

// Checks that no file's name leaves the model's folder.
bool dn_external_begin(dn_external_reader *reader, dn_onnx_model *model, dn_error *error);

// Moves on to the next file and gives its name, or NULL if there is none.
const char *dn_external_next_file(dn_external_reader *reader);

bool dn_external_write(dn_external_reader *reader, const uint8_t *bytes, size_t size, dn_error *error);
bool dn_external_end_file(dn_external_reader *reader, dn_error *error);

#endif
