/* Allocation. Our limits keep memory bounded, so a refusal by the system ends the process. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(((char *)(pointer)) - offsetof(type, member)))

/* Returns `block`, or for NULL ends the process. */
void *memory_granted(void *block) __attribute__((returns_nonnull));

/* The memory is zeroed. A large block becomes resident only as it is written. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));

void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));

/* The copy has a NUL after it. */
char *memory_copy(const void *bytes, size_t size) __attribute__((returns_nonnull));
