/*
 * What another process's descriptor is. It is never opened or duplicated: a copy in our hands
 * would keep it alive, and in the program's epoll sets, after the program closed it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum descriptor_kind {
	DESCRIPTOR_FILE, /* or a device */
	DESCRIPTOR_PIPE, /* or a terminal */
	DESCRIPTOR_SOCKET,
	DESCRIPTOR_LISTENER,
	DESCRIPTOR_NOTIFIER, /* eventfd, timerfd, signalfd, inotify, epoll and the like */
};

struct descriptor {
	enum descriptor_kind kind;
	char type[16]; /* "file", "pipe", "terminal", "TCP", "UDP", "UNIX", "eventfd" */
	/*
	 * A path, a peer such as "10.0.0.7:5432", a listener's own address, or empty. A client's
	 * port differs each time, so an accepted connection is "10.0.0.9, a client of port 8000".
	 */
	char name[256];
};

/* Remembers sockets' addresses. Finding new ones gets 0.5% of a core; past that they are empty. */
struct descriptors;

struct descriptors *descriptors_create(void);
void descriptors_destroy(struct descriptors *descriptors);

/* `id` is a process or one of its threads. False when the descriptor is closed or hidden. */
bool descriptor_read(struct descriptors *descriptors, int id, int fd, struct descriptor *out);

/* For a descriptor that may be closed by now, from what the process itself said of it. */
void descriptor_of_link(const char *target, bool is_fifo, struct descriptor *out);
void descriptor_of_socket(struct descriptors *descriptors, int id, int fd, uint64_t inode,
                          struct descriptor *out);
/* A socket's peer. `served_port` is the socket's own port if it was accepted, and else 0. */
void descriptors_learn(struct descriptors *descriptors, uint64_t inode, bool is_stream,
                       const struct sockaddr_storage *peer, unsigned served_port);
