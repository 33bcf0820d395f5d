// Writing a model back: its own file, field for field, with other elements in some tensors.
#ifndef DN_ONNX_WRITE_H
#define DN_ONNX_WRITE_H

#include "onnx/model.h"

// A new reference to the tensor to write in place of the original, with its type and shape. NULL on failure.
typedef dn_tensor *dn_substitute(const void *context, dn_tensor *original, dn_error *error);

// The file, as a uint8 vector. It holds any external data too.
dn_tensor *dn_onnx_write(const dn_onnx_model *model, dn_substitute *substitute, const void *context,
                         dn_error *error);

// False for a sparse initializer, which is written as it was.
bool dn_onnx_can_replace(const dn_onnx_model *model, const dn_tensor *tensor);

#endif
