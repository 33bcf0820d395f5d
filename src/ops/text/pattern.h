// RE2's regular expressions, as POSIX's.
#ifndef DN_OPS_TEXT_PATTERN_H
#define DN_OPS_TEXT_PATTERN_H

#include <regex.h>

#include "ops/op.h"

// Both must be called in the "C" locale: they work on the bytes of UTF-8. What has no translation is refused
// by name. After a success the caller frees the result with regfree.
bool dn_compile_pattern(dn_op *op, const char *pattern, regex_t *compiled);

// The leftmost match from `start` on, and of those the longest, as offsets in the text.
bool dn_find_pattern(const regex_t *compiled, const char *text, size_t length, size_t start,
                     regmatch_t *match);

static inline bool dn_continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

#endif
