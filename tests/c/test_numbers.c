// The narrow floats at every bit pattern, and the vector functions against libm.
#include "base/minifloat.h"
#include "support/check.h"
#include "support/estimate.h"
#include "support/rig.h"

// From the ONNX documents on float8 and float4.
static const struct layout {
    dn_type type;
    int exponent_bits, mantissa_bits, bias;
    enum { IEEE, ONES_ARE_NAN, MINUS_ZERO_IS_NAN, ALL_FINITE } specials;
    double highest;
} LAYOUTS[] = {
    {DN_FLOAT16, 5, 10, 15, IEEE, 65504},          {DN_BFLOAT16, 8, 7, 127, IEEE, 0x1.fep127},
    {DN_FLOAT8E4M3FN, 4, 3, 7, ONES_ARE_NAN, 448}, {DN_FLOAT8E4M3FNUZ, 4, 3, 8, MINUS_ZERO_IS_NAN, 240},
    {DN_FLOAT8E5M2, 5, 2, 15, IEEE, 57344},        {DN_FLOAT8E5M2FNUZ, 5, 2, 16, MINUS_ZERO_IS_NAN, 57344},
    {DN_FLOAT4E2M1, 2, 1, 1, ALL_FINITE, 6}};

#define EACH_LAYOUT(f) for (const struct layout *f = LAYOUTS; f < LAYOUTS + DN_COUNT(LAYOUTS); f++)

static uint32_t sign_bit(const struct layout *f) {
    return 1U << (f->exponent_bits + f->mantissa_bits);
}

static double meaning(const struct layout *f, uint32_t bits) {
    uint32_t sign = sign_bit(f), one = 1U << f->mantissa_bits, mantissa = bits % one;
    int exponent = (int)(bits % sign / one);
    double value = ldexp(exponent ? one + mantissa : 2 * mantissa, exponent - f->bias - f->mantissa_bits);
    if (f->specials == IEEE && exponent + 1 == 1 << f->exponent_bits) value = mantissa ? NAN : INFINITY;
    if (f->specials == ONES_ARE_NAN && bits % sign == sign - 1) value = NAN;
    if (f->specials == MINUS_ZERO_IS_NAN && bits == sign) value = NAN;
    return bits & sign ? -value : value;
}

static bool is_same(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

TEST(every_pattern_decodes_and_encodes_back) {
    EACH_LAYOUT(f) {
        assert_true(dn_minifloat_highest(f->type) == f->highest);
        for (uint32_t bits = 0; bits < 2 * sign_bit(f); bits++) {
            double value = meaning(f, bits);
            assert_true(is_same(dn_minifloat_decode(f->type, bits), value));
            assert_true(is_same(meaning(f, dn_minifloat_encode(f->type, value)), value));
            if (f->type == DN_FLOAT16) assert_true(is_same(dn_half_to_float((uint16_t)bits), value));
        }
    }
    for (uint32_t bits = 0; bits < 256; bits++) {
        double value = bits == 255 ? NAN : ldexp(1, (int)bits - 127);
        assert_true(is_same(dn_minifloat_decode(DN_FLOAT8E8M0, bits), value));
        assert_int_equal(dn_minifloat_encode(DN_FLOAT8E8M0, value), bits);
    }
}

TEST(encoding_rounds_to_nearest_and_ties_to_even) {
    EACH_LAYOUT(f) {
        for (uint32_t low = 0; meaning(f, low) < f->highest; low++) {
            double middle = (meaning(f, low) + meaning(f, low + 1)) / 2;
            assert_int_equal(dn_minifloat_encode(f->type, nextafter(middle, 0)), low);
            assert_int_equal(dn_minifloat_encode(f->type, middle), low + low % 2);
            assert_int_equal(dn_minifloat_encode(f->type, nextafter(-middle, -INFINITY)),
                             sign_bit(f) + low + 1);
        }
        double past = f->specials == IEEE ? INFINITY : f->specials == ALL_FINITE ? f->highest : NAN;
        assert_true(is_same(meaning(f, dn_minifloat_encode(f->type, 2 * f->highest)), past));
        assert_true(is_same(meaning(f, dn_minifloat_encode(f->type, -1e300)), -past));
    }
}

// Half of the points go through all magnitudes by their bits, and half crowd where the functions bend.
static dn_tensor *sweep(rig *r, int64_t count) {
    dn_tensor *points = dn_tensor_new(r->heap, DN_FLOAT32, 1, &count, &r->error);
    float *x = points->data;
    for (int64_t i = 0; i < count; i += 2) {
        uint32_t bits = (uint32_t)(i * (INT64_C(1) << 32) / count);
        memcpy(&x[i], &bits, sizeof bits);
        x[i + 1] = (float)(104 * pow(2.0 * (double)i / (double)count - 1, 3));
    }
    return points;
}

TEST(real_functions_are_within_five_units_in_the_last_place) {
    enum { POINTS = 60002 };
    for (dn_scalar_op op = DN_FLOOR; op <= DN_ATANH; op++) {
        rig *r = rig_create(1);
        rig_compile(
            r, 1, (dn_value[]){dn_unary(op, dn_input(&r->graph, 0, DN_FLOAT32, DN_SHAPE(dn_fixed(POINTS))))});
        dn_tensor *x = sweep(r, POINTS), *y;
        rig_run(r, &x, &y);
        for (size_t i = 0; i < POINTS; i++) {
            dn_number at = dn_read_element(DN_FLOAT32, x->data, i),
                      got = dn_read_element(DN_FLOAT32, y->data, i);
            estimate wanted = estimate_apply(op, DN_FLOAT32, (estimate){at}, (estimate){0});
            if (!estimate_admits(DN_FLOAT32, wanted, got))
                fail_msg("operation %d of %.9g is %.9g, not %.9g", op, at.real, got.real, wanted.value.real);
        }
        dn_tensor_release(x);
        dn_tensor_release(y);
        rig_release(r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pattern_decodes_and_encodes_back),
        cmocka_unit_test(encoding_rounds_to_nearest_and_ties_to_even),
        cmocka_unit_test(real_functions_are_within_five_units_in_the_last_place)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
