#include "capture/probe/listener.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "linux/fatal_calls.h"

/* Anyone may connect and stay silent, so the oldest make way. */
enum {
	CALLERS_MAX = 256
};

static void close_element(gpointer fd)
{
	close(*(int *)fd);
}

static GArray *descriptor_array(void)
{
	GArray *array = g_array_new(FALSE, FALSE, sizeof(int));

	g_array_set_clear_func(array, close_element);
	return array;
}

static const socklen_t name_size = offsetof(struct sockaddr_un, sun_path) + 1 + WIRE_NAME_SIZE;

static struct sockaddr_un socket_name(const char *address)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	memcpy(name.sun_path + 1, address, WIRE_NAME_SIZE);
	return name;
}

bool listener_hand_in(const char *address, int fd)
{
	struct sockaddr_un name = socket_name(address);
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ (char *)address + WIRE_NAME_SIZE, WIRE_KEY_SIZE },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int caller = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (caller < 0)
		return false;
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	bool sent = !connect(caller, (struct sockaddr *)&name, name_size) &&
	            sendmsg(caller, &message, MSG_NOSIGNAL) > 0;
	close(caller);
	return sent;
}

bool listener_add(struct listener *listener, int socket, GError **error)
{
	struct sockaddr_un address = socket_name(listener->address);

	if (socket >= 0) {
		g_array_append_val(listener->sockets, socket);
		if (!bind(socket, (struct sockaddr *)&address, name_size) &&
		    !listen(socket, SOMAXCONN))
			return true;
	}
	return error_set(error,
	                 "cannot open the socket that probes report to: %s\n"
	                 "Allow Unix sockets, or raise the limit on open files (ulimit -n).",
	                 g_strerror(errno));
}

bool listener_init(struct listener *listener, GError **error)
{
	uint64_t random[2];

	listener->sockets = descriptor_array();
	listener->callers = descriptor_array();
	if (getentropy(random, sizeof(random)))
		return listener_add(listener, -1, error);
	g_snprintf(listener->address, sizeof(listener->address), "treadle-%016lx%016lx", random[0],
	           random[1]);
	/* No probe can report under such a filter, and making the socket may be what it kills for.
	 */
	if (seccomp_probe_obstacle())
		return true;
	return listener_add(
		listener, socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), error);
}

void listener_deinit(struct listener *listener)
{
	g_clear_pointer(&listener->sockets, g_array_unref);
	g_clear_pointer(&listener->callers, g_array_unref);
}

/* A socket that a program made is still the program's to make blocking, so it is asked first. */
static int next_caller(struct listener *listener)
{
	int caller = -1;

	for (guint i = 0; caller < 0 && i < listener->sockets->len; i++) {
		struct pollfd socket = { g_array_index(listener->sockets, int, i), POLLIN, 0 };
		if (poll(&socket, 1, 0) != 1)
			continue;
		caller = accept4(socket.fd, NULL, NULL, SOCK_CLOEXEC);
		listener->starved |= caller < 0 && (errno == EMFILE || errno == ENFILE);
	}
	return caller;
}

/* False while the caller has sent nothing. `*ring` stays -1 unless it sent one, with the key. */
static bool hear(struct listener *listener, int caller, int *ring, int *pid)
{
	char key[WIRE_KEY_SIZE];
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	/* Room for exactly one descriptor: the kernel closes any more. */
	struct msghdr message = { .msg_iov = &(struct iovec){ key, sizeof(key) },
		                  .msg_iovlen = 1,
		                  .msg_control = &control,
		                  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t got = recvmsg(caller, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	struct ucred peer;

	if (got < 0)
		return errno != EAGAIN;
	bool has_key =
		got == sizeof(key) && !memcmp(key, listener->address + WIRE_NAME_SIZE, sizeof(key));
	if (control.header.cmsg_type != SCM_RIGHTS) {
		listener->starved |= has_key;
		return true;
	}
	int fd;
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	if (has_key &&
	    !getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) })) {
		*ring = fd;
		*pid = peer.pid;
	} else {
		close(fd);
	}
	return true;
}

int listener_next(struct listener *listener, int *pid)
{
	GArray *callers = listener->callers;
	int ring = -1;

	for (guint i = 0, accepted = 0; callers && ring < 0 && accepted < CALLERS_MAX;) {
		if (i == callers->len) {
			int caller = next_caller(listener);
			if (caller < 0)
				break;
			if (callers->len == CALLERS_MAX) {
				g_array_remove_index(callers, 0);
				i--;
			}
			g_array_append_val(callers, caller);
			accepted++;
		}
		if (hear(listener, g_array_index(callers, int, i), &ring, pid))
			g_array_remove_index(callers, i);
		else
			i++;
	}
	return ring;
}
