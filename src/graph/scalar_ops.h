// The scalar operations: what a map can do to one element. Each layer expands the columns that it needs.
#ifndef DN_GRAPH_SCALAR_OPS_H
#define DN_GRAPH_SCALAR_OPS_H

// Operands share one type, which is the result's too unless noted. Integers wrap, a division or remainder by
// zero gives zero, and a shift by the width or more gives zero. MIN and MAX pass NaN on.
//
// The C columns have operands `a` and `b`. Reals are doubles, rounded afterwards. Integers are int64_t, with
// their bits as uint64_t in `ua` and `ub`; `is_unsigned` is set for uint64.
//
// clang-format off
//    name        arity  on reals                   on integers
#define DN_NUMERIC_OPS(X)                                                                                    \
    X(NEG,        1,     -a,                        0 - ua)                                                  \
    X(ABS,        1,     fabs(a),                   a < 0 && !is_unsigned ? 0 - ua : ua)                     \
    X(ADD,        2,     a + b,                     ua + ub)                                                 \
    X(SUB,        2,     a - b,                     ua - ub)                                                 \
    X(MUL,        2,     a * b,                     ua * ub)                                                 \
    X(DIV,        2,     a / b,                     quotient(a, b, is_unsigned)) /* toward zero */           \
    X(REM,        2,     fmod(a, b),                b ? ua - quotient(a, b, is_unsigned) * ub : 0)           \
    X(POW,        2,     pow(a, b),                 power(a, b, is_unsigned))                                \
    X(MIN,        2,     a < b || isnan(a) ? a : b, below(a, b, is_unsigned) ? ua : ub)                      \
    X(MAX,        2,     a > b || isnan(a) ? a : b, below(a, b, is_unsigned) ? ub : ua)

// These give bool.
#define DN_TEST_OPS(X)                                                                                       \
    X(IS_NAN,     1,     isnan(a) != 0,             0)                                                       \
    X(EQUAL,      2,     a == b,                    a == b)                                                  \
    X(LESS,       2,     a < b,                     below(a, b, is_unsigned))                                \
    X(LESS_EQUAL, 2,     a <= b,                    !below(b, a, is_unsigned))

#define DN_REAL_OPS(X)                                                                                       \
    X(FLOOR,      1,     floor(a),                  0)                                                       \
    X(CEIL,       1,     ceil(a),                   0)                                                       \
    X(ROUND,      1,     nearbyint(a),              0) /* ties to even */                                    \
    X(SQRT,       1,     sqrt(a),                   0)                                                       \
    X(EXP,        1,     exp(a),                    0)                                                       \
    X(EXPM1,      1,     expm1(a),                  0)                                                       \
    X(LOG,        1,     log(a),                    0)                                                       \
    X(LOG1P,      1,     log1p(a),                  0)                                                       \
    X(SIGMOID,    1,     1 / (1 + exp(-a)),         0)                                                       \
    X(TANH,       1,     tanh(a),                   0)                                                       \
    X(ERF,        1,     erf(a),                    0)                                                       \
    X(SIN,        1,     sin(a),                    0)                                                       \
    X(COS,        1,     cos(a),                    0)                                                       \
    X(TAN,        1,     tan(a),                    0)                                                       \
    X(ASIN,       1,     asin(a),                   0)                                                       \
    X(ACOS,       1,     acos(a),                   0)                                                       \
    X(ATAN,       1,     atan(a),                   0)                                                       \
    X(SINH,       1,     sinh(a),                   0)                                                       \
    X(COSH,       1,     cosh(a),                   0)                                                       \
    X(ASINH,      1,     asinh(a),                  0)                                                       \
    X(ACOSH,      1,     acosh(a),                  0)                                                       \
    X(ATANH,      1,     atanh(a),                  0)

// For integers and bool.
#define DN_BIT_OPS(X)                                                                                        \
    X(AND,        2,     0,                         ua & ub)                                                 \
    X(OR,         2,     0,                         ua | ub)                                                 \
    X(XOR,        2,     0,                         ua ^ ub)                                                 \
    X(SHIFT_UP,   2,     0,                         ub < 64 ? ua << ub : 0)                                  \
    X(SHIFT_DOWN, 2,     0,                         ub < 64 ? ua >> ub : 0) /* unsigned types only */
// clang-format on

#define DN_SCALAR_OPS(X) DN_NUMERIC_OPS(X) DN_TEST_OPS(X) DN_REAL_OPS(X) DN_BIT_OPS(X)

typedef enum dn_scalar_op {
#define X(name, ...) DN_##name,
    DN_SCALAR_OPS(X)
#undef X
    // These change type, so each back end spells them out.
    DN_CAST,    // see dn_cast
    DN_BITCAST, // between types of one size
    DN_SELECT,  // a ? b : c
    DN_REPLACE, // b; only for combining in a scatter
} dn_scalar_op;

#endif
