/* Allocation. Limits keep us within memory, so a refusal by the system ends the process. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(((char *)(pointer)) - offsetof(type, member)))

/* Returns `block`, or for NULL ends the process. */
void *memory_granted(void *block) __attribute__((returns_nonnull));

/* Zeroed. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));

void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));

void *memory_aligned(size_t alignment, size_t size) __attribute__((returns_nonnull));

/* A copy of `bytes` with a NUL after it. */
char *memory_copy(const void *bytes, size_t size) __attribute__((returns_nonnull));
