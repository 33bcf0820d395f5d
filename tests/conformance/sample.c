#include "sample.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Reading. This shares nothing with the engine's reader, so that one fault cannot hide in both.

enum { DIMS_TAG = 1 << 3, TYPE_TAG = 2 << 3, NAME_TAG = 8 << 3 | 2, RAW_DATA_TAG = 9 << 3 | 2 };
enum { STRING_TAG = 6 << 3 | 2, ITEM_TAG = 100 << 3 | 2 };

static uint64_t varint(const uint8_t **at, const uint8_t *end) {
    uint64_t value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) break;
    }
    return value;
}

static bool has_items(dn_type type) {
    return type == DN_STRING || type >= DN_SEQUENCE;
}

static sample *add_item(sample *s) {
    sample *items = realloc(s->items, (s->item_count + 1) * sizeof *items);
    if (!items) abort();
    s->items = items;
    return memset(&items[s->item_count++], 0, sizeof *items);
}

static bool parse(const uint8_t *at, const uint8_t *end, sample *result) {
    while (at < end) {
        uint64_t tag = varint(&at, end);
        uint64_t value = varint(&at, end);
        bool fits = value <= (uint64_t)(end - at);
        if (tag == DIMS_TAG && result->rank < DN_MAX_RANK) {
            result->dims[result->rank++] = (int64_t)value;
        } else if (tag == TYPE_TAG) {
            result->type = (dn_type)value;
        } else if (tag == NAME_TAG && fits && value < sizeof result->name) {
            memcpy(result->name, at, value);
            at += value;
        } else if (tag == RAW_DATA_TAG && fits) {
            result->data = at;
            result->bytes = value;
            at += value;
        } else if (tag == STRING_TAG && fits) {
            *add_item(result) = (sample){.data = at, .bytes = value};
            at += value;
        } else if (tag == ITEM_TAG && fits && parse(at, at + value, add_item(result))) {
            at += value;
        } else {
            return false;
        }
    }
    return result->data || has_items(result->type);
}

bool sample_read(const char *path, sample *result) {
    *result = (sample){0};
    FILE *stream = fopen(path, "rb");
    if (!stream) return false;
    long size = fseek(stream, 0, SEEK_END) == 0 ? ftell(stream) : -1;
    uint8_t *file = size > 0 && fseek(stream, 0, SEEK_SET) == 0 ? malloc((size_t)size) : NULL;
    bool ok = file && fread(file, (size_t)size, 1, stream) == 1 && parse(file, file + size, result);
    fclose(stream);
    if (ok)
        result->file = file;
    else
        free(file);
    return ok;
}

void sample_free(sample *s) {
    for (size_t i = 0; i < s->item_count; i++) sample_free(&s->items[i]);
    free(s->items);
    free(s->file);
}

dn_status sample_tensor(dn_engine *engine, const sample *s, dn_tensor **tensor, dn_error *error) {
    if (s->type == DN_NOTHING) return DN_OK;
    if (!has_items(s->type))
        return dn_tensor_create(engine, s->type, s->rank, s->dims, s->data, tensor, error);
    void **items = (void **)calloc(s->item_count + 1, sizeof *items);
    if (!items) abort();
    for (size_t i = 0; i < s->item_count; i++) {
        if (s->type != DN_STRING)
            sample_tensor(engine, &s->items[i], (dn_tensor **)&items[i], error);
        else if ((items[i] = calloc(s->items[i].bytes + 1, 1)))
            memcpy(items[i], s->items[i].data, s->items[i].bytes);
    }
    dn_status status =
        dn_tensor_create(engine, s->type, s->rank, s->dims, (const void *)items, tensor, error);
    for (size_t i = 0; i < s->item_count; i++)
        if (s->type == DN_STRING)
            free(items[i]);
        else
            dn_tensor_release(items[i]);
    free((void *)items);
    return status;
}

// ---- Comparing

static dn_tensor *item_of(const dn_tensor *tensor, size_t index) {
    return ((dn_tensor **)dn_tensor_data(tensor))[index];
}

static void describe(char *text, size_t capacity, dn_type type, int rank, const int64_t *dims) {
    size_t length = (size_t)snprintf(text, capacity, "%s [", dn_type_name(type));
    for (int axis = 0; axis < rank; axis++)
        length +=
            (size_t)snprintf(text + length, capacity - length, "%s%" PRId64, axis ? "," : "", dims[axis]);
    snprintf(text + length, capacity - length, "]");
}

bool sample_shape_matches(const sample *expected, const dn_tensor *actual, char *why, size_t capacity) {
    char wanted[32 + 21 * DN_MAX_RANK];
    char got[sizeof wanted];
    describe(wanted, sizeof wanted, expected->type, expected->rank, expected->dims);
    describe(got, sizeof got, dn_tensor_type(actual), dn_tensor_rank(actual), dn_tensor_dims(actual));
    snprintf(why, capacity, "is %s, expected %s", got, wanted);
    if (strcmp(wanted, got) != 0) return false;
    for (size_t i = 0; expected->type != DN_STRING && i < expected->item_count; i++)
        if (!sample_shape_matches(&expected->items[i], item_of(actual, i), why, capacity)) return false;
    return has_items(expected->type) || dn_tensor_bytes(actual) == expected->bytes;
}

static double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    double size = exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

// Long, so that a message can show all of an int64.
static long double element(dn_type type, const uint8_t *at, size_t width) {
    union {
        uint64_t u64;
        int64_t i64;
        int32_t i32;
        int16_t i16;
        int8_t i8;
        uint16_t f16;
        float f32;
        double f64;
    } value = {0};
    memcpy(&value, at, width);
    switch (type) {
    case DN_FLOAT16: return from_half(value.f16);
    case DN_FLOAT32: return value.f32;
    case DN_FLOAT64: return value.f64;
    case DN_INT8: return value.i8;
    case DN_INT16: return value.i16;
    case DN_INT32: return value.i32;
    case DN_INT64: return (long double)value.i64;
    default: return (long double)value.u64;
    }
}

static bool near(double got, double wanted, tolerance limit) {
    if (isnan(wanted)) return isnan(got);
    if (isinf(wanted)) return got == wanted;
    return limit.l2 || fabs(got - wanted) <= limit.absolute + limit.relative * fabs(wanted);
}

static bool item_matches(const sample *expected, dn_tensor *actual, size_t index, tolerance limit, char *why,
                         size_t capacity) {
    const sample *item = &expected->items[index];
    if (expected->type != DN_STRING)
        return sample_values_match(item, item_of(actual, index), limit, why, capacity);
    const char *got = dn_tensor_string(actual, index);
    snprintf(why, capacity, "differs: [%zu] is \"%s\", expected \"%.*s\"", index, got, (int)item->bytes,
             item->data);
    return strlen(got) == item->bytes && !memcmp(got, item->data, item->bytes);
}

bool sample_values_match(const sample *expected, dn_tensor *actual, tolerance limit, char *why,
                         size_t capacity) {
    dn_type type = expected->type;
    for (size_t i = 0; i < expected->item_count; i++)
        if (!item_matches(expected, actual, i, limit, why, capacity)) return false;
    if (has_items(type)) return true;
    bool is_float = type == DN_FLOAT16 || type == DN_FLOAT32 || type == DN_FLOAT64;
    size_t count = 1;
    for (int axis = 0; axis < expected->rank; axis++) count *= (size_t)expected->dims[axis];

    size_t wrong = 0;
    char first[128];
    double squared_error = 0;
    double squared_norm = 0;
    for (size_t i = 0; i < count; i++) {
        size_t width = expected->bytes / count;
        const uint8_t *got_bits = (const uint8_t *)dn_tensor_data(actual) + i * width;
        const uint8_t *wanted_bits = expected->data + i * width;
        long double got = element(type, got_bits, width);
        long double wanted = element(type, wanted_bits, width);
        bool right =
            is_float ? near((double)got, (double)wanted, limit) : memcmp(got_bits, wanted_bits, width) == 0;
        if (!right && wrong++ == 0) {
            int digits = is_float ? 9 : 20;
            snprintf(first, sizeof first, "[%zu] is %.*Lg, expected %.*Lg", i, digits, got, digits, wanted);
        }
        if (isfinite(wanted)) {
            squared_error += (double)((got - wanted) * (got - wanted));
            squared_norm += (double)(wanted * wanted);
        }
    }
    if (wrong) {
        snprintf(why, capacity, "differs in %zu of %zu elements: %s", wrong, count, first);
        return false;
    }
    if (!limit.l2 || sqrt(squared_error) <= limit.relative * sqrt(squared_norm)) return true;
    snprintf(why, capacity, "has a relative L2 error of %.3g", sqrt(squared_error / squared_norm));
    return false;
}
