// Sequences and optionals. They exist only while lowering: a sequence is a list of values, and an optional
// with a value is that value.
#include "ops/lowering.h"

static bool is_sequence(dn_op *op, dn_value x) {
    return dn_expect(op, x->type == DN_SEQUENCE, "its input is not a sequence");
}

static dn_dim length_of(const dn_op *op, dn_value sequence) {
    return dn_dim_plus(dn_held_length(op->lowering, sequence), sequence->input_count);
}

// A position may be `slack` past the last item.
static dn_dim position_in(dn_op *op, dn_value sequence, dn_value given, int slack) {
    dn_dim count = length_of(op, sequence), end = dn_dim_plus(count, slack);
    dn_dim asked = given ? dn_read_dim(op, given) : dn_dim_plus(end, -1);
    dn_dim position = dn_dim_negative(asked) ? dn_dim_add(asked, count) : asked;
    bool is_inside = !dn_dim_negative(position) && dn_dim_less(position, end);
    dn_expect(op, is_inside, "position %lld is outside a sequence of %lld", (long long)dn_dim_now(asked),
              (long long)dn_dim_now(count));
    return dn_op_failed(op) ? dn_fixed(0) : position;
}

// The sequence without `removed` items from `position`, and with `added` there unless it is NULL.
static dn_value splice(dn_op *op, dn_value sequence, dn_dim place, int removed, dn_value added) {
    if (dn_dim_less(place, dn_held_length(op->lowering, sequence)))
        sequence = dn_spell_out(op->lowering, sequence);
    int64_t position = dn_dim_pin(dn_dim_sub(place, dn_held_length(op->lowering, sequence)));
    dn_value *items = dn_op_new(op, dn_value, sequence->input_count + 1);
    int count = 0;
    for (int i = 0; i <= sequence->input_count && !dn_op_failed(op); i++) {
        if (i == position && added) items[count++] = added;
        if (i < sequence->input_count && (i < position || i >= position + removed))
            items[count++] = sequence->inputs[i];
    }
    return dn_add_node(op->g, &(dn_node){DN_ITEMS, DN_SEQUENCE, DN_SHAPE(dn_fixed(count)), count, items,
                                         .items = sequence->items});
}

static void lower_construct(dn_op *op) {
    op->out[0] = dn_items(op->g, DN_SEQUENCE, op->input_count, op->in);
}

static void lower_insert(dn_op *op) {
    dn_value sequence = op->in[0], item = op->in[1];
    if (is_sequence(op, sequence) && dn_expect(op, item->kind != DN_ITEMS, "only a tensor can be inserted"))
        op->out[0] = splice(op, sequence, position_in(op, sequence, op->in[2], 1), 0, item);
}

static void lower_erase(dn_op *op) {
    if (is_sequence(op, op->in[0]))
        op->out[0] = splice(op, op->in[0], position_in(op, op->in[0], op->in[1], 0), 1, NULL);
}

static void lower_at(dn_op *op) {
    dn_value sequence = op->in[0];
    if (!is_sequence(op, sequence)) return;
    dn_dim position = position_in(op, sequence, op->in[1], 0), held = dn_held_length(op->lowering, sequence);
    if (dn_op_failed(op)) return;
    op->out[0] = dn_dim_less(position, held) ? dn_held_item(op->lowering, sequence, position)
                                             : sequence->inputs[dn_dim_pin(dn_dim_sub(position, held))];
}

static void lower_length(dn_op *op) {
    if (is_sequence(op, op->in[0])) op->out[0] = dn_from_dim(op->g, DN_INT64, length_of(op, op->in[0]));
}

static void lower_concat(dn_op *op) {
    dn_value sequence = op->in[0];
    if (!is_sequence(op, sequence) || !dn_expect(op, sequence->input_count, "the sequence is empty")) return;
    bool stacks = dn_attr_int(op, "new_axis", 0);
    int axis = dn_axis(op, dn_attr_int(op, "axis", 0), dn_rank(sequence->inputs[0]) + stacks);
    op->out[0] = (stacks ? dn_stack : dn_concat)(sequence->input_count, sequence->inputs, axis);
}

// `split` is a list of sizes, or one size for every piece but the last.
static void lower_split(dn_op *op) {
    dn_value x = op->in[0], split = op->in[1];
    int axis = dn_axis(op, dn_attr_int(op, "axis", 0), dn_rank(x));
    bool listed = split && dn_rank(split);
    dn_dim_list sizes = dn_read_dims(op, listed ? split : NULL);
    dn_dim size = dn_size(x, axis), start = dn_fixed(0),
           step = split && !listed ? dn_read_dim(op, split) : dn_fixed(1);
    if (!dn_expect(op, dn_dim_less(dn_fixed(0), step), "split must be positive")) return;
    // The text ignores keepdims if there is a `split`, but PyTorch's unbind relies on onnxruntime, which does
    // not.
    bool squeezes = !listed && !dn_attr_int(op, "keepdims", 1) && dn_dim_equal(step, dn_fixed(1));
    int64_t count = listed ? sizes.count : dn_dim_pin(dn_dim_div_up(size, step));
    if (!dn_support(op, count <= DN_MAX_ITEMS, "a sequence may have at most %d items", DN_MAX_ITEMS)) return;

    dn_value *items = dn_op_new(op, dn_value, count);
    for (int i = 0; i < count && !dn_op_failed(op); i++) {
        dn_dim length = listed ? sizes.at[i] : dn_dim_min(step, dn_dim_sub(size, start));
        items[i] = squeezes ? dn_pick(x, axis, start) : dn_narrow(x, axis, start, length);
        start = dn_dim_add(start, length);
    }
    dn_expect(op, dn_dim_equal(start, size), "the pieces do not add up to axis %d of %s", axis,
              dn_shape_text(&x->shape).text);
    op->out[0] = dn_items(op->g, DN_SEQUENCE, (int)count, items);
}

static void lower_optional(dn_op *op) {
    op->out[0] = op->in[0] ? op->in[0] : dn_items(op->g, DN_NOTHING, 0, NULL);
}

static void lower_has_element(dn_op *op) {
    op->out[0] = dn_integer(op->g, DN_BOOL, op->in[0] && op->in[0]->type != DN_NOTHING);
}

static void lower_get_element(dn_op *op) {
    if (dn_expect(op, op->in[0]->type != DN_NOTHING, "the optional has no value")) op->out[0] = op->in[0];
}

DN_FAMILY(sequence) = {
    {"SequenceEmpty", 11, 0, 0, lower_construct},
    {"SequenceConstruct", 11, 1, DN_ANY, lower_construct},
    {"SequenceInsert", 11, 2, 3, lower_insert, .flags = DN_TAKES_ITEMS | DN_TAKES_HELD},
    {"SequenceErase", 11, 1, 2, lower_erase, .flags = DN_TAKES_ITEMS},
    {"SequenceAt", 11, 2, 2, lower_at, .flags = DN_TAKES_ITEMS | DN_TAKES_HELD},
    {"SequenceLength", 11, 1, 1, lower_length, .flags = DN_TAKES_ITEMS | DN_TAKES_HELD},
    {"ConcatFromSequence", 11, 1, 1, lower_concat, .flags = DN_TAKES_ITEMS},
    {"SplitToSequence", 11, 1, 2, lower_split},
    {"Optional", 15, 0, 1, lower_optional, .flags = DN_TAKES_ITEMS},
    {"OptionalHasElement", 15, 0, 1, lower_has_element, .flags = DN_TAKES_ITEMS},
    {"OptionalGetElement", 15, 1, 1, lower_get_element, .flags = DN_TAKES_ITEMS},
    {0},
};
