// Reading protobuf's wire format from memory.
#ifndef DN_ONNX_PROTOBUF_H
#define DN_ONNX_PROTOBUF_H

#include "base/error.h"

typedef enum dn_wire { DN_VARINT = 0, DN_FIXED64 = 1, DN_DELIMITED = 2, DN_FIXED32 = 5 } dn_wire;

typedef struct dn_message {
    const uint8_t *at, *end;
    dn_error *error;
} dn_message;

typedef struct dn_field {
    uint32_t number;
    dn_wire wire;
    uint64_t value;   // 0 if delimited
    dn_message bytes; // the value as encoded, or what is delimited
} dn_field;

static inline size_t dn_message_size(dn_message message) {
    return (size_t)(message.end - message.at);
}

// These are false at the end of the message, and after any failure.
bool dn_next_field(dn_message *message, dn_field *field);

#define DN_FOR_FIELDS(f, message) for (dn_field f; dn_next_field(&(message), &(f));)

// The bytes of the last field with this number, which are empty if there is none. Damage only ends the
// search.
dn_message dn_field_of(dn_message message, uint32_t number);
bool dn_message_is(dn_message bytes, const char *text);

// Takes one number from a field's bytes, which works whether or not a repeated field is packed.
bool dn_next_number(dn_message *bytes, dn_wire wire, uint64_t *value);

#endif
