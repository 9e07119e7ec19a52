/* How a device may log in, once its entry has been laid over the `devices` block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum login_method {
    LOGIN_UNKNOWN, /* Neither an entry nor the `devices` block admits the id. */
    LOGIN_DISABLED,
    LOGIN_UNREADABLE, /* The store cannot be read, so nobody knows. */
    LOGIN_ANY,
    LOGIN_SERVICE,
    LOGIN_SECRET,
    LOGIN_ID,  /* The device has neither a secret nor a key. */
    LOGIN_KEY, /* It has only a pre-shared key. */
};

struct login_rule {
    enum login_method method;
    /* A session that got in by this rule keeps this number, which shows later whether it may stay.
     * It is never 0. */
    uint32_t proof;
    const char *secret; /* This is the stored one, or empty. */
};

/* The pointers last until the thread's next lookup, and no longer than its config. */
struct device_access {
    struct login_rule current;
    struct login_rule previous; /* It is LOGIN_UNKNOWN unless an overlap is under way. */
    const char *row;            /* See `device_list_find`. */
    const char *tenant;         /* This is the entry's, or empty. */
    const uint8_t *attributes;
    size_t attributes_size;
    uint64_t revoked_before;
    uint64_t overlap_until; /* This is 0 unless an overlap is under way. */
};
