#include "grad/optimizers.h"

#include <math.h>

#include "grad/rules.h"

void dn_schedule_update(const dn_trainer_options *o, int64_t update, float *schedule) {
    schedule[DN_RATE] = (float)o->learning_rate;
    schedule[DN_CORRECTED_RATE] = (float)(o->learning_rate / (1 - pow(o->beta1, (double)update)));
    schedule[DN_DEVIATION_CORRECTION] = (float)sqrt(1 - pow(o->beta2, (double)update));
}

int dn_moment_count(const dn_trainer_options *o) {
    return o->optimizer == DN_OPTIMIZER_SGD ? o->momentum != 0 : 2;
}

dn_value dn_joint_norm(int count, const dn_value *gradients) {
    dn_graph *graph = gradients[0]->graph;
    dn_value *squares = dn_new(&graph->arena, dn_value, count);
    if (!squares) return &graph->poison;
    for (int i = 0; i < count; i++)
        squares[i] = dn_reshape(dn_sum(dn_square(gradients[i]), dn_axes_between(0, dn_rank(gradients[i]))),
                                dn_shape_ones(1));
    return dn_sqrt(dn_reshape(dn_sum(dn_concat(count, squares, 0), dn_axis_bit(0)), (dn_shape){0}));
}

void dn_update(const dn_trainer_options *o, dn_value schedule, dn_value g, dn_value norm, dn_value *state) {
    dn_value weight = state[0], rate = dn_pick(schedule, 0, dn_fixed(DN_RATE));
    if (o->max_gradient_norm != 0)
        g = dn_mul(g, dn_min(dn_div(dn_like(g, o->max_gradient_norm), dn_plus(norm, 1e-6)), dn_like(g, 1)));
    if (o->weight_decay != 0 && o->optimizer == DN_OPTIMIZER_ADAMW)
        weight = dn_sub(weight, dn_mul(weight, dn_times(rate, o->weight_decay)));
    else if (o->weight_decay != 0)
        g = dn_add(g, dn_times(weight, o->weight_decay));

    if (o->optimizer == DN_OPTIMIZER_SGD) {
        if (o->momentum != 0) g = state[1] = dn_add(dn_times(state[1], o->momentum), g);
    } else {
        state[1] = dn_add(dn_times(state[1], o->beta1), dn_times(g, 1 - o->beta1));
        // Not the norm's square of g: a value with two readers would be stored.
        state[2] = dn_add(dn_times(state[2], o->beta2), dn_mul(dn_times(g, 1 - o->beta2), g));
        dn_value deviation =
            dn_div(dn_sqrt(state[2]), dn_pick(schedule, 0, dn_fixed(DN_DEVIATION_CORRECTION)));
        g = dn_div(state[1], dn_plus(deviation, o->epsilon));
        rate = dn_pick(schedule, 0, dn_fixed(DN_CORRECTED_RATE));
    }
    state[0] = dn_sub(weight, dn_mul(rate, g));
}
