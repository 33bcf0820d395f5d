// Failures and the text that describes them.
#ifndef DN_BASE_ERROR_H
#define DN_BASE_ERROR_H

#include <assert.h> // on in the builds for tests
#include <stdarg.h>

#include "dunlin.h"

#define DN_FORMAT(text, first) __attribute__((format(printf, text, first)))
#define DN_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define DN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define DN_MAX(a, b) ((a) > (b) ? (a) : (b))

// No failure: the work stopped for elements that are on a GPU, and can be tried again once they have come.
#define DN_PENDING ((dn_status)7)
// No failure either: a run stopped between two tiles or two steps of a Loop, so that its host may do
// something else.
#define DN_PAUSED ((dn_status)8)

// vsnprintf for %s, %d, %u, %lld, %zu and %% alone: libc's own would be a tenth of the download.
size_t dn_vformat(char *out, size_t capacity, const char *format, va_list arguments);
size_t dn_format(char *out, size_t capacity, const char *format, ...) DN_FORMAT(3, 4);

// Copies text so that it cannot steer a terminal. Control characters, line separators and marks of direction
// become "\u202e", and a byte that is not UTF-8 becomes "\x9b". What does not fit is left off.
void dn_escape(char *out, size_t capacity, const char *text);

// Records a failure unless one is there already, as the first is the cause. Returns false.
// Every message is escaped, since it may quote a stranger's file.
bool dn_fail(dn_error *error, dn_status status, const char *format, ...) DN_FORMAT(3, 4);
bool dn_vfail(dn_error *error, dn_status status, const char *format, va_list arguments);

// Add to the message of a failure.
void dn_error_prepend(dn_error *error, const char *format, ...) DN_FORMAT(2, 3);
void dn_error_append(dn_error *error, const char *format, ...) DN_FORMAT(2, 3);

static inline bool dn_failed(const dn_error *error) {
    return error->status != DN_OK;
}

// For the start of a public call: the caller's error, or `spare` if there is none, cleared.
dn_error *dn_error_begin(dn_error *error, dn_error *spare);

// For a public struct. Refusing anything but zeros keeps that room free for later members.
#define dn_check_reserved(given, error) dn_check_zeros((given)->reserved, DN_COUNT((given)->reserved), error)
void dn_check_zeros(const uint64_t *reserved, int count, dn_error *error);

// "[1,8,64]". Returned by value so that `dn_dims_text(...).text` can be an argument of dn_fail.
typedef struct dn_label {
    char text[128];
} dn_label;
dn_label dn_dims_text(int rank, const int64_t *dims);

#endif
