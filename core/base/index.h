/* Objects by a key of bytes, in order: libbsd's red-black tree. Unlike a hash table it has no bad
 * keys, so devices may choose them. A zeroed index is empty. */
#pragma once

#include <bsd/sys/tree.h>

#include "base/slice.h"

struct index_node {
    RB_ENTRY(index_node) links;
    struct slice key;
};

RB_HEAD(index, index_node);

/* `key` is not in the index, and its bytes last as long as the node does. */
void index_add(struct index *index, struct index_node *node, struct slice key);
void index_remove(struct index *index, struct index_node *node);

/* These return NULL if there is none. */
struct index_node *index_find(struct index *index, struct slice key);
struct index_node *index_from(struct index *index, struct slice least_key);
struct index_node *index_next(struct index_node *node);
