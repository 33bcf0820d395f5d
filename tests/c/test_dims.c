// Symbolic sizes: what cancels, and what is guarded.
#include "support/check.h"
#include "support/random.h"
#include "support/rig.h"

static bool holds_at(rig *r, dn_dim symbol, int64_t value) {
    dn_symbol_set(symbol, value);
    return dn_dims_hold(&r->dims);
}

TEST(equal_formulas_are_the_same_dimension) {
    rig *r = rig_create(1);
    dn_dim a = dn_symbol(&r->dims, 5), b = dn_symbol(&r->dims, 5);
    assert_false(dn_dim_same(a, b));
    assert_true(dn_dim_same(dn_dim_mul(dn_dim_add(a, b), dn_dim_sub(a, b)),
                            dn_dim_sub(dn_dim_mul(a, a), dn_dim_mul(b, b))));
    assert_true(dn_dim_is(dn_dim_sub(dn_dim_plus(a, 3), a), 3));
    assert_int_equal(r->dims.guards.count, 0);
    rig_release(r);
}

TEST(the_free_size_of_a_reshape_cancels) {
    rig *r = rig_create(1);
    dn_dim batch = dn_symbol(&r->dims, 2), length = dn_symbol(&r->dims, 7);
    dn_dim count = dn_dim_times(dn_dim_mul(batch, length), 512);
    assert_true(dn_dim_same(dn_dim_div(count, dn_dim_times(batch, 64)), dn_dim_times(length, 8)));
    assert_true(holds_at(r, length, 1000));
    assert_true(holds_at(r, batch, 3));
    assert_false(holds_at(r, batch, 0));
    rig_release(r);
}

TEST(each_question_guards_its_answer) {
    rig *r = rig_create(1);
    dn_dim n = dn_symbol(&r->dims, 5);
    assert_false(dn_dim_match(n, dn_fixed(6)));
    assert_true(holds_at(r, n, 6));
    assert_false(dn_dim_equal(n, dn_fixed(7)));
    assert_true(dn_dim_less(n, dn_fixed(10)));
    assert_true(dn_dim_same(dn_dim_max(n, dn_fixed(3)), n));
    for (int size = 0; size < 12; size++)
        assert_int_equal(holds_at(r, n, size), size >= 3 && size < 10 && size != 7);
    assert_true(holds_at(r, n, 4));
    assert_int_equal(dn_dim_pin(n), 4);
    assert_false(holds_at(r, n, 5));
    assert_false(dn_dims_hold(&r->dims));
    rig_release(r);
}

enum { SYMBOLS = 3, TERMS = 16 };

typedef struct term {
    int op, a, b;
    dn_dim dim;
} term;

static dn_dim (*const OPERATIONS[])(dn_dim, dn_dim) = {dn_dim_add, dn_dim_sub, dn_dim_mul,
                                                       dn_dim_div, dn_dim_min, dn_dim_max};

static int64_t plainly(int op, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b, quotient = b == 0 ? 0 : b == -1 ? -x : (uint64_t)(a / b);
    if (b && quotient * y != x && (a < 0) != (b < 0)) quotient--;
    return (int64_t)(uint64_t[]){x + y, x - y, x * y, quotient, a < b ? x : y, a < b ? y : x}[op];
}

TEST(random_expressions_stay_right_while_their_guards_hold) {
    seed_range seeds = seeds_to_try(500);
    int replays = 0;
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = (uint64_t)seed;
        rig *r = rig_create(1);
        term terms[TERMS];
        for (int i = 0; i < TERMS; i++) {
            term *t = &terms[i];
            int64_t number = random_one_in(&state, 20) ? INT64_MAX / 3 : random_between(&state, -2, 9);
            *t = (term){-1, .dim = i < SYMBOLS ? dn_symbol(&r->dims, number) : dn_fixed(number)};
            if (i < SYMBOLS + 2) continue;
            t->op = RANDOM_OF(&state, 0, 0, 1, 2, 2, 2, 3, 3, 4, 5);
            t->a = random_between(&state, 0, i - 1);
            t->b = random_between(&state, 0, i - 1);
            t->dim = OPERATIONS[t->op](terms[t->a].dim, terms[t->b].dim);
        }
        for (int turn = 0; turn < 20; turn++) {
            if (turn && !holds_at(r, terms[turn % SYMBOLS].dim, random_between(&state, -3, 12))) continue;
            replays += turn > 0;
            for (const term *t = terms + SYMBOLS + 2; t < terms + TERMS; t++)
                assert_int_equal(dn_dim_now(t->dim),
                                 plainly(t->op, dn_dim_now(terms[t->a].dim), dn_dim_now(terms[t->b].dim)));
        }
        rig_release(r);
    }
    assert_true(replays >= seeds.end - seeds.first - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_formulas_are_the_same_dimension),
        cmocka_unit_test(the_free_size_of_a_reshape_cancels),
        cmocka_unit_test(each_question_guards_its_answer),
        cmocka_unit_test(random_expressions_stay_right_while_their_guards_hold)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
