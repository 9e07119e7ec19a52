#include "base/index.h"

static int compare(const struct index_node *a, const struct index_node *b) {
    return slice_compare(a->key, b->key);
}

// NOLINTNEXTLINE: the library's code
RB_GENERATE_INTERNAL(index, index_node, links, compare, __attribute__((unused)) static)

void index_add(struct index *index, struct index_node *node, struct slice key) {
    node->key = key;
    RB_INSERT(index, index, node);
}

void index_remove(struct index *index, struct index_node *node) {
    RB_REMOVE(index, index, node);
}

struct index_node *index_find(struct index *index, struct slice key) {
    return RB_FIND(index, index, &(struct index_node){.key = key});
}

struct index_node *index_from(struct index *index, struct slice least_key) {
    return RB_NFIND(index, index, &(struct index_node){.key = least_key});
}

struct index_node *index_next(struct index_node *node) {
    return RB_NEXT(index, NULL, node);
}
