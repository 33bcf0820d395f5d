// Einsum, as one matrix product for each operand after the first.
#include <string.h>

#include "ops/operands.h"

// A label is a letter or one axis of the ellipsis. Their numbers are in the order of an implicit output.
enum { LETTERS = 52, LABELS = LETTERS + DN_MAX_RANK };
typedef uint64_t label_set;

typedef struct label_list {
    int count;
    uint8_t at[LABELS];
} label_list;

// A value with a label for each axis.
typedef struct term {
    dn_value value;
    label_list labels;
} term;

typedef struct equation {
    dn_op *op;
    const char *text, *cursor;
    dn_dim sizes[LABELS];
    label_set seen, repeated;
    int ellipsis_rank; // the largest among the operands
} equation;

static label_set bit(int label) {
    return (label_set)1 << label;
}

static label_set set_of(const label_list *labels) {
    label_set set = 0;
    for (int i = 0; i < labels->count; i++) set |= bit(labels->at[i]);
    return set;
}

static void append(label_list *labels, int label) {
    if (labels->count < LABELS) labels->at[labels->count++] = (uint8_t)label;
}

// Appends those of `from` that are in `set`.
static void append_members(label_list *labels, const label_list *from, label_set set) {
    for (int i = 0; i < from->count; i++)
        if (set & bit(from->at[i])) append(labels, from->at[i]);
}

static int position(const label_list *labels, int label) {
    int i = 0;
    while (i < labels->count && labels->at[i] != label) i++;
    return i;
}

static dn_shape shape_of(const equation *e, const label_list *labels) {
    dn_shape shape = {0};
    for (int i = 0; i < labels->count; i++) dn_shape_append(&shape, e->sizes[labels->at[i]]);
    return shape;
}

// ---- Reading the equation

static bool expect(equation *e, bool condition, const char *complaint) {
    return dn_expect(e->op, condition, "the equation \"%s\" %s", e->text, complaint);
}

static bool skip(equation *e, const char *token) {
    while (*e->cursor == ' ') e->cursor++;
    bool found = !strncmp(e->cursor, token, strlen(token));
    if (found) e->cursor += strlen(token);
    return found;
}

static void read_letters(equation *e, label_list *labels) {
    for (;; e->cursor++) {
        char c = *e->cursor;
        if (c >= 'A' && c <= 'Z')
            append(labels, c - 'A');
        else if (c >= 'a' && c <= 'z')
            append(labels, c - 'a' + LETTERS / 2);
        else if (c != ' ')
            return;
    }
}

// Ellipses broadcast, so their labels are counted from the last axis.
static void append_ellipsis(label_list *labels, int rank) {
    for (int label = LABELS - rank; label < LABELS; label++) append(labels, label);
}

// The ellipsis fills up to `rank`; for the output, whose rank is given as -1, it is as long as the longest.
static label_list read_labels(equation *e, int rank) {
    label_list labels = {0}, rest = {0};
    read_letters(e, &labels);
    if (!skip(e, "...")) return labels;
    read_letters(e, &rest);
    int length = rank < 0 ? e->ellipsis_rank : rank - labels.count - rest.count;
    e->ellipsis_rank = DN_MAX(e->ellipsis_rank, length);
    append_ellipsis(&labels, length);
    append_members(&labels, &rest, UINT64_MAX);
    return labels;
}

static label_list read_output(equation *e) {
    label_list labels = {0};
    if (skip(e, "->")) {
        labels = read_labels(e, -1);
    } else {
        append_ellipsis(&labels, e->ellipsis_rank);
        for (int label = 0; label < LETTERS; label++)
            if (e->seen & ~e->repeated & bit(label)) append(&labels, label);
    }
    expect(e, !*e->cursor, "is malformed, or has more terms than there are inputs");
    expect(e, __builtin_popcountll(set_of(&labels) & e->seen) == labels.count,
           "has an output label that is repeated or in no input");
    return labels;
}

// Reads x's labels and notes their sizes. The result has no axis of size 1, which lets those broadcast, and
// no label twice: it is the diagonal of such axes.
static term read_operand(equation *e, dn_value x) {
    label_list given = read_labels(e, dn_rank(x));
    term t = {x};
    if (!expect(e, given.count == dn_rank(x), "does not match the rank of an input")) return t;
    for (int i = 0; i < given.count; i++) {
        int label = given.at[i], axis = t.labels.count, twin = position(&t.labels, label);
        dn_dim size = dn_size(x, i), *known = &e->sizes[label];
        if (!(e->seen & bit(label)) || dn_dim_is(*known, 1)) *known = size;
        e->repeated |= e->seen & bit(label);
        e->seen |= bit(label);
        bool broadcasts = dn_dim_is(size, 1);
        expect(e,
               dn_dim_equal(size, dn_size(x, position(&given, label))) &&
                   (broadcasts || dn_dim_equal(size, *known)),
               "gives one label to axes of different sizes");
        if (broadcasts) {
            t.value = dn_squeeze(t.value, dn_axis_bit(axis));
        } else if (twin < axis) {
            dn_value square = dn_flatten(dn_move_axis(t.value, axis, twin + 1), twin, twin + 2);
            t.value = dn_slice(square, twin, dn_fixed(0), size, dn_dim_pin(size) + 1);
        } else {
            append(&t.labels, label);
        }
    }
    return t;
}

// ---- Computing

// The value with the axes of `order` that it has, in that order, and summed over its others.
static dn_value arrange(const term *t, const label_list *order) {
    label_set kept = set_of(order);
    label_list left = {0}, wanted = {0};
    append_members(&left, &t->labels, kept);
    append_members(&wanted, order, set_of(&left));
    dn_axes summed = 0;
    for (int i = 0; i < t->labels.count; i++)
        if (!(kept & bit(t->labels.at[i]))) summed |= dn_axis_bit(i);
    int permutation[DN_MAX_RANK];
    for (int i = 0; i < wanted.count; i++) permutation[i] = position(&left, wanted.at[i]);
    return dn_permute(dn_squeeze(dn_sum(t->value, summed), summed), permutation);
}

static label_list chain(label_list first, const label_list *second, const label_list *third) {
    append_members(&first, second, UINT64_MAX);
    append_members(&first, third, UINT64_MAX);
    return first;
}

// [batch..., all the rows, all the columns]
static dn_value as_matrices(const equation *e, const term *t, const label_list *batch, const label_list *rows,
                            const label_list *columns) {
    label_list order = chain(*batch, rows, columns);
    dn_shape height = shape_of(e, rows), width = shape_of(e, columns);
    dn_shape matrix = DN_SHAPE(dn_shape_count(&height), dn_shape_count(&width));
    return dn_reshape(arrange(t, &order), dn_shape_join(shape_of(e, batch), matrix));
}

// The product of two terms, summed over the labels that are not `needed` afterwards.
static term contract(const equation *e, const term *a, const term *b, label_set needed) {
    label_set shared = set_of(&a->labels) & set_of(&b->labels);
    label_list batch = {0}, rows = {0}, inner = {0}, columns = {0};
    append_members(&batch, &a->labels, shared & needed);
    append_members(&rows, &a->labels, ~shared & needed);
    append_members(&inner, &a->labels, shared & ~needed);
    append_members(&columns, &b->labels, ~shared & needed);

    dn_value left = as_matrices(e, a, &batch, &rows, &inner),
             right = as_matrices(e, b, &batch, &inner, &columns);
    label_list labels = chain(batch, &rows, &columns);
    return (term){
        dn_reshape(inner.count ? dn_matmul(left, right) : dn_mul(left, right), shape_of(e, &labels)), labels};
}

static void einsum(dn_op *op) {
    const char *text = dn_attr_string(op, "equation", "");
    equation e = {.op = op, .text = text, .cursor = text};
    int count = op->input_count;
    term *terms = dn_op_new(op, term, count);
    label_set *needed = dn_op_new(op, label_set, count); // by what follows each operand
    for (int i = 0; i < count && !dn_op_failed(op); i++) {
        expect(&e, i == 0 || skip(&e, ","), "is malformed, or has fewer terms than there are inputs");
        terms[i] = read_operand(&e, op->in[i]);
    }
    label_list output = read_output(&e);
    if (dn_op_failed(op)) return;

    needed[count - 1] = set_of(&output);
    for (int i = count - 1; i > 0; i--) needed[i - 1] = needed[i] | set_of(&terms[i].labels);
    term product = terms[0];
    for (int i = 1; i < count && !dn_op_failed(op); i++)
        product = contract(&e, &product, &terms[i], needed[i]);
    if (!dn_op_failed(op)) op->out[0] = dn_reshape(arrange(&product, &output), shape_of(&e, &output));
}

DN_FAMILY(einsum) = {
    {"Einsum", 12, 1, DN_ANY, einsum},
    {0},
};
