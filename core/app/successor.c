#include "app/successor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/upgrade_steps.h"
#include "base/memory.h"

enum { LINK_FD = 3, EXIT_WAIT_MS = 200 };

/* The result is for `free`, and its texts stay the environment's. */
static char **make_environment(void) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **all = (char **)memory_new(count + 2, sizeof *all);
    memcpy((void *)all, (void *)environ, count * sizeof *all);
    all[count] = (char *)SUCCESSOR_VARIABLE "=3";
    return all;
}

/* Returns an errno. Libraries may have descriptors without close-on-exec, so all are closed. */
static int spawn(pid_t *pid, const struct app *app, int link) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, link, LINK_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, LINK_FD + 1);
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    char *arguments[] = {app->binary, (char *)"run", (char *)app->path, NULL},
         **environment = make_environment();
    int failure = posix_spawn(pid, app->binary, &actions, &attributes, arguments, environment);
    free((void *)environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

bool successor_start(struct successor *successor, const struct app *app, struct error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_set(error, "cannot make a socket: %s", strerror(errno));
    *successor = (struct successor){.link = ends[0]};
    int failure = spawn(&successor->child, app, ends[1]);
    close(ends[1]);
    if (failure)
        close(ends[0]);
    return !failure || error_set(error, "cannot start %s: %s", app->binary, strerror(failure));
}

static bool explain_end(struct successor *successor, struct app *app, const char *doing,
                        struct error *error) {
    int status = 0;
    for (uint64_t until = clock_ms() + EXIT_WAIT_MS;
         waitpid(successor->child, &status, WNOHANG) <= 0;) {
        if (clock_ms() >= until)
            return error_set(error, "the new process hung up while %s", doing);
        upgrade_idle(app);
    }
    successor->is_reaped = true;
    if (WIFSIGNALED(status))
        return error_set(error, "the new process was killed by signal %d (%s) while %s",
                         WTERMSIG(status), strsignal(WTERMSIG(status)), doing);
    return error_set(error, "the new process exited with status %d while %s", WEXITSTATUS(status),
                     doing);
}

static bool read_answer(struct successor *successor, struct slice records, const char *expected,
                        struct error *error) {
    struct tape tape = {0};
    const struct tape_item *answer = saved_find(&tape, records, expected);
    struct slice version = saved_bytes(answer, "version");
    if (answer) {
        successor->pid = (pid_t)saved_number(answer, "pid");
        snprintf(successor->version, sizeof successor->version, "%.*s", (int)version.size,
                 version.bytes);
        buffer_append(&successor->dropped, saved_bytes(answer, "dropped"));
    } else {
        struct slice cause = saved_bytes(saved_find(&tape, records, "failed"), "error");
        cause = cause.size ? cause : slice_text("its answer cannot be read");
        error_set(error, "the new process failed: %.*s", (int)cause.size, cause.bytes);
    }
    tape_release(&tape);
    return answer;
}

/* A script that exits with 0 may have left the gateway running. */
static bool has_child_failed(const struct successor *successor) {
    siginfo_t end = {0};
    return !waitid(P_PID, (id_t)successor->child, &end, WEXITED | WNOHANG | WNOWAIT) &&
           end.si_pid && (end.si_code != CLD_EXITED || end.si_status);
}

/* Returns false if the process hangs or a drain begins. */
static bool await_answer(struct successor *successor, struct app *app, uint64_t deadline) {
    while (poll(&(struct pollfd){successor->link, POLLIN}, 1, 0) <= 0) {
        bool has_failed = has_child_failed(successor);
        if (has_failed || clock_ms() >= deadline || app->drain_asked) {
            /* It serves only once it has sent that it does, which fails from now on. */
            shutdown(successor->link, SHUT_RD);
            return has_failed;
        }
        upgrade_idle(app);
    }
    return true;
}

static bool explain_silence(struct successor *successor, struct app *app, bool has_hung,
                            const char *doing, struct error *error) {
    if (app->drain_asked)
        return error_set(error, "the gateway is draining");
    if (has_hung)
        return error_set(error, "the new process hung while %s, for longer than upgrade_timeout",
                         doing);
    return explain_end(successor, app, doing, error);
}

bool successor_accept(struct successor *successor, struct app *app, struct error *error) {
    uint64_t deadline = clock_ms() + app->config->gateway.upgrade_timeout;
    bool has_hung = !await_answer(successor, app, deadline);
    int link = handover_accept(successor->link, deadline);
    if (link < 0)
        return explain_silence(successor, app, has_hung, "starting", error);
    close(successor->link);
    successor->link = link;
    struct ucred maker = {0};
    getsockopt(link, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof maker});
    successor->pid = maker.pid;
    return true;
}

bool successor_ask(struct successor *successor, struct app *app, const struct handover *message,
                   const char *expected, const char *doing, struct error *error) {
    uint64_t deadline = clock_ms() + app->config->gateway.upgrade_timeout;
    if (!handover_send(successor->link, message, deadline) && errno != EPIPE && errno != ETIMEDOUT)
        return error_set(error, "cannot send to the new process: %s", strerror(errno));
    bool has_hung = !await_answer(successor, app, deadline);
    struct buffer *records = NULL;
    bool is_done =
        handover_receive(successor->link, &records, deadline)
            ? read_answer(successor, buffer_slice(records), expected, error)
            : explain_silence(successor, app, has_hung || errno == ETIMEDOUT, doing, error);
    buffer_release(&records);
    return is_done;
}

void successor_end(struct successor *successor, bool serves) {
    close(successor->link);
    buffer_release(&successor->dropped);
    if (serves)
        return;
    /* It may hold the store's write lock until it is gone. */
    if (successor->pid > 0 && successor->pid != successor->child)
        kill(successor->pid, SIGKILL);
    if (successor->is_reaped)
        return;
    kill(successor->child, SIGKILL);
    waitpid(successor->child, NULL, 0);
}
