#include "app/loader.h"

#include <stdlib.h>

#include "app/files.h"
#include "base/memory.h"
#include "base/thread.h"
#include "script/script.h"
#include "wire/pack.h"

struct config *loader_read_config(const char *path, struct error *error) {
    struct config *config = config_load(path, error);
    if (!config || script_survey(config, error))
        return config;
    config_release(config);
    return NULL;
}

/* Sends nothing after `loader_end`, since the receiver may be gone. */
static void answer(struct loader *loader, unsigned address, struct outgoing outgoing,
                   struct slice bytes) {
    pthread_mutex_lock(&loader->lock);
    if (!loader->ending)
        bus_send_now(loader->bus, address, NO_HANDLE, outgoing, bytes);
    pthread_mutex_unlock(&loader->lock);
}

static void load_config(struct loader *loader) {
    struct error error;
    struct config *config = loader_read_config(loader->path, &error);
    loader->loaded = config;
    answer(loader, BUS_MAIN, MESSAGE_WITHOUT_FIELDS(MAIN_CONFIG_LOADED),
           slice_text(config ? "" : error.text));
}

static void open_file(struct loader *loader, struct caller caller, struct slice name) {
    char *path = memory_copy(name.bytes, name.size);
    struct file_error error;
    struct buffer *payload = NULL;
    const struct file *file = files_open(&loader->files, path, caller.address, &error);
    if (file) {
        pack_uint64(&payload, (uintptr_t)file);
    } else {
        error_set(&error.cause, "%s: %s", path, error.cause.text);
        outcome_pack_error(&payload, error.code, error.cause.text);
    }
    answer(loader, caller.address,
           MESSAGE(CALL_OUTCOME, caller.ticket, file ? OUTCOME_OK : OUTCOME_FAILED),
           buffer_slice(payload));
    buffer_release(&payload);
    free(path);
}

/* Waits for jobs and moves them to `taken`. Returns false once the thread is to end. */
static bool take_jobs(struct loader *loader, struct chain *taken) {
    pthread_mutex_lock(&loader->lock);
    while (!loader->jobs.size && !loader->ending)
        pthread_cond_wait(&loader->changed, &loader->lock);
    bool goes_on = !loader->ending;
    if (goes_on)
        chain_splice(taken, &loader->jobs);
    pthread_mutex_unlock(&loader->lock);
    return goes_on;
}

static void *run(void *argument) {
    struct loader *loader = argument;
    thread_accept_interrupts();
    for (struct chain taken = {0}; take_jobs(loader, &taken);) {
        for (const struct message *job; (job = message_first(&taken)); message_drop_first(&taken)) {
            if (job->kind == MAIN_OPEN_FILE)
                open_file(loader, FIELDS(job, MAIN_OPEN_FILE)->caller, BYTES(job, MAIN_OPEN_FILE));
            else if (job->kind == MAIN_CLOSE_FILE)
                files_close(&loader->files, FIELDS(job, MAIN_CLOSE_FILE));
            else
                load_config(loader);
        }
    }
    return NULL;
}

void loader_start(struct loader *loader, struct bus *bus, const char *path) {
    *loader = (struct loader){.bus = bus,
                              .path = path,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    list_init(&loader->files);
    loader->thread = thread_start("loader", run, loader);
}

void loader_ask(struct loader *loader, const struct message *job) {
    pthread_mutex_lock(&loader->lock);
    message_copy(&loader->jobs, job);
    pthread_cond_signal(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
}

void loader_end(struct loader *loader) {
    pthread_mutex_lock(&loader->lock);
    loader->ending = true;
    chain_clear(&loader->jobs);
    pthread_cond_signal(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    thread_join_or_abandon(loader->thread);
}

void loader_free(struct loader *loader) {
    files_clear(&loader->files);
    config_release(loader->loaded);
}
