// A message is the count of words and of bytes, the words, then the bytes, which stand for the memory that
// the commands point into. The answer is those bytes again, with the reads filled in.
#include "support/relay.h"

#include "gpu/webgl/webgl.h"
#include "gpu/webgpu/webgpu.h"

#include <stdio.h>
#include <unistd.h>

#include "gpu/queue.h"
#include "support/check.h"

enum { SOCKET = 3, LENGTH_SHIFT = 8 };

dn_gpu *relay_open(dn_heap *heap, int seed, dn_error *error) {
    const char *device = getenv("DUNLIN_RELAY");
    if (!device) return NULL;
    int bytes, count, offered, draws;
    assert_int_equal(sscanf(device, "%d %d %d %*d %*d %d", &bytes, &count, &offered, &draws), 4);
    static const int BUSY_THREADS[] = {1 << 16, 1 << 2, 1 << 12, 1 << 5, 1 << 8};
    bool is_narrow = seed % 7 < 2;
    uint32_t options = seed % 4 == 2 ? 0 : (uint32_t)offered & ~(is_narrow ? DN_SUBGROUP_MATRICES : 0U);
    dn_gpu_limits limits = {bytes, count, options, BUSY_THREADS[seed % DN_COUNT(BUSY_THREADS)],
                            is_narrow ? 128 : 256, draws ? &DN_WEBGL : NULL, draws ? NULL : &DN_WEBGPU,
                            // So little that even these graphs' dispatches are cut into ranges.
                            .submit_work = seed % 3 ? 0 : 1 << 14};
    return dn_gpu_create(heap, limits, error);
}

static void transfer(void *data, size_t size, bool sends) {
    for (char *at = data, *end = at + size; at < end;) {
        ssize_t done = sends ? write(SOCKET, at, (size_t)(end - at)) : read(SOCKET, at, (size_t)(end - at));
        if (done <= 0) exit(EXIT_FAILURE); // the other end says why
        at += done;
    }
}

static dn_command kind_of(const dn_word *command) {
    return (dn_command)(*command % (1 << LENGTH_SHIFT));
}

// NOLINTBEGIN(performance-no-int-to-ptr): commands hold addresses as words

// How many bytes lie at the address in a command's third word.
static size_t extent_of(const dn_word *command) {
    if (kind_of(command) == DN_COMPILE) return strlen((const char *)command[2]) + 1;
    return kind_of(command) == DN_WRITE || kind_of(command) == DN_READ ? command[3] : 0;
}

static void exchange(const dn_word *words, size_t count) {
    uint64_t head[2] = {count}, *sent = calloc(count + 1, sizeof *sent);
    assert_non_null(sent);
    for (size_t i = 0; i < count; i++) sent[i] = words[i];
    for (size_t at = 0; at < count; at += words[at] >> LENGTH_SHIFT) {
        if (extent_of(words + at)) sent[at + 2] = head[1];
        head[1] += dn_round_up(extent_of(words + at), 4);
    }
    char *memory = calloc(head[1] + 1, 1);
    assert_non_null(memory);
    for (size_t at = 0; at < count; at += words[at] >> LENGTH_SHIFT)
        if (extent_of(words + at))
            memcpy(memory + sent[at + 2], (void *)words[at + 2], extent_of(words + at));

    transfer(head, sizeof head, true);
    transfer(sent, count * sizeof *sent, true);
    transfer(memory, head[1], true);
    transfer(memory, head[1], false);
    for (size_t at = 0; at < count; at += words[at] >> LENGTH_SHIFT)
        if (kind_of(words + at) == DN_READ)
            memcpy((void *)words[at + 2], memory + sent[at + 2], words[at + 3]);
    free(memory);
    free(sent);
}

// NOLINTEND(performance-no-int-to-ptr)

void relay_play(dn_gpu *gpu, int count, dn_tensor *const *wanted, dn_error *error) {
    for (int i = 0; i < count && !dn_failed(error); i++) dn_download(dn_gpu_backend(gpu), wanted[i], error);
    dn_gpu_commands commands = dn_gpu_take_commands(gpu);
    if (commands.count) exchange(commands.words, commands.count);
    dn_gpu_played(commands.list, false, error);
}
