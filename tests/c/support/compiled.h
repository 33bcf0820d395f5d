// A model as `dunlin compile` would write it, loaded again.
#ifndef TEST_SUPPORT_COMPILED_H
#define TEST_SUPPORT_COMPILED_H

#include "compile/compiler.h"

// With `fixes`, the shapes of `inputs` become the model's, in the original too. NULL on failure.
dn_model *compiled(dn_model *original, dn_tensor *const *inputs, bool fixes, dn_weight_format format,
                   dn_error *error);

#endif
