// Seeded random graphs, folded, fused and run on the CPU, against the naive evaluator.
#include "support/check.h"
#include "support/random.h"
#include "support/random_graph.h"

enum { SYMBOL_COUNT = 2, MAX_REPLAYS = 4, MAX_REPLAYED_ELEMENTS = 100000 };

static bool stays_small(const recipe *r) {
    for (const step *s = r->steps; s < r->steps + r->step_count; s++)
        if (s->value && dn_shape_count_now(&s->value->shape) > MAX_REPLAYED_ELEMENTS) return false;
    return true;
}

// A plan that says it holds at other sizes must be right there too.
static int replay_at_other_sizes(recipe *r, const dn_dim *symbols) {
    int replays = 0;
    for (int tries = 0; tries < 24 && replays < MAX_REPLAYS; tries++) {
        dn_dim symbol = symbols[random_below(&r->random, SYMBOL_COUNT)];
        int64_t before = dn_dim_now(symbol),
                size = RANDOM_OF(&r->random, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17, 33);
        if (size == before) continue;
        dn_symbol_set(symbol, size);
        if (dn_dims_hold(&r->rig->dims) && stays_small(r)) {
            recipe_check(r);
            replays++;
        } else {
            dn_symbol_set(symbol, before);
        }
    }
    return replays;
}

static void check_graphs(graph_flavour flavour, int usual_count) {
    seed_range seeds = seeds_to_try(usual_count);
    int64_t compared = 0, undecided = 0, replays = 0;
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        recipe *r = recipe_create(seed);
        r->random += flavour;
        int symbol_count = seed % 3 ? 0 : SYMBOL_COUNT;
        dn_dim symbols[SYMBOL_COUNT];
        for (int i = 0; i < symbol_count; i++)
            symbols[i] =
                dn_symbol(&r->rig->dims, RANDOM_OF(&r->random, 0, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 12));
        random_graph(r, flavour, symbol_count, symbols);
        recipe_check(r);
        if (symbol_count) replays += replay_at_other_sizes(r, symbols);
        compared += r->compared;
        undecided += r->undecided;
        recipe_release(r);
    }
    // The test proves little if most elements are past judging, or if plans pin their sizes.
    if (seeds.end - seeds.first < usual_count) return;
    assert_true(undecided < compared / 4);
    assert_true(replays > (seeds.end - seeds.first) / 2);
}

TEST(every_primitive_and_type) {
    check_graphs(ANY_GRAPH, 800);
}
TEST(rows) {
    check_graphs(ROW_GRAPH, 400);
}
TEST(layouts) {
    check_graphs(LAYOUT_GRAPH, 400);
}
TEST(loops) {
    check_graphs(LOOP_GRAPH, 200);
}
TEST(windows) {
    check_graphs(WINDOW_GRAPH, 200);
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_primitive_and_type), cmocka_unit_test(rows),
                                       cmocka_unit_test(layouts), cmocka_unit_test(loops),
                                       cmocka_unit_test(windows)};
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
