// Every scalar operation and reduction on every type, and every cast, with extreme values among the operands.
#include "support/check.h"
#include "support/random.h"
#include "support/recipe.h"

#define EACH_TYPE(type)                                                                                      \
    for (dn_type type = DN_FLOAT32; type <= DN_INT2; type++)                                                 \
        if (dn_type_is_known(type))

// Odd sizes, so that vectors have tails.
static const dn_shape ROWS = {2, {{.constant = 37}, {.constant = 27}}};

static recipe *with_input(dn_type type) {
    recipe *r = recipe_create(2 * (int)type);
    r->wild = true;
    recipe_source(r, DN_INPUT, type, ROWS);
    return r;
}

static void check(recipe *r, int result) {
    static int count;
    recipe_output(r, result);
    if (is_in_share(count++)) {
        recipe_check(r);
        assert_true(r->undecided < r->compared);
    }
    recipe_release(r);
}

static bool is_defined(dn_scalar_op op, dn_type type) {
    if (type == DN_BOOL) return op == DN_EQUAL || (op >= DN_AND && op <= DN_XOR);
    if (dn_is_float(type)) return op < DN_AND && dn_type_size(type) > 1;
    return op < DN_FLOOR || (op >= DN_AND && (op != DN_SHIFT_DOWN || !dn_is_signed(type)));
}

TEST(operations) {
#define X(name, arity, ...) arity,
    static const int arities[] = {DN_SCALAR_OPS(X)};
#undef X
    for (dn_scalar_op op = 0; op < DN_COUNT(arities); op++) {
        EACH_TYPE(type) {
            if (!is_defined(op, type)) continue;
            recipe *r = with_input(type);
            int x = arities[op] == 1 ? recipe_unary(r, op, 0)
                                     : recipe_binary(r, op, 0, recipe_source(r, DN_INPUT, type, ROWS));
            // A narrow result must wrap before the next instruction reads it, and not only when stored.
            check(r, recipe_cast(r, x, dn_is_float(type_of(r, x)) ? type : DN_INT64));
        }
    }
}

// Kernels and the simplifier have short cuts for particular numbers.
TEST(operations_with_a_number) {
    const double numbers[] = {-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4};
    const dn_type types[] = {DN_FLOAT32, DN_FLOAT64, DN_INT32, DN_INT64, DN_UINT8};
    for (dn_scalar_op op = DN_ADD; op <= DN_MAX; op++) {
        for (int i = 0; i < DN_COUNT(numbers) * DN_COUNT(types); i++) {
            recipe *r = with_input(types[i % DN_COUNT(types)]);
            int number = recipe_number(r, type_of(r, 0), numbers[i / DN_COUNT(types)]);
            recipe_output(r, recipe_binary(r, op, number, 0));
            check(r, recipe_binary(r, op, 0, number));
        }
    }
}

TEST(casts) {
    EACH_TYPE(from) {
        EACH_TYPE(to) {
            recipe *r = with_input(from);
            if (from != DN_BOOL && to != DN_BOOL &&
                dn_type_bits(type_of(r, 0)) == dn_type_bits(rig_type(r->rig, to)))
                recipe_output(r, recipe_add(r, STEP(DN_MAP, (0), .settings.op = DN_BITCAST, .type = to)));
            check(r, recipe_cast(r, 0, to));
        }
    }
}

TEST(selections) {
    EACH_TYPE(type) {
        recipe *r = with_input(type);
        int condition = recipe_source(r, DN_INPUT, DN_BOOL, ROWS), other = recipe_number(r, type, 1);
        check(r, recipe_add(r, STEP(DN_MAP, (condition, 0, other), .settings.op = DN_SELECT)));
    }
}

TEST(reductions_scans_and_sorts) {
    const dn_scalar_op ops[] = {DN_ADD, DN_MUL, DN_MIN, DN_MAX};
    EACH_TYPE(type) {
        for (int i = 0; i < DN_COUNT(ops) && is_defined(DN_ADD, type); i++) {
            recipe *r = with_input(type);
            for (dn_axes axes = 1; axes <= 3; axes++)
                recipe_output(r,
                              recipe_add(r, STEP(DN_REDUCE, (0), .settings = {.op = ops[i], .axes = axes})));
            int sorted = recipe_add(r, STEP(DN_SORT, (0), .settings = {.axis = i % 2, .descending = i / 2}));
            // WebGL leaves a sort to the CPU.
            if (!r->rig->gpu || strcmp(dn_gpu_backend(r->rig->gpu)->target.name, "WebGL") != 0)
                recipe_output(r, sorted);
            check(r, recipe_add(r, STEP(DN_SCAN, (0), .settings = {.op = ops[i], .axis = i % 2})));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations), cmocka_unit_test(operations_with_a_number), cmocka_unit_test(casts),
        cmocka_unit_test(selections), cmocka_unit_test(reductions_scans_and_sorts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
