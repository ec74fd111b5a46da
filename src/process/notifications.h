/*
 * By default systemd heeds "READY=1" and the like only from the process that it started, which is
 * treadle. So the program is given a socket of treadle's, and its messages are sent on from there.
 * Those of its descendants are sent on by the witness, so that NotifyAccess= still decides on them.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

struct notifications {
	int socket; /* -1 when there is no service manager */
	struct sockaddr_un manager;
	socklen_t manager_size;
};

/* Points NOTIFY_SOCKET at the new socket, if it is set. Returns the environment. */
char **notifications_init(struct notifications *notifications, char **environment);
void notifications_deinit(struct notifications *notifications);

/* The process that sent the next message; -1 for a stranger, and 0 if there is none. */
int notifications_next_sender(const struct notifications *notifications, int program);
/* Sends that message on, with its descriptors, in the caller's name. */
void notifications_pass_on(const struct notifications *notifications, int program);
void notifications_drop(const struct notifications *notifications);
