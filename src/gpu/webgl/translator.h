// Turns the generated WGSL into GLSL ES 3.00, so that both GPUs share one code generator and one library.
//
// It takes the plain part of the language: scalars, vectors and mat4x4f, constants and variables with
// inferred types, functions, `if` and `for`. It trusts the text to be valid, and translates only what is
// reached, so the rest of a text may use anything.
#ifndef DN_GPU_WEBGL_TRANSLATOR_H
#define DN_GPU_WEBGL_TRANSLATOR_H

#include "base/text.h"

// Appends the function `root` and all that it needs. It fails with DN_UNSUPPORTED on what it does not know.
void dn_translate(dn_text *glsl, const char *wgsl, const char *root);

// ---- What its files share

typedef enum dn_glsl_scalar {
    DN_GLSL_VOID,
    DN_GLSL_BOOL,
    DN_GLSL_INT,
    DN_GLSL_UINT,
    DN_GLSL_FLOAT
} dn_glsl_scalar;

enum { DN_GLSL_MATRIX = 5 }; // as a width

typedef struct dn_glsl_type {
    dn_glsl_scalar scalar;
    int width;
    bool is_array, is_buffer; // of such elements
} dn_glsl_type;

typedef struct dn_glsl_value {
    const char *text;
    dn_glsl_type type;
} dn_glsl_value;

typedef struct dn_glsl_symbol {
    const char *name;
    dn_glsl_value value; // a function's has the type of its result, and an alias's has no text
    DN_LIST(dn_glsl_type) parameters;
    int start; // the first token of a declaration that is yet to be translated, or -1
} dn_glsl_symbol;

typedef struct dn_translator {
    dn_arena *arena;
    dn_text *glsl;
    DN_LIST(const char *) tokens;
    int next;
    DN_LIST(dn_glsl_symbol) globals, locals;
    int first_local; // those before it belong to the functions that are waiting for this one
} dn_translator;

// ---- tokens.c. After a failure every token is empty, which ends every loop.

void dn_glsl_read_tokens(dn_translator *t, const char *wgsl);
const char *dn_glsl_peek(const dn_translator *t);
const char *dn_glsl_take(dn_translator *t);
bool dn_glsl_accept(dn_translator *t, const char *token);
void dn_glsl_expect(dn_translator *t, const char *token);
bool dn_glsl_is_among(const char *token, const char *words);
bool dn_glsl_goes_on(dn_translator *t, const char *end); // false once it has taken `end`
dn_glsl_value dn_glsl_refuse(dn_translator *t, const char *token);
const char *dn_glsl_emit(dn_translator *t, const char *format, ...) DN_FORMAT(2, 3);

// Reads a type, or nothing if the next token starts none; then its scalar is DN_GLSL_VOID.
dn_glsl_type dn_glsl_read_type(dn_translator *t);
dn_glsl_type dn_glsl_read_argument_type(dn_translator *t); // within < >
const char *dn_glsl_type_name(dn_glsl_type type);

// ---- declarations.c

// NULL if there is no such name. A global is translated when it is first asked for.
const dn_glsl_symbol *dn_glsl_find(dn_translator *t, const char *name);

// ---- expressions.c

dn_glsl_value dn_glsl_read_expression(dn_translator *t);
dn_glsl_value dn_glsl_operate(dn_translator *t, const char *sign, dn_glsl_value a, dn_glsl_value b);

// GLSL converts nothing by itself, where WGSL's whole numbers take the type that they meet.
const char *dn_glsl_coerce(dn_translator *t, dn_glsl_value value, dn_glsl_scalar scalar);
dn_glsl_value dn_glsl_bitcast(dn_translator *t, dn_glsl_value value, dn_glsl_scalar scalar);

#endif
