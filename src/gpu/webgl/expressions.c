// Translates expressions, and finds their types. Functions that GLSL lacks are in glsl/fragment.glsl.
#include <string.h>

#include "gpu/webgl/translator.h"

typedef dn_glsl_value value;

enum { MAX_ARGUMENTS = 16 };

typedef struct arguments {
    int count;
    value items[MAX_ARGUMENTS];
} arguments;

static value call(dn_translator *t, const char *function, const char *argument, dn_glsl_type type) {
    return (value){dn_glsl_emit(t, "%s(%s)", function, argument), type};
}

const char *dn_glsl_coerce(dn_translator *t, value v, dn_glsl_scalar scalar) {
    dn_glsl_type type = {scalar, v.type.width};
    return v.type.scalar == scalar ? v.text : call(t, dn_glsl_type_name(type), v.text, type).text;
}

value dn_glsl_bitcast(dn_translator *t, value v, dn_glsl_scalar scalar) {
    dn_glsl_type type = {scalar, v.type.width};
    bool from_float = v.type.scalar == DN_GLSL_FLOAT;
    if (from_float == (scalar == DN_GLSL_FLOAT)) return (value){dn_glsl_coerce(t, v, scalar), type};
    if (from_float)
        return call(t, scalar == DN_GLSL_INT ? "floatBitsToInt" : "floatBitsToUint", v.text, type);
    return call(t, v.type.scalar == DN_GLSL_INT ? "intBitsToFloat" : "uintBitsToFloat", v.text, type);
}

// Where two types differ, the signed one can only be that of a literal.
static dn_glsl_type common_type(const value *values, int count) {
    dn_glsl_type type = {DN_GLSL_VOID, 1};
    for (int i = 0; i < count; i++) {
        dn_glsl_type other = values[i].type;
        type = (dn_glsl_type){DN_MAX(type.scalar, other.scalar), DN_MAX(type.width, other.width)};
    }
    return type;
}

value dn_glsl_operate(dn_translator *t, const char *sign, value a, value b) {
    // WGSL takes the count modulo 32, where GLSL leaves a large one undefined.
    if (dn_glsl_is_among(sign, "<< >>"))
        return (value){
            dn_glsl_emit(t, "(%s %s (%s & 31u))", a.text, sign, dn_glsl_coerce(t, b, DN_GLSL_UINT)), a.type};

    dn_glsl_type type = common_type((value[]){a, b}, 2);
    const char *left = dn_glsl_coerce(t, a, type.scalar), *right = dn_glsl_coerce(t, b, type.scalar);
    static const char *const TESTS[][2] = {{"==", "equal"},         {"!=", "notEqual"},
                                           {"<", "lessThan"},       {">", "greaterThan"},
                                           {"<=", "lessThanEqual"}, {">=", "greaterThanEqual"}};
    if (type.scalar == DN_GLSL_BOOL && dn_glsl_is_among(sign, "& |")) sign = *sign == '&' ? "&&" : "||";
    if (type.width == DN_GLSL_MATRIX && a.type.width + b.type.width == 4 + DN_GLSL_MATRIX) type.width = 4;
    for (int i = 0; i < DN_COUNT(TESTS); i++) {
        if (strcmp(sign, TESTS[i][0]) != 0) continue;
        type.scalar = DN_GLSL_BOOL;
        if (type.width > 1) return call(t, TESTS[i][1], dn_glsl_emit(t, "%s, %s", left, right), type);
    }
    return (value){dn_glsl_emit(t, "(%s %s %s)", left, sign, right), type};
}

// ---- Calls

static arguments read_arguments(dn_translator *t) {
    arguments list = {0};
    dn_glsl_expect(t, "(");
    while (list.count < MAX_ARGUMENTS && dn_glsl_goes_on(t, ")")) {
        list.items[list.count++] = dn_glsl_read_expression(t);
        dn_glsl_accept(t, ",");
    }
    return list;
}

// Each is made of its parameter's type, or else of `scalar` unless that is void.
static const char *joined(dn_translator *t, const arguments *list, const dn_glsl_type *parameters,
                          dn_glsl_scalar scalar) {
    dn_text text = {t->arena};
    for (int i = 0; i < list->count; i++) {
        value v = list->items[i];
        dn_print(&text, "%s%s", i ? ", " : "",
                 dn_glsl_coerce(t, v,
                                parameters ? parameters[i].scalar
                                : scalar   ? scalar
                                           : v.type.scalar));
    }
    return dn_string(&text);
}

static value construct(dn_translator *t, dn_glsl_type type) {
    arguments list = read_arguments(t);
    const char *text = list.count ? joined(t, &list, NULL, DN_GLSL_VOID) : "0";
    // WGSL saturates. The library sees to the upper end itself.
    if (type.scalar == DN_GLSL_INT && list.count == 1 && list.items[0].type.scalar == DN_GLSL_FLOAT)
        text = dn_glsl_emit(t, "max(%s, -2147483648.)", text);
    return call(t, dn_glsl_type_name(type), text, type);
}

static value call_built_in(dn_translator *t, const char *name, const arguments *list) {
    const value *v = list->items;
    if (!list->count) return dn_glsl_refuse(t, name);
    dn_glsl_type type = common_type(v, list->count);
    if (!strcmp(name, "select") && list->count == 3 && v[2].type.width == 1)
        return (value){dn_glsl_emit(t, "(%s ? %s : %s)", v[2].text, dn_glsl_coerce(t, v[1], type.scalar),
                                    dn_glsl_coerce(t, v[0], type.scalar)),
                       type};
    if (!strcmp(name, "extractBits")) return call(t, name, joined(t, list, NULL, DN_GLSL_VOID), v->type);

    const char *text = joined(t, list, NULL, type.scalar);
    if (dn_glsl_is_among(name, "abs ceil clamp countLeadingZeros exp floor max min sqrt transpose"))
        return call(t, name, text, type);
    if (dn_glsl_is_among(name, "all any dot")) return call(t, name, text, (dn_glsl_type){type.scalar, 1});
    if (!strcmp(name, "fma")) return call(t, "multiply_add", text, type);
    if (!strcmp(name, "round")) return call(t, "roundEven", text, type);
    if (!strcmp(name, "unpack2x16float"))
        return call(t, "unpackHalf2x16", text, (dn_glsl_type){DN_GLSL_FLOAT, 2});
    if (strcmp(name, "array") != 0) return dn_glsl_refuse(t, name);
    type.is_array = true;
    return call(t, dn_glsl_emit(t, "%s[]", dn_glsl_type_name(type)), text, type);
}

// ---- Operands

// The only hexadecimal reals are powers of two.
static value number(dn_translator *t, const char *token) {
    size_t length = strlen(token);
    if (!strncmp(token, "0x1p", 4)) {
        const char *power = dn_arena_string(t->arena, token + 4, length - 4 - (token[length - 1] == 'f'));
        return (value){dn_glsl_emit(t, "intBitsToFloat((127 + %s) << 23)", power ? power : ""),
                       {DN_GLSL_FLOAT, 1}};
    }
    bool is_real = token[1] != 'x' && strpbrk(token, ".e");
    return (value){token,
                   {is_real                    ? DN_GLSL_FLOAT
                    : token[length - 1] == 'u' ? DN_GLSL_UINT
                                               : DN_GLSL_INT,
                    1}};
}

static value read_primary(dn_translator *t) {
    dn_glsl_type type = dn_glsl_read_type(t);
    if (type.scalar) return construct(t, type);
    const char *token = dn_glsl_take(t);
    if (*token >= '0' && *token <= '9') return number(t, token);
    if (dn_glsl_is_among(token, "true false")) return (value){token, {DN_GLSL_BOOL, 1}};
    if (*token == '(' || !strcmp(token, "bitcast")) {
        if (*token != '(') type = dn_glsl_read_argument_type(t);
        if (*token != '(') dn_glsl_expect(t, "(");
        value inner = dn_glsl_read_expression(t);
        dn_glsl_expect(t, ")");
        return type.scalar ? dn_glsl_bitcast(t, inner, type.scalar) : inner;
    }
    const dn_glsl_symbol *symbol = dn_glsl_find(t, token);
    if (*dn_glsl_peek(t) != '(') return symbol ? symbol->value : dn_glsl_refuse(t, token);
    arguments list = read_arguments(t);
    if (!symbol) return call_built_in(t, token, &list);
    if (list.count != symbol->parameters.count) return dn_glsl_refuse(t, token);
    return call(t, symbol->value.text, joined(t, &list, symbol->parameters.items, DN_GLSL_VOID),
                symbol->value.type);
}

static value element_of(dn_translator *t, value whole, value index) {
    dn_glsl_type type = {whole.type.scalar, whole.type.width};
    if (whole.type.is_buffer) {
        const char *place = dn_glsl_emit(t, "%s, %s", whole.text, dn_glsl_coerce(t, index, DN_GLSL_UINT));
        value bits =
            call(t, dn_glsl_emit(t, "fetch%d", type.width), place, (dn_glsl_type){DN_GLSL_UINT, type.width});
        return dn_glsl_bitcast(t, bits, type.scalar);
    }
    if (!whole.type.is_array) type.width = type.width == DN_GLSL_MATRIX ? 4 : 1;
    return (value){dn_glsl_emit(t, "%s[%s]", whole.text, index.text), type};
}

static value read_operand(dn_translator *t) {
    if (dn_glsl_is_among(dn_glsl_peek(t), "- ! ~")) {
        const char *sign = dn_glsl_take(t);
        value operand = read_operand(t);
        return (value){dn_glsl_emit(t, "(%s%s)", sign, operand.text), operand.type};
    }
    for (value v = read_primary(t);;) {
        if (dn_glsl_accept(t, "[")) {
            v = element_of(t, v, dn_glsl_read_expression(t));
            dn_glsl_expect(t, "]");
        } else if (dn_glsl_accept(t, ".")) {
            const char *lanes = dn_glsl_take(t);
            size_t count = strspn(lanes, "xyzw");
            if (!count || count > 4) return dn_glsl_refuse(t, lanes);
            v = (value){dn_glsl_emit(t, "%s.%s", v.text, lanes), {v.type.scalar, (int)count}};
        } else {
            return v;
        }
    }
}

// 0 for what is no binary operator.
static int precedence_of(const char *token) {
    static const char *const LEVELS[] = {"||", "&&", "| ^ &", "== != < > <= >=", "<< >>", "+ -", "* / %"};
    for (int i = 0; i < DN_COUNT(LEVELS); i++)
        if (dn_glsl_is_among(token, LEVELS[i])) return i + 1;
    return 0;
}

static value read_above(dn_translator *t, int lowest) {
    value left = read_operand(t);
    for (int level; (level = precedence_of(dn_glsl_peek(t))) > lowest;) {
        const char *sign = dn_glsl_take(t);
        left = dn_glsl_operate(t, sign, left, read_above(t, level));
    }
    return left;
}

value dn_glsl_read_expression(dn_translator *t) {
    return read_above(t, 0);
}
