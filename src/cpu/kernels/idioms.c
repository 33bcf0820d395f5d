#include "cpu/kernels/idioms.h"

// Walks back from an instruction, along first arguments.
typedef struct chain {
    const dn_instruction *all;
    int at, anchor;
} chain;

static const dn_instruction *peek(const chain *c, dn_scalar_op op) {
    const dn_instruction *instruction = &c->all[c->at];
    bool is_applied = c->at != c->anchor && instruction->action == DN_DO_APPLY && !instruction->per_row;
    return is_applied && instruction->op == op ? instruction : NULL;
}

// Steps over the instruction if it is this operation and gives this type.
static const dn_instruction *take(chain *c, dn_scalar_op op, dn_type type) {
    const dn_instruction *instruction = peek(c, op);
    if (!instruction || instruction->type != type) return NULL;
    c->at = instruction->a;
    return instruction;
}

static int8_t take_operand(chain *c, dn_scalar_op op, dn_type type) {
    const dn_instruction *instruction = take(c, op, type);
    return (int8_t)(instruction ? instruction->b : -1);
}

static bool take_bound(chain *c, dn_scalar_op op, dn_number bound) {
    int8_t other = take_operand(c, op, DN_FLOAT32);
    return other >= 0 && c->all[other].action == DN_DO_NUMBER &&
           c->all[other].number.real == (double)bound.integer;
}

static bool is_byte(dn_type type) {
    return type == DN_UINT8 || type == DN_INT8;
}

// cast(min(max(round(x / scale) + zero point, lowest), highest))
static dn_idiom find_quantize(chain c) {
    dn_type type = c.all[c.at].type;
    if (!is_byte(type) || !take(&c, DN_CAST, type) || !take_bound(&c, DN_MIN, dn_type_highest(type)) ||
        !take_bound(&c, DN_MAX, dn_type_lowest(type)))
        return (dn_idiom){0};
    int8_t zero_point = take_operand(&c, DN_ADD, DN_FLOAT32);
    if (!take(&c, DN_ROUND, DN_FLOAT32)) return (dn_idiom){0};
    int8_t scale = take_operand(&c, DN_DIV, DN_FLOAT32);
    return (dn_idiom){DN_QUANTIZE, (int8_t)c.at, scale, zero_point};
}

// cast(cast(byte) - zero point) * scale
static dn_idiom find_dequantize(chain c) {
    int8_t scale = take_operand(&c, DN_MUL, DN_FLOAT32);
    if (scale < 0 || !take(&c, DN_CAST, DN_FLOAT32)) return (dn_idiom){0};
    int8_t zero_point = take_operand(&c, DN_SUB, DN_INT32);
    if (!take(&c, DN_CAST, DN_INT32) || !is_byte(c.all[c.at].type)) return (dn_idiom){0};
    return (dn_idiom){DN_DEQUANTIZE, (int8_t)c.at, scale, zero_point};
}

dn_idiom dn_find_idiom(const dn_kernel *kernel, int last, int anchor) {
    chain c = {kernel->instructions.items, last, anchor};
    return c.all[last].type == DN_FLOAT32 ? find_dequantize(c) : find_quantize(c);
}
