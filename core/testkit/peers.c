#include "testkit/peers.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "io/socket.h"
#include "testkit/journal.h"

struct peer {
    struct list link;
    int socket;
    struct chain unsent;
    bool finishing;
};

int peers_add(struct list *peers, int *accepted, struct error *error) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair)) {
        error_set(error, "cannot connect: %s", strerror(errno));
        return -1;
    }
    struct peer *peer = memory_new(1, sizeof *peer);
    list_append(peers, &peer->link);
    *accepted = pair[1];
    return peer->socket = pair[0];
}

static struct peer *find(struct list *peers, int socket) {
    for (struct list *link = peers->next; link != peers; link = link->next)
        if (CONTAINER_OF(link, struct peer, link)->socket == socket)
            return CONTAINER_OF(link, struct peer, link);
    return NULL;
}

void peers_write(struct list *peers, int socket, struct slice bytes) {
    struct peer *peer = find(peers, socket);
    if (peer)
        chain_append(&peer->unsent, bytes);
}

void peers_finish(struct list *peers, int socket) {
    struct peer *peer = find(peers, socket);
    if (peer)
        peer->finishing = true;
}

static void drop(struct peer *peer) {
    close(peer->socket);
    chain_clear(&peer->unsent);
    list_remove(&peer->link);
    free(peer);
}

static bool transmit(struct peer *peer) {
    bool moved = false;
    while (peer->unsent.size) {
        struct slice bytes = buffer_slice(peer->unsent.head);
        struct iovec part = {(void *)bytes.bytes, bytes.size};
        ssize_t sent = socket_write(peer->socket, &part, 1);
        if (sent <= 0)
            return moved;
        chain_consume(&peer->unsent, (size_t)sent);
        moved = true;
    }
    if (!peer->finishing)
        return moved;
    shutdown(peer->socket, SHUT_WR);
    peer->finishing = false;
    return true;
}

/* May free the peer. */
static bool receive(struct peer *peer, struct chain *journal) {
    uint8_t bytes[16 << 10];
    ssize_t count = socket_read(peer->socket, bytes, sizeof bytes);
    if (count == SOCKET_AGAIN)
        return false;
    journal_bytes(journal, count > 0 ? "written" : "hung_up", (unsigned)peer->socket,
                  slice_of(bytes, count > 0 ? (size_t)count : 0));
    if (count <= 0)
        drop(peer);
    return true;
}

bool peers_exchange(struct list *peers, struct chain *journal) {
    bool moved = false;
    for (struct list *link = peers->next, *next; link != peers; link = next) {
        next = link->next;
        moved |= transmit(CONTAINER_OF(link, struct peer, link));
        moved |= receive(CONTAINER_OF(link, struct peer, link), journal);
    }
    return moved;
}

void peers_clear(struct list *peers) {
    for (struct list *link = peers->next, *next; link != peers; link = next) {
        next = link->next;
        drop(CONTAINER_OF(link, struct peer, link));
    }
}
