/* An intrusive circular list. A head needs `list_init`; a zeroed link is in no list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next, *previous;
};

static inline void list_init(struct list *head) {
    head->next = head->previous = head;
}

static inline bool list_empty(const struct list *head) {
    return head->next == head;
}

static inline bool list_linked(const struct list *link) {
    return link->next != NULL;
}

static inline void list_append(struct list *head, struct list *link) {
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(struct list *link) {
    if (!list_linked(link))
        return;
    link->next->previous = link->previous;
    link->previous->next = link->next;
    link->next = link->previous = NULL;
}

/* Removes and returns the first link, or NULL. */
static inline struct list *list_shift(struct list *head) {
    if (list_empty(head))
        return NULL;
    struct list *first = head->next;
    head->next = first->next;
    head->next->previous = head;
    *first = (struct list){0};
    return first;
}
