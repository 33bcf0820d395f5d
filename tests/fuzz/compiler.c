// Any model compiles or is refused with a reason, and what is compiled answers as the original does.
#include "model_target.h"
#include "support/compiled.h"

// A compiled model may have fewer inputs, and in another order.
static void match_inputs(const dn_model *from, dn_tensor *const *given, const dn_model *to,
                         dn_tensor **matched) {
    for (int i = 0; i < dn_model_input_count(to); i++)
        for (int j = 0; j < dn_model_input_count(from); j++)
            if (!strcmp(dn_model_input(to, i)->name, dn_model_input(from, j)->name)) matched[i] = given[j];
}

void exercise(host *h, dn_model *model, uint32_t choice) {
    dn_tensor *inputs[MAX_PORTS], *matched[MAX_PORTS] = {0};
    make_inputs(model, 0, 0, inputs);
    result expected = run_once(model, inputs, 0);
    dn_weight_format format =
        choice / 2 % 2 ? DN_AS_FLOAT32 : (dn_weight_format)(choice / 4 % (DN_AS_INT4 + 1));
    reset_meter();
    dn_model *copy = compiled(model, inputs, choice % 2, format, &h->error);
    assert_true(copy || h->error.message[0]);
    if (copy) {
        match_inputs(model, inputs, copy, matched);
        result actual = run_once(copy, matched, 0);
        if (!dn_failed(&expected.error) && actual.error.status != DN_OUT_OF_MEMORY &&
            format == DN_AS_FLOAT32) {
            assert_no_error(&actual.error);
            assert_alike(&expected, &actual);
        }
        release_all(actual.outputs);
    }
    dn_model_release(copy);
    release_all(expected.outputs);
    release_all(inputs);
}
