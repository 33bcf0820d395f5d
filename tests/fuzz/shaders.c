// Any model is planned for any GPU or is refused with a reason, whichever allocation fails. There is no
// device: the commands are only checked for form, and what they read back is zeros.
#include "gpu/queue.h"
#include "gpu/webgl/webgl.h"
#include "gpu/webgpu/webgpu.h"
#include "model_target.h"

enum { LENGTH_SHIFT = 8, MOST_LISTS = 20 };

static dn_gpu_limits choose_limits(uint32_t choice) {
    if (choice % 4 == 0) return (dn_gpu_limits){1 << 27, 16, 0, 1 << 14, 256, .webgl = &DN_WEBGL};
    return (dn_gpu_limits){.binding_bytes = choice / 4 % 8 ? 1 << 27 : 1 << 12,
                           .binding_count = 8,
                           .options = choice >> 5 & (2 * DN_SUBGROUP_MATRICES - 1),
                           .busy_threads = 1 << (choice >> 12) % 17,
                           .group_threads = 256,
                           .webgpu = &DN_WEBGPU};
}

// NOLINTBEGIN(performance-no-int-to-ptr): commands hold addresses as words
static void play(dn_gpu *gpu) {
    dn_gpu_commands commands = dn_gpu_take_commands(gpu);
    size_t at = 0;
    for (; at < commands.count; at += commands.words[at] >> LENGTH_SHIFT) {
        const dn_word *command = commands.words + at;
        dn_command kind = (dn_command)(*command % (1 << LENGTH_SHIFT));
        assert_in_range(kind, DN_CREATE, DN_TRIM);
        if (kind == DN_COMPILE) assert_non_null(strstr((const char *)command[2], "main("));
        if (kind == DN_READ) memset((void *)command[2], 0, command[3]);
    }
    assert_int_equal(at, commands.count);
    assert_true(dn_gpu_played(commands.list, false, &(dn_error){DN_OK}));
}
// NOLINTEND(performance-no-int-to-ptr)

static void run_on(dn_gpu *gpu, dn_session *session, int64_t from, int64_t to) {
    dn_tensor *inputs[MAX_PORTS];
    make_inputs(session->model, from, to, inputs);
    result r = {0};
    reset_meter();
    session->may_pause = true;
    dn_status status = dn_session_start(session, inputs, r.outputs, NULL, &r.error);
    for (int list = 0; status == DN_PENDING || status == DN_PAUSED; list++) {
        play(gpu);
        if (list == MOST_LISTS) break;
        status = dn_session_resume(session, r.outputs, &r.error);
    }
    if (status == DN_PENDING || status == DN_PAUSED)
        dn_session_abandon(session);
    else if (status)
        assert_true(r.error.message[0]);
    play(gpu);
    release_all(r.outputs);
    release_all(inputs);
}

void exercise(host *h, dn_model *model, uint32_t choice) {
    dn_session *session;
    if (dn_session_create(model, NULL, &session, &h->error)) return;
    dn_gpu *gpu = dn_gpu_create(session->heap, choose_limits(choice), &h->error);
    if (gpu) {
        dn_session_use_device(session, dn_gpu_backend(gpu), NULL);
        int64_t size = pick_size(model, choice >> 17);
        if (choice >> 31) h->failing = h->allocations + 1 + (choice >> 20) % 64;
        run_on(gpu, session, 0, 0);
        run_on(gpu, session, size, size + 1);
        run_on(gpu, session, size, size * 16);
    }
    dn_session_release(session);
}
