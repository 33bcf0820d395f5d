// The kernels that merge.c makes of a decoder's block, and the verifier's verdict on them and on planted
// flaws.
#include "graph/optimize.h"
#include "plan/verify.h"
#include "support/check.h"
#include "support/rig.h"

enum { WIDTH = 64, HIDDEN = 128, CAPACITY = 16 };

// One token's feed-forward block, then the next layer's keys and values, of which the keys join a cache.
typedef struct block {
    rig *rig;
    dn_target target;
    dn_plan *plan;
    dn_kernel *gated, *down, *copy, *keys, *values;
} block;

static dn_value matrix(rig *r, int index, int rows, int columns) {
    return dn_input(&r->graph, index, DN_FLOAT32, DN_SHAPE(dn_fixed(rows), dn_fixed(columns)));
}

static dn_value rms_norm(dn_value x) {
    return dn_div(x, dn_sqrt(dn_plus(dn_mean(dn_mul(x, x), dn_axis_bit(1)), 1e-5)));
}

static void plan_for(rig *r, const dn_target *target, int count, dn_value *outputs) {
    (void)(dn_optimize(&r->graph, count, outputs) &&
           dn_plan_make(&r->plan, &r->graph, target, count, outputs));
    assert_no_error(&r->error);
}

static block plan_block(void) {
    rig *r = rig_create(1);
    block b = {r, dn_cpu_backend(r->cpu)->target, &r->plan};
    b.target.merges_dispatches = true;

    dn_value x = matrix(r, 0, 1, WIDTH), normal = rms_norm(x);
    dn_value gate = dn_matmul(normal, matrix(r, 1, WIDTH, HIDDEN));
    dn_value up = dn_matmul(normal, matrix(r, 2, WIDTH, HIDDEN));
    dn_value y = dn_add(x, dn_matmul(dn_mul(dn_softplus(gate), up), matrix(r, 3, HIDDEN, WIDTH)));
    dn_value next = rms_norm(y), keys = dn_matmul(next, matrix(r, 4, WIDTH, WIDTH));
    dn_value cache = dn_update_slice(matrix(r, 5, 3, WIDTH), keys, 0, dn_fixed(3), dn_fixed(CAPACITY));
    plan_for(r, &b.target, 3, (dn_value[]){cache, y, dn_matmul(next, matrix(r, 6, WIDTH, WIDTH))});

    dn_kernel **products[] = {&b.gated, &b.down, &b.keys, &b.values};
    assert_int_equal(b.plan->kernels.count, 5);
    for (int k = 0, found = 0; k < b.plan->kernels.count; k++) {
        dn_kernel *kernel = b.plan->kernels.items[k];
        *(kernel->kind == DN_KERNEL_MATMUL ? products[found++ % DN_COUNT(products)] : &b.copy) = kernel;
    }
    return b;
}

static const char *flaw_of(const block *b) {
    int kernel;
    return dn_find_flaw(b->plan, &b->target, &kernel);
}

static dn_buffer *buffer_of(const block *b, const dn_view *view) {
    return &b->plan->buffers.items[view->buffer];
}

TEST(a_block_takes_three_dispatches_and_its_cache_is_donated) {
    block b = plan_block();
    assert_null(flaw_of(&b));
    assert_true(b.gated->has_second_product && b.gated->prologue);
    assert_true(b.keys->prologue && b.values->prologue);
    assert_ptr_equal(b.keys->sibling, b.values);
    assert_true(b.copy->copies_base);
    assert_int_equal(buffer_of(&b, &b.copy->output)->donation, DN_APPENDS);
    assert_int_equal(buffer_of(&b, &b.copy->output)->donor, 5);
    rig_release(b.rig);
}

TEST(a_residual_is_stored_by_its_norm) {
    rig *r = rig_create(1);
    dn_value sum = dn_add(matrix(r, 0, 5, WIDTH), matrix(r, 1, 5, WIDTH));
    plan_for(r, &dn_cpu_backend(r->cpu)->target, 2, (dn_value[]){sum, rms_norm(sum)});
    assert_int_equal(r->plan.kernels.count, 1);
    assert_int_equal(r->plan.kernels.items[0]->side_outputs.count, 1);
    rig_release(r);
}

TEST(a_base_that_is_read_after_its_update_is_not_donated) {
    for (int is_read = 0; is_read < 2; is_read++) {
        rig *r = rig_create(1);
        dn_value base = matrix(r, 0, CAPACITY, WIDTH);
        dn_value updated = dn_update_slice(base, matrix(r, 1, 1, WIDTH), 0, dn_fixed(3), dn_fixed(CAPACITY));
        dn_value outputs[] = {updated, dn_sub(updated, base)};
        plan_for(r, &dn_cpu_backend(r->cpu)->target, 1 + is_read, outputs);
        assert_int_equal(r->plan.buffers.items[0].donation, is_read ? DN_NOT_DONATED : DN_OVERWRITES);
        rig_release(r);
    }
}

// ---- Planted flaws

#define ASSERT_FOUND(planting, expected)                                                                     \
    do {                                                                                                     \
        block b = plan_block();                                                                              \
        planting;                                                                                            \
        assert_flaw(&b, expected);                                                                           \
    } while (0)

static void assert_flaw(const block *b, const char *expected) {
    const char *flaw = flaw_of(b);
    assert_string_equal(flaw ? flaw : "no flaw", expected);
    rig_release(b->rig);
}

static dn_instruction *last_instruction(const dn_kernel *kernel) {
    return &kernel->instructions.items[kernel->instructions.count - 1];
}

static void swap_first_kernels(const block *b) {
    dn_kernel **kernels = b->plan->kernels.items, *first = kernels[0];
    kernels[0] = kernels[1];
    kernels[1] = first;
    for (int i = 0; i < b->plan->buffers.count; i++) b->plan->buffers.items[i].first_use = 0;
}

TEST(flaws_in_views_are_found) {
    ASSERT_FOUND(b.down->inputs[1].offset = dn_fixed(1), "a view leaves its buffer");
    ASSERT_FOUND(b.down->output.strides[1] = dn_fixed(-1), "a view leaves its buffer");
    ASSERT_FOUND(b.down->inputs[0].buffer = b.plan->buffers.count, "a view has no buffer");
    ASSERT_FOUND(b.down->output.strides[1] = dn_fixed(0), "an element is written twice");
    ASSERT_FOUND(b.down->operands.items[0].shape.dims[1] = dn_fixed(2),
                 "an operand is not of the kernel's shape");
}

TEST(flaws_in_order_and_lifetimes_are_found) {
    ASSERT_FOUND(buffer_of(&b, &b.gated->output)->last_use = 0, "a buffer is used outside its lifetime");
    ASSERT_FOUND(swap_first_kernels(&b), "a buffer is read before it is written");
    ASSERT_FOUND(b.down->output = b.down->operands.items[0], "a kernel writes an input or a constant");
    ASSERT_FOUND(b.down->output.buffer = b.gated->output.buffer, "a kernel reads what it writes");
    ASSERT_FOUND((b.keys->sibling = NULL, b.plan->kernels.count -= 2), "an output is never written");
    ASSERT_FOUND(buffer_of(&b, &b.copy->output)->donation = DN_NOT_DONATED, "a copy to skip has no donor");
}

TEST(flaws_in_instructions_and_merges_are_found) {
    ASSERT_FOUND(last_instruction(b.down)->a = DN_MAX_INSTRUCTIONS, "an instruction reads a later result");
    ASSERT_FOUND(last_instruction(b.down)->per_row = true, "only a row kernel has results by row");
    ASSERT_FOUND(b.gated->has_second_product = false, "an anchor has no product");
    ASSERT_FOUND(b.down->element_type = DN_FLOAT16, "an input is not of the kernel's element type");
    ASSERT_FOUND(b.gated->sibling = b.values, "a sibling is not the next kernel");
    ASSERT_FOUND(b.gated->sibling = b.down, "siblings depend on each other");
    ASSERT_FOUND(b.target.merges_dispatches = false, "the target does not merge dispatches");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_takes_three_dispatches_and_its_cache_is_donated),
        cmocka_unit_test(a_residual_is_stored_by_its_norm),
        cmocka_unit_test(a_base_that_is_read_after_its_update_is_not_donated),
        cmocka_unit_test(flaws_in_views_are_found),
        cmocka_unit_test(flaws_in_order_and_lifetimes_are_found),
        cmocka_unit_test(flaws_in_instructions_and_merges_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
