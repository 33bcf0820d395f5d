// Operators on the characters of strings. The host computes them, with its own regular expressions and its
// own tables of letter case: js/operators in JavaScript, and ops/text with the C library.
#include "ops/text/operators.h"

#include <string.h>

#include "ops/operands.h"

static void apply(dn_op *op, dn_host_work work, int count, const dn_value *arguments) {
    for (int i = 0; i < count; i++)
        dn_expect(op, arguments[i]->type == DN_STRING, "input %d is %s, not string", i,
                  dn_type_name(arguments[i]->type));
    work.name = op->node->operator_name;
    const dn_value *results = dn_compute_on_host(op, work, count, arguments);
    for (int i = 0; results && i < work.result_count; i++) op->out[i] = results[i];
}

static void regex_full_match(dn_op *op) {
    apply(op, (dn_host_work){DN_NATIVELY(dn_match_strings), 1}, 1, op->in);
}

static void string_concat(dn_op *op) {
    dn_value a = op->in[0], b = op->in[1];
    dn_value both = dn_equal(a, b); // for its shape
    apply(op, (dn_host_work){DN_NATIVELY(dn_concatenate_strings), 1}, 2,
          (dn_value[]){dn_expand(a, both->shape), dn_expand(b, both->shape)});
}

static int check_normalizer(dn_op *op) {
    const char *locale = dn_attr_string(op, "locale", "");
    dn_support(
        op, strncmp(locale, "tr", 2) != 0 && strncmp(locale, "az", 2) != 0 && strncmp(locale, "lt", 2) != 0,
        "the locale \"%s\" has rules of its own for letter case", locale);
    return dn_attr_choice(op, "case_change_action", "NONE LOWER UPPER");
}

static void string_normalizer(dn_op *op) {
    dn_value x = op->in[0];
    dn_expect(op, dn_rank(x) == 1 || (dn_rank(x) == 2 && dn_dim_is(dn_size(x, 0), 1)),
              "X has shape %s, and must be [C] or [1,C]", dn_shape_text(&x->shape).text);
    apply(op, (dn_host_work){DN_NATIVELY(dn_normalize_strings), 1}, 1, op->in);
}

static void string_split(dn_op *op) {
    dn_expect_rank(op, "X", op->in[0], 0, DN_MAX_RANK - 1);
    apply(op, (dn_host_work){DN_NATIVELY(dn_split_strings), 2}, 1, op->in);
}

static int check_tokenizer(dn_op *op) {
    const dn_attribute *separators = dn_attr(op, "separators");
    return dn_expect(op,
                     (separators && separators->strings.count) != (*dn_attr_string(op, "tokenexp", "") != 0),
                     "it needs one of separators and tokenexp") &&
           dn_expect_between(op, "mincharnum", dn_fixed(dn_attr_int(op, "mincharnum", 1)), 1, 1000);
}

static void tokenizer(dn_op *op) {
    dn_expect_rank(op, "X", op->in[0], 1, 2);
    apply(op, (dn_host_work){DN_NATIVELY(dn_tokenize_strings), 1}, 1, op->in);
}

DN_FAMILY(text) = {
    {"RegexFullMatch", 20, 1, 1, regex_full_match, .flags = DN_STEPS_ON_HOST},
    {"StringConcat", 20, 2, 2, string_concat, .flags = DN_STEPS_ON_HOST},
    {"StringNormalizer", 10, 1, 1, string_normalizer, .flags = DN_STEPS_ON_HOST, .check = check_normalizer},
    {"StringSplit", 20, 1, 1, string_split, .flags = DN_STEPS_ON_HOST},
    {"com.microsoft.Tokenizer", 1, 1, 1, tokenizer, .flags = DN_STEPS_ON_HOST, .check = check_tokenizer},
    {0},
};
