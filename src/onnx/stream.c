#include "onnx/stream.h"

#include <string.h>

#include "onnx/protobuf.h"
#include "onnx/sniff.h"

enum { DATA_TYPE = 2, FLOAT_DATA = 4, RAW_DATA = 9, SMALLEST_PAYLOAD = 1024, VARINT_BYTES = 5 };

dn_message_kind dn_inner_message(dn_message_kind outer, uint64_t field) {
    static const struct {
        uint8_t outer, field, inner;
    } WAYS[] = {{DN_MODEL_MESSAGE, 7, DN_GRAPH_MESSAGE},      {DN_GRAPH_MESSAGE, 1, DN_NODE_MESSAGE},
                {DN_GRAPH_MESSAGE, 5, DN_TENSOR_MESSAGE},     {DN_NODE_MESSAGE, 5, DN_ATTRIBUTE_MESSAGE},
                {DN_ATTRIBUTE_MESSAGE, 5, DN_TENSOR_MESSAGE}, {DN_ATTRIBUTE_MESSAGE, 6, DN_GRAPH_MESSAGE}};
    for (int i = 0; i < DN_COUNT(WAYS); i++)
        if (WAYS[i].outer == outer && WAYS[i].field == field) return WAYS[i].inner;
    return DN_OTHER_MESSAGE;
}

// Always five bytes, so that a length can be filled in later.
static void encode(uint8_t *out, uint64_t value) {
    for (int i = 0; i < VARINT_BYTES; i++, value >>= 7)
        out[i] = (uint8_t)((value & 0x7f) | (i + 1 < VARINT_BYTES) << 7);
}

static bool put(dn_stream *s, uint64_t value, dn_error *error) {
    uint8_t bytes[VARINT_BYTES];
    encode(bytes, value);
    return dn_bytes_append(s->heap, &s->outline, bytes, sizeof bytes, error);
}

static bool reject(dn_stream *s) {
    s->malformed = true;
    s->malformed_at = s->position;
    return true;
}

static bool fits(const dn_stream *s, uint64_t size) {
    uint64_t end = s->depth ? s->open[s->depth].end : UINT64_C(1) << 34;
    return s->position <= end && size <= end - s->position;
}

dn_payload *dn_stream_payload(const dn_stream *stream, uint64_t number) {
    return number < stream->payloads.size / sizeof(dn_payload) ? (dn_payload *)stream->payloads.data + number
                                                               : NULL;
}

static void end_field(dn_stream *s) {
    s->state = DN_AT_TAG;
    if (!fits(s, 0)) reject(s);
    for (; s->depth && s->position == s->open[s->depth].end; s->depth--) {
        size_t at = s->open[s->depth].length_at;
        encode(s->outline.data + at, s->outline.size - at - VARINT_BYTES);
    }
}

static bool start_payload(dn_stream *s, uint64_t length, dn_error *error) {
    uint64_t number = s->payloads.size / sizeof(dn_payload);
    bool is_initializer = s->open[s->depth - 1].kind == DN_GRAPH_MESSAGE,
         is_on_device = is_initializer && dn_weight_store_takes(&s->store, s->tensor_type, length);
    dn_payload payload = {
        dn_alloc(s->heap, is_on_device ? (int64_t)sizeof(dn_replica) : (int64_t)length, error),
        (size_t)length, is_on_device};
    if (!payload.data || !dn_bytes_append(s->heap, &s->payloads, &payload, sizeof payload, error)) {
        dn_free(payload.data);
        return false;
    }
    s->state = DN_IN_PAYLOAD;
    return put(s, DN_PAYLOAD_FIELD << 3 | DN_VARINT, error) && put(s, number, error);
}

static bool on_length(dn_stream *s, uint64_t length, dn_error *error) {
    if (!fits(s, length)) return reject(s);
    dn_message_kind kind = s->open[s->depth].kind, inner = dn_inner_message(kind, s->tag >> 3);
    s->remaining = length;
    // A packed list of floats has the same bytes as raw data.
    if (kind == DN_TENSOR_MESSAGE && (s->tag >> 3 == RAW_DATA || s->tag >> 3 == FLOAT_DATA) &&
        length >= SMALLEST_PAYLOAD)
        return start_payload(s, length, error);
    if (!put(s, s->tag, error) || !put(s, length, error)) return false;
    s->state = DN_IN_FIELD;
    if (!length) end_field(s);
    // Other fields are copied without a look inside.
    if (length && inner != DN_OTHER_MESSAGE) {
        if (s->depth + 1 == DN_COUNT(s->open))
            return dn_fail(error, DN_UNSUPPORTED, "graphs nest more than %d deep", DN_MAX_NESTING);
        s->tensor_type = DN_UNDEFINED;
        s->open[++s->depth] =
            (struct dn_open_message){inner, s->position + length, s->outline.size - VARINT_BYTES};
        s->state = DN_AT_TAG;
    }
    return true;
}

static bool on_tag(dn_stream *s, uint64_t tag, dn_error *error) {
    s->tag = tag;
    if (tag < 8 || tag > UINT32_MAX) return reject(s);
    switch (tag & 7) {
    case DN_DELIMITED: s->state = DN_AT_LENGTH; return true;
    case DN_VARINT: s->state = DN_AT_NUMBER; break;
    case DN_FIXED32:
    case DN_FIXED64:
        s->state = DN_IN_FIELD;
        s->remaining = (tag & 7) == DN_FIXED32 ? 4 : 8;
        break;
    default: return reject(s);
    }
    return put(s, tag, error);
}

static bool on_varint_byte(dn_stream *s, uint8_t byte, dn_error *error) {
    s->position++;
    if (s->shift >= 64) return reject(s);
    if (s->state == DN_AT_NUMBER && !dn_bytes_append(s->heap, &s->outline, &byte, 1, error)) return false;
    s->varint |= (uint64_t)(byte & 0x7f) << s->shift;
    s->shift += 7;
    if (byte & 0x80) return true;

    uint64_t value = s->varint;
    s->varint = 0;
    s->shift = 0;
    if (s->state == DN_AT_TAG) return on_tag(s, value, error);
    if (s->state == DN_AT_LENGTH) return on_length(s, value, error);
    if (s->tag >> 3 == DATA_TYPE) s->tensor_type = value;
    end_field(s);
    return true;
}

static bool on_field_bytes(dn_stream *s, const uint8_t *bytes, size_t size, dn_error *error) {
    if (s->state == DN_IN_PAYLOAD) {
        const dn_payload *payload = (dn_payload *)(s->payloads.data + s->payloads.size) - 1;
        if (payload->is_on_device)
            s->store.append(s->store.id, payload->data, payload->size, bytes, size);
        else
            memcpy((uint8_t *)payload->data + payload->size - s->remaining, bytes, size);
    } else if (!dn_bytes_append(s->heap, &s->outline, bytes, size, error)) {
        return false;
    }
    s->position += size;
    s->remaining -= size;
    if (!s->remaining) end_field(s);
    return true;
}

// Waits for the whole head before it complains, so that the message does not depend on the pieces' sizes.
static bool check_form(const dn_stream *s, dn_error *error) {
    const char *impostor = dn_sniff(s->head, (size_t)DN_MIN(s->position, sizeof s->head));
    if (impostor) return dn_fail(error, DN_INVALID_MODEL, "this is not an ONNX model: it is %s", impostor);
    if (!s->malformed) return true;
    return dn_fail(error, DN_INVALID_MODEL,
                   "this is not an ONNX model, or it is damaged: bad protobuf at byte %lld",
                   (long long)s->malformed_at - 1);
}

bool dn_stream_write(dn_stream *s, const uint8_t *bytes, size_t size, dn_error *error) {
    if (size && s->position < sizeof s->head)
        memcpy(s->head + s->position, bytes, DN_MIN(size, sizeof s->head - (size_t)s->position));
    uint64_t end = s->position + size;
    for (size_t done = 0, step; done < size && !s->malformed; done += step) {
        bool in_bytes = s->state == DN_IN_FIELD || s->state == DN_IN_PAYLOAD;
        step = in_bytes ? (size_t)DN_MIN(s->remaining, size - done) : 1;
        if (!(in_bytes ? on_field_bytes(s, bytes + done, step, error)
                       : on_varint_byte(s, bytes[done], error)))
            return false;
    }
    s->position = end;
    return end < sizeof s->head || check_form(s, error);
}

bool dn_stream_end(dn_stream *s, dn_error *error) {
    if (!s->position) return dn_fail(error, DN_INVALID_MODEL, "the model file is empty");
    if (!check_form(s, error)) return false;
    if (!s->depth && s->state == DN_AT_TAG && !s->shift) return true;
    uint64_t needed = s->depth ? s->open[1].end : s->position + DN_MAX(s->remaining, 1);
    return dn_fail(error, DN_INVALID_MODEL,
                   "the model file is cut off: it ends after %lld bytes of at least %lld",
                   (long long)s->position, (long long)needed);
}

void dn_stream_free(dn_stream *s) {
    for (size_t i = 0; dn_stream_payload(s, i); i++) dn_free(dn_stream_payload(s, i)->data);
    dn_free(s->payloads.data);
    dn_free(s->outline.data);
    s->payloads = s->outline = (dn_bytes){0};
}
