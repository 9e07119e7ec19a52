/* Named threads that leave signals to the main one. */
#pragma once

#include <pthread.h>

pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);

/* Keeps a thread on the `nth` of the CPUs that this process may use, wrapping around. */
void thread_pin(pthread_t thread, unsigned nth);
