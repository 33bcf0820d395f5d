// Writes a float while another thread loads a vector over it, to show what `make test-races` can see.
//
//     plant-race vload | used-lane | unused-lane
#include <pthread.h>
#include <string.h>

#include "cpu/microkernels/simd.h"

enum { WRITTEN_LANE = 2 };

static float row[DN_LANES];
static volatile vfloat loaded;

static void *write_lane(void *unused) {
    row[WRITTEN_LANE] = 1;
    return unused;
}

int main(int count, char **arguments) {
    pthread_t writer;
    if (count != 2 || pthread_create(&writer, NULL, write_lane, NULL)) return 2;
    if (strcmp(arguments[1], "vload") == 0)
        loaded = vload(row);
    else
        loaded = vload_first(row, strcmp(arguments[1], "used-lane") == 0 ? WRITTEN_LANE + 1 : WRITTEN_LANE);
    return pthread_join(writer, NULL);
}
