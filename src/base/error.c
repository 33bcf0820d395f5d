#include "base/error.h"

#include <string.h>

typedef struct sink {
    char *out;
    size_t capacity, length;
} sink;

static void put(sink *s, char c) {
    if (s->length + 1 < s->capacity) s->out[s->length] = c;
    s->length++;
}

static void put_unsigned(sink *s, unsigned long long n) {
    char digits[20];
    int count = 0;
    do digits[count++] = (char)('0' + n % 10);
    while (n /= 10);
    while (count) put(s, digits[--count]);
}

static void put_signed(sink *s, long long n) {
    if (n < 0) put(s, '-');
    put_unsigned(s, n < 0 ? 0 - (unsigned long long)n : (unsigned long long)n);
}

size_t dn_vformat(char *out, size_t capacity, const char *format, va_list arguments) {
    sink s = {out, capacity, 0};
    for (; *format; format++) {
        if (*format != '%') {
            put(&s, *format);
            continue;
        }
        switch (*++format) {
        case 's':
            for (const char *text = va_arg(arguments, const char *); *text; text++) put(&s, *text);
            break;
        case 'd': put_signed(&s, va_arg(arguments, int)); break;
        case 'u': put_unsigned(&s, va_arg(arguments, unsigned)); break;
        case 'l':
            put_signed(&s, va_arg(arguments, long long));
            format += 2;
            break;
        case 'z':
            put_unsigned(&s, va_arg(arguments, size_t));
            format += 1;
            break;
        default: put(&s, *format);
        }
    }
    if (capacity) out[DN_MIN(s.length, capacity - 1)] = '\0';
    return s.length;
}

size_t dn_format(char *out, size_t capacity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = dn_vformat(out, capacity, format, arguments);
    va_end(arguments);
    return length;
}

// The length of the UTF-8 character that starts the text, or 0 if there is none.
static int decode_utf8(const uint8_t *text, uint32_t *code) {
    static const uint32_t MIN_QUANT[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = *text < 0x80 ? 1 : *text < 0xc0 || *text >= 0xf8 ? 0 : 2 + (*text >= 0xe0) + (*text >= 0xf0);
    *code = length > 1 ? *text & (0x7fU >> length) : *text;
    for (int i = 1; i < length; i++) {
        if (text[i] >> 6 != 2) return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    return *code < MIN_QUANT[length] ? 0 : length;
}

// The same set as in js/base/text.ts.
static bool is_unprintable(uint32_t code) {
    bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool is_separator = code == 0x2028 || code == 0x2029;
    bool sets_direction = code == 0x61c || code == 0x200e || code == 0x200f ||
                          (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return is_control || is_separator || sets_direction;
}

static void put_escape(sink *s, char letter, uint32_t code, int digits) {
    put(s, '\\');
    put(s, letter);
    while (digits--) put(s, "0123456789abcdef"[code >> 4 * digits & 15]);
}

void dn_escape(char *out, size_t capacity, const char *text) {
    sink s = {out, capacity, 0};
    size_t end = 0; // of the last character that fits whole
    while (*text && s.length < capacity) {
        uint32_t code;
        int length = decode_utf8((const uint8_t *)text, &code);
        if (!length)
            put_escape(&s, 'x', (uint8_t)*text, 2);
        else if (is_unprintable(code))
            put_escape(&s, 'u', code, 4);
        else
            for (int i = 0; i < length; i++) put(&s, text[i]);
        text += DN_MAX(length, 1);
        if (s.length < capacity) end = s.length;
    }
    out[end] = '\0';
}

static void write_message(char *out, size_t capacity, const char *format, va_list arguments) {
    dn_error raw;
    dn_vformat(raw.message, sizeof raw.message, format, arguments);
    dn_escape(out, capacity, raw.message);
}

bool dn_vfail(dn_error *error, dn_status status, const char *format, va_list arguments) {
    if (dn_failed(error)) return false;
    error->status = status;
    write_message(error->message, sizeof error->message, format, arguments);
    return false;
}

bool dn_fail(dn_error *error, dn_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    dn_vfail(error, status, format, arguments);
    va_end(arguments);
    return false;
}

void dn_error_append(dn_error *error, const char *format, ...) {
    size_t length = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    write_message(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}

void dn_error_prepend(dn_error *error, const char *format, ...) {
    dn_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    write_message(error->message, sizeof error->message / 2, format, arguments);
    va_end(arguments);
    dn_error_append(error, "%s", cause.message);
}

dn_error *dn_error_begin(dn_error *error, dn_error *spare) {
    if (!error) error = spare;
    error->status = DN_OK;
    error->message[0] = '\0';
    return error;
}

void dn_check_zeros(const uint64_t *reserved, int count, dn_error *error) {
    for (int i = 0; i < count; i++)
        if (reserved[i]) dn_fail(error, DN_INVALID_ARGUMENT, "a reserved member is not zero");
}

dn_label dn_dims_text(int rank, const int64_t *dims) {
    dn_label label = {{0}};
    sink s = {label.text, sizeof label.text, 0};
    put(&s, '[');
    for (int i = 0; i < rank; i++) {
        if (i) put(&s, ',');
        put_signed(&s, dims[i]);
    }
    put(&s, ']');
    return label;
}
