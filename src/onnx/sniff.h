// Recognising what people load by mistake.
#ifndef DN_ONNX_SNIFF_H
#define DN_ONNX_SNIFF_H

#include <stddef.h>
#include <stdint.h>

// From a file's first bytes, what it is ("an HTML page, ..."); NULL if it could be a model.
const char *dn_sniff(const uint8_t *head, size_t size);

#endif
