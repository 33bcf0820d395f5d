#include "onnx/protobuf.h"

#include <string.h>

static bool malformed(const dn_message *message) {
    return dn_fail(message->error, DN_INVALID_MODEL, "the model is damaged: a field is not valid protobuf");
}

static bool read_number(dn_message *m, dn_wire wire, uint64_t *value) {
    *value = 0;
    if (wire == DN_VARINT) {
        for (int shift = 0; shift < 64 && m->at < m->end; shift += 7) {
            *value |= (uint64_t)(*m->at & 0x7f) << shift;
            if (*m->at++ < 0x80) return true;
        }
        return malformed(m);
    }
    size_t size = wire == DN_FIXED32 ? 4 : 8;
    if ((wire != DN_FIXED32 && wire != DN_FIXED64) || dn_message_size(*m) < size) return malformed(m);
    for (size_t i = 0; i < size; i++) *value |= (uint64_t)*m->at++ << 8 * i;
    return true;
}

bool dn_next_number(dn_message *bytes, dn_wire wire, uint64_t *value) {
    return bytes->at < bytes->end && !dn_failed(bytes->error) && read_number(bytes, wire, value);
}

bool dn_next_field(dn_message *message, dn_field *field) {
    uint64_t tag, length;
    if (!dn_next_number(message, DN_VARINT, &tag)) return false;
    if (tag > UINT32_MAX) return malformed(message);
    *field = (dn_field){.number = (uint32_t)(tag >> 3), .wire = (dn_wire)(tag & 7), .bytes = *message};
    if (field->wire == DN_DELIMITED) {
        if (!read_number(message, DN_VARINT, &length) || length > dn_message_size(*message))
            return malformed(message);
        field->bytes.at = message->at;
        message->at += length;
    } else if (!read_number(message, field->wire, &field->value)) {
        return false;
    }
    field->bytes.end = message->at;
    return true;
}

dn_message dn_field_of(dn_message message, uint32_t number) {
    dn_message found = {0};
    dn_error ignored;
    message.error = dn_error_begin(&ignored, NULL);
    DN_FOR_FIELDS (f, message)
        if (f.number == number) found = (dn_message){f.bytes.at, f.bytes.end};
    return found;
}

bool dn_message_is(dn_message bytes, const char *text) {
    size_t size = dn_message_size(bytes);
    return size == strlen(text) && (!size || !memcmp(bytes.at, text, size));
}
