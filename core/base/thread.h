/* Named threads that block every signal, so that one thread can wait for them. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

/* If the system refuses the thread, the first of these ends the process. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);
bool thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                      struct error *error);

bool thread_join_within(pthread_t thread, unsigned ms);
void thread_unblock(int signal);

/* On the main thread, this first raises a low limit on the stack. */
size_t thread_stack_size(void);

/* `nth` counts the CPUs that this process may use, and wraps around. */
void thread_pin(pthread_t thread, unsigned nth);

/* This thread and its children then do not preempt the thread that wakes them. */
void thread_use_batch_policy(void);

/* An interrupt ends the system call in which a thread waits, for libraries with no time limit. */
void thread_accept_interrupts(void);
void thread_interrupt(pthread_t thread);

/* Joins a thread that was told to end, interrupting it if need be. If the thread stays stuck, as in
 * a name lookup, this abandons it and returns false. */
bool thread_join_or_abandon(pthread_t thread);

/* An abandoned thread may still run, and need what the libraries free at exit. So use `_Exit`. */
bool thread_any_abandoned(void);
