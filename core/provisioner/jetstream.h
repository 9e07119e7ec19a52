/* Blocking calls to the stream behind the cluster's bucket of entries, by JetStream's JSON API. The
 * cluster's thread carries them. They go to the stream's leader, so no answer is stale. */
#pragma once

#include "provisioner/state.h"

enum { BUCKET_KEY_LIMIT = 96 };

struct stream_info {
    uint64_t
        identity; /* It is 0 if there is no bucket, and differs once the bucket is made anew. */
    uint64_t last_sequence;
};

bool jetstream_describe(struct provisioner *provisioner, struct stream_info *info);
bool jetstream_create(struct provisioner *provisioner);

struct stream_message {
    uint64_t sequence; /* It is 0 if there is no such message. */
    char key[BUCKET_KEY_LIMIT];
    struct buffer *value;
};

/* Reads the next message whose key matches the pattern. */
bool jetstream_read_after(struct provisioner *provisioner, uint64_t sequence, const char *pattern,
                          struct stream_message *message);
bool jetstream_read_key(struct provisioner *provisioner, const char *key,
                        struct stream_message *message);

enum write_result {
    WRITE_FAILED,
    WRITE_DONE,
    WRITE_OVERTAKEN, /* Another node wrote first, so nothing was written. */
};

/* Unless `last_sequence` is 0, the write succeeds only if that is still the stream's last. */
enum write_result jetstream_write(struct provisioner *provisioner, const char *key,
                                  struct slice value, uint64_t last_sequence);

/* Removes the keys that match a pattern, if it can. */
void jetstream_purge(struct provisioner *provisioner, const char *pattern);
