#include "provisioner/jobs.h"

#include "base/clock.h"
#include "base/log.h"
#include "bus/to_cluster.h"
#include "presence/remote_devices.h"
#include "provisioner/bucket.h"
#include "provisioner/changes.h"
#include "provisioner/leases.h"
#include "provisioner/sweep.h"

/* A node is told of each write. It also asks this often, in case that word was lost. */
enum { POLL_US = 1000 * 1000, CUT_OFF_POLL_US = 50 * 1000 };

/* In a cluster, the caller is answered once the other nodes have the change too. */
void jobs_conclude(struct provisioner *provisioner, const struct provisioner_job *job, bool done,
                   struct buffer **payload) {
    sweep_ask(&provisioner->sweep); /* Even a job that failed may have been stored. */
    if (!done) {
        buffer_clear(*payload);
        outcome_pack_error(payload, provisioner->code, provisioner->error.text);
    }
    if (done && provisioner_has_cluster(provisioner))
        bus_send_now(provisioner->bus, BUS_CLUSTER, NO_HANDLE,
                     MESSAGE(CLUSTER_ANNOUNCE_ENTRIES, job->caller), buffer_slice(*payload));
    else
        caller_answer_now(provisioner->bus, job->caller, done ? OUTCOME_OK : OUTCOME_FAILED,
                          buffer_slice(*payload));
    buffer_release(payload);
    config_release(job->config);
}

static void change(struct provisioner *provisioner, const struct message *message) {
    const struct provisioner_job *job = &FIELDS(message, PROVISIONER_CHANGE)->job;
    bool done = changes_make_one(provisioner, job, BYTES(message, PROVISIONER_CHANGE));
    jobs_conclude(provisioner, job, done, &(struct buffer *){0});
}

static void catch_up(struct provisioner *provisioner) {
    if (bucket_catch_up(provisioner, false) || provisioner->stopping)
        return;
    leases_distrust_bucket(&provisioner->leases);
    LOG_SAMPLED("registry catch up", LOG_WARN, "the registry cannot follow the cluster's",
                log_text("error", provisioner->error.text));
}

/* Returns when to do so again. */
static uint64_t poll_bucket(struct provisioner *provisioner) {
    if (!provisioner_has_cluster(provisioner))
        return CLOCK_NEVER;
    if (remote_devices_is_cut_off(provisioner->bus->remote_devices)) {
        leases_distrust_bucket(&provisioner->leases);
        return clock_us() + CUT_OFF_POLL_US;
    }
    catch_up(provisioner);
    return clock_us() + POLL_US;
}

static void serve(struct provisioner *provisioner, const struct message *job) {
    if (job->kind == PROVISIONER_CHANGE) {
        change(provisioner, job);
    } else if (job->kind == PROVISIONER_LEASE) {
        leases_ask(&provisioner->leases);
    } else if (job->kind == PROVISIONER_CATCH_UP) {
        catch_up(provisioner);
        caller_answer_now(provisioner->bus, FIELDS(job, PROVISIONER_CATCH_UP)->caller, OUTCOME_OK,
                          NO_BYTES);
    }
}

uint64_t jobs_serve_waiting(struct provisioner *provisioner) {
    provisioner_receive(provisioner, 0);
    /* Jobs that come meanwhile wait for the next call, so that an import gets its turn too. */
    struct chain turn = {0};
    chain_splice(&turn, &provisioner->jobs);
    for (const struct message *job; (job = message_first(&turn)); message_drop_first(&turn))
        serve(provisioner, job);
    if (clock_us() >= provisioner->next_poll_us)
        provisioner->next_poll_us = poll_bucket(provisioner);
    uint64_t next = parts_stage(provisioner);
    next = clock_earlier(next, leases_renew(provisioner));
    next = clock_earlier(next, sweep_step(provisioner));
    return provisioner->jobs.size ? 0 : clock_earlier(provisioner->next_poll_us, next);
}
