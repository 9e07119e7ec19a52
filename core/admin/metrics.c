/* The route that shows the metrics in Prometheus's text format. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "admin/handlers.h"
#include "admin/overview.h"
#include "base/metrics.h"
#include "presence/online_table.h"
#include "shared/labels.h"

enum form { TOTAL, BY_THREAD, BY_LABEL, BY_SINK, BY_LISTENER, HISTOGRAM };

struct family {
    unsigned metric;
    enum form form;
    const char *name, *help, *label;
    const char *const *label_values;
};

#define FAMILY(constant, ...) {METRIC_##constant, __VA_ARGS__},
static const struct family FAMILIES[] = {METRICS(FAMILY)};

_Static_assert((int)REASON_COUNT <= (int)METRIC_LABEL_LIMIT, "each close reason needs a value");
_Static_assert((int)CONFIG_BLOCK_LIMIT <= (int)METRIC_WIDTH_BY_SINK, "and so does each sink");

struct by_thread {
    struct buffer **out;
    const struct family *family;
};

static void put_head(struct buffer **out, const char *name, const char *help, const char *type) {
    buffer_printf(out, "# HELP moongate_%s %s\n# TYPE moongate_%s %s\n", name, help, name, type);
}

static void put_plain_head(struct buffer **out, const char *name, const char *help) {
    put_head(out, name, help, strstr(name, "_total") ? "counter" : "gauge");
}

static void put_value(struct buffer **out, const char *name, uint64_t value) {
    if (strstr(name, "_seconds"))
        buffer_printf(out, "%" PRIu64 ".%06" PRIu64, value / 1000000, value % 1000000);
    else
        buffer_printf(out, "%" PRIu64, value);
}

/* `label` may be NULL. */
static void put_sample(struct buffer **out, const char *name, const char *label,
                       const char *label_value, uint64_t value) {
    buffer_printf(out, "moongate_%s", name);
    if (label)
        buffer_printf(out, "{%s=\"%s\"}", label, label_value);
    buffer_printf(out, " ");
    put_value(out, name, value);
    buffer_printf(out, "\n");
}

static void put_histogram(struct buffer **out, const char *name, const uint64_t *buckets) {
    uint64_t count = 0;
    for (unsigned i = 0; i < METRIC_BUCKETS; i++) {
        count += buckets[i];
        buffer_printf(out, "moongate_%s_bucket{le=\"", name);
        if (i + 1 < METRIC_BUCKETS)
            put_value(out, name, UINT64_C(1) << i);
        else
            buffer_printf(out, "+Inf");
        buffer_printf(out, "\"} %" PRIu64 "\n", count);
    }
    buffer_printf(out, "moongate_%s_sum ", name);
    put_value(out, name, buckets[METRIC_BUCKETS]);
    buffer_printf(out, "\nmoongate_%s_count %" PRIu64 "\n", name, count);
}

static void put_thread(void *context, const char *thread, const _Atomic uint64_t *values) {
    const struct by_thread *it = context;
    const char *threads = it->family->label;
    if (!strncmp(thread, threads, strlen(threads)))
        put_sample(it->out, it->family->name, "thread", thread, values[it->family->metric]);
}

/* A listener that a reload has replaced has several indexes, whose values make one sample. */
static void put_listeners(struct buffer **out, const struct family *family, const uint64_t *values,
                          const struct config *config) {
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_block *it = &config->listeners[i].block;
        bool is_shown = it->state != BLOCK_GONE;
        uint64_t sum = 0;
        for (size_t j = 0; is_shown && j < config->listener_count; j++) {
            const struct config_block *other = &config->listeners[j].block;
            if (strcmp(it->name, other->name) != 0)
                continue;
            sum += values[j];
            is_shown = j >= i || other->state == BLOCK_GONE;
        }
        if (is_shown)
            put_sample(out, family->name, "listener", it->name, sum);
    }
}

static void put_family(struct buffer **out, const struct family *family, const uint64_t *totals,
                       const struct config *config) {
    const uint64_t *values = totals + family->metric;
    if (family->form == HISTOGRAM) {
        put_head(out, family->name, family->help, "histogram");
        put_histogram(out, family->name, values);
        return;
    }
    put_plain_head(out, family->name, family->help);
    if (family->form == TOTAL)
        put_sample(out, family->name, NULL, NULL, *values);
    else if (family->form == BY_THREAD)
        metrics_visit(put_thread, &(struct by_thread){out, family});
    for (size_t i = 0; family->form == BY_LABEL && family->label_values[i]; i++)
        put_sample(out, family->name, family->label, family->label_values[i], values[i]);
    for (size_t i = 0; family->form == BY_SINK && i < config->sink_count; i++)
        if (config_has_sink(config, i))
            put_sample(out, family->name, "sink", config->sinks[i].block.name, values[i]);
    if (family->form == BY_LISTENER)
        put_listeners(out, family, values, config);
}

static void clear_index(enum form form, size_t index, const struct config_block *old,
                        const struct config_block *fresh) {
    if (old->state == BLOCK_ACTIVE || !strcmp(old->name, fresh->name))
        return;
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (FAMILIES[i].form == form)
            metrics_clear(FAMILIES[i].metric + (unsigned)index);
}

void clear_reused_metrics(const struct config *old, const struct config *fresh) {
    for (size_t i = 0; i < old->listener_count; i++)
        clear_index(BY_LISTENER, i, &old->listeners[i].block, &fresh->listeners[i].block);
    for (size_t i = 0; i < old->sink_count; i++)
        clear_index(BY_SINK, i, &old->sinks[i].block, &fresh->sinks[i].block);
}

static void put_gauge(struct buffer **out, const char *name, const char *help, uint64_t value) {
    put_plain_head(out, name, help);
    put_sample(out, name, NULL, NULL, value);
}

static void put_process(struct buffer **out, struct bus *bus) {
    struct buffer_usage buffers = buffer_usage();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    put_gauge(out, "descriptor_limit", "The most descriptors that the process may open",
              limit.rlim_cur);
    put_gauge(out, "devices_online", "Devices that are online",
              online_table_count(bus->online_table));
    put_gauge(out, "buffer_bytes", "Buffers in use, on all threads", buffers.held);
    put_gauge(out, "buffer_cache_bytes", "Buffers kept for reuse", buffers.cached);
}

void get_metrics(struct request *request) {
    metric_set(METRIC_DESCRIPTORS, request->admin->requests.count);
    struct buffer **out = request_pack(request);
    struct snapshot *snapshot = memory_new(1, sizeof *snapshot);
    snapshot_take(snapshot, request->admin->loop.now);
    const uint64_t *totals = snapshot->totals;
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        put_family(out, &FAMILIES[i], totals, request->admin->config);
    put_process(out, request->admin->bus);
    health_put_metrics(out, request->admin);
    put_plain_head(out, "script_total", "What scripts count with gw.counter");
    for (size_t i = 0; metrics_script_name(i); i++)
        put_sample(out, "script_total", "name", metrics_script_name(i), totals[METRIC_SCRIPT + i]);
    free(snapshot);
    request_answer_as(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                      buffer_slice(*out));
}
