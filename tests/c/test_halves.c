// The vector conversions of float16, against the scalar ones.
#include <math.h>

#include "base/error.h"
#include "base/minifloat.h"
#include "cpu/microkernels/strips.h"
#include "support/check.h"

enum { COUNT = 1 << 16, SLACK = 16 };

static void assert_same(float actual, float expected) {
    if (isnan(expected))
        assert_true(isnan(actual));
    else
        assert_memory_equal(&actual, &expected, sizeof actual);
}

static void every_half_loads(void **state) {
    (void)state;
    static uint16_t halves[COUNT];
    static float floats[COUNT + SLACK];
    for (int i = 0; i < COUNT; i++) halves[i] = (uint16_t)i;
    dn_load_block(DN_FLOAT16, floats, halves, (dn_block){1, COUNT, 0, 1});
    for (uint32_t i = 0; i < COUNT; i++) assert_same(floats[i], dn_minifloat_decode(DN_FLOAT16, i));
}

// The low bits put each float on, just below and just above a half, and a tie between two.
static void floats_round_to_the_nearest_even_half(void **state) {
    (void)state;
    static const uint32_t LOW_BITS[] = {0,      1,      0xfff,  0x1000, 0x1001, 0x2000,
                                        0x3000, 0x4000, 0x8000, 0xefff, 0xf000, 0xffff};
    static uint16_t halves[COUNT];
    static float floats[COUNT + SLACK], rounded[COUNT + SLACK];
    for (int low = 0; low < DN_COUNT(LOW_BITS); low++) {
        for (uint32_t i = 0; i < COUNT; i++)
            memcpy(&floats[i], &(uint32_t){i << 16 | LOW_BITS[low]}, sizeof(float));
        dn_store_block(DN_FLOAT16, halves, floats, (dn_block){1, COUNT, 0, 1});
        dn_apply((dn_operation){DN_CAST, DN_FLOAT32, DN_FLOAT16}, rounded, floats, NULL, NULL, COUNT);
        for (int i = 0; i < COUNT; i++) {
            assert_int_equal(halves[i], dn_minifloat_encode(DN_FLOAT16, floats[i]));
            assert_same(rounded[i], dn_minifloat_decode(DN_FLOAT16, halves[i]));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_half_loads),
                                       cmocka_unit_test(floats_round_to_the_nearest_even_half)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
