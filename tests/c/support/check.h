// cmocka, with the headers that must come before it.
#ifndef TEST_SUPPORT_CHECK_H
#define TEST_SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

#define TEST(name) static void name(void **unused __attribute__((unused)))

#define assert_no_error(error)                                                                               \
    do {                                                                                                     \
        if (dn_failed(error)) fail_msg("%s", (error)->message);                                              \
    } while (0)

#define assert_error(error, expected_status, words)                                                          \
    do {                                                                                                     \
        if ((error)->status != (expected_status) || !strstr((error)->message, words))                        \
            fail_msg("wanted status %d with \"%s\", got %d: %s", expected_status, words, (error)->status,    \
                     (error)->message);                                                                      \
    } while (0)

#endif
