// A tensor of strings holds int32 numbers, each of which stands for a text in a table. A table has each text
// once, so the kernels of every back end move and compare strings as they do integers.
//
// A model has a table of the texts in its file, so their numbers can be constants of a plan. Each run has a
// table that extends that one. A caller's tensor has a table of its own.
#ifndef DN_BASE_STRINGS_H
#define DN_BASE_STRINGS_H

#include "base/arena.h"

typedef struct dn_strings dn_strings;

// The base may be NULL, and otherwise must grow no more. Number 0 is always the empty string.
dn_strings *dn_strings_new(dn_heap *heap, dn_strings *base, dn_error *error);
dn_strings *dn_strings_retain(dn_strings *strings);
void dn_strings_release(dn_strings *strings); // may be NULL

// The table's own copy of a text, which is added if it is new. NULL on failure.
const char *dn_intern(dn_strings *strings, const void *characters, size_t length, dn_error *error);

// Of a text that dn_intern gave. NULL gives 0.
int32_t dn_string_number(const char *interned);

// A number that stands for nothing gives the empty string.
const char *dn_string_at(const dn_strings *strings, int32_t number);

#endif
