#include "process/notifications.h"

#include <limits.h>
#include <sys/time.h>
#include <unistd.h>

#include "linux/fatal_calls.h"
#include "linux/procfs.h"

#define VARIABLE "NOTIFY_SOCKET"
#define PATH_AT offsetof(struct sockaddr_un, sun_path)

/* systemd's own limits. */
enum {
	TEXT_MAX = PIPE_BUF,
	DESCRIPTORS_MAX = 253,
};

/* Binding to no name has the kernel choose an abstract one. */
static int open_socket(struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (fd < 0 ||
	    (!setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) &&
	     !setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ .tv_sec = 1 },
	                 sizeof(struct timeval)) &&
	     !bind(fd, (struct sockaddr *)address, PATH_AT) &&
	     !getsockname(fd, (struct sockaddr *)address, &(socklen_t){ sizeof(*address) })))
		return fd;
	close(fd);
	return -1;
}

char **notifications_init(struct notifications *notifications, char **environment)
{
	const char *path = g_environ_getenv(environment, VARIABLE) ?: "";
	struct sockaddr_un own;

	*notifications = (struct notifications){ .socket = -1,
		                                 .manager.sun_family = AF_UNIX,
		                                 .manager_size = PATH_AT + strlen(path) };
	if ((*path != '/' && *path != '@') || strlen(path) >= sizeof(own.sun_path) ||
	    seccomp_probe_obstacle() || seccomp_kills(SYS_setsockopt) ||
	    (notifications->socket = open_socket(&own)) < 0)
		return environment;

	g_strlcpy(notifications->manager.sun_path, path, sizeof(own.sun_path));
	if (*path == '@')
		notifications->manager.sun_path[0] = '\0';
	own.sun_path[0] = '@';
	return g_environ_setenv(environment, VARIABLE, own.sun_path, TRUE);
}

void notifications_deinit(struct notifications *notifications)
{
	if (notifications->socket >= 0)
		close(notifications->socket);
	notifications->socket = -1;
}

/* Anyone can write to the socket. As for systemd, a service is its cgroup and those below it. */
static bool is_of_our_service(int pid)
{
	char ours[PATH_MAX], theirs[PATH_MAX];

	if (!procfs_read(ours, sizeof(ours), "/proc/self/cgroup") ||
	    !procfs_read(theirs, sizeof(theirs), "/proc/%d/cgroup", pid))
		return false;

	size_t length = strlen(g_strchomp(ours));
	return !strncmp(ours, theirs, length) && (theirs[length] == '\n' || theirs[length] == '/');
}

int notifications_next_sender(const struct notifications *notifications, int program)
{
	/* The sender comes first, and there is no room for descriptors. */
	_Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(struct ucred))] = { 0 };
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct ucred sender;

	if (notifications->socket < 0 ||
	    recvmsg(notifications->socket, &message, MSG_PEEK | MSG_DONTWAIT) < 0)
		return 0;
	memcpy(&sender, CMSG_DATA((struct cmsghdr *)control), sizeof(sender));
	return sender.pid == program || is_of_our_service(sender.pid) ? sender.pid : -1;
}

void notifications_drop(const struct notifications *notifications)
{
	(void)recvmsg(notifications->socket, &(struct msghdr){ 0 }, MSG_DONTWAIT);
}

/* A program that names itself is the main process already, in the person of treadle. */
static void blank_main_pid(char *text, int program)
{
	char line[32];
	size_t length = g_snprintf(line, sizeof(line), "MAINPID=%d", program);

	for (char *at = text; (at = strstr(at, line)); at++)
		if ((at == text || at[-1] == '\n') && (!at[length] || at[length] == '\n'))
			memset(at, '\n', length);
}

void notifications_pass_on(const struct notifications *notifications, int program)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) +
	                                      CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
	char text[TEXT_MAX + 1];
	struct iovec body = { text, TEXT_MAX };
	struct msghdr in = { .msg_iov = &body,
		             .msg_iovlen = 1,
		             .msg_control = control,
		             .msg_controllen = sizeof(control) };
	ssize_t size = recvmsg(notifications->socket, &in, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (size < 0)
		return;
	text[body.iov_len = size] = '\0';
	blank_main_pid(text, program);

	struct cmsghdr *rights = CMSG_FIRSTHDR(&in);
	while (rights && rights->cmsg_type != SCM_RIGHTS)
		rights = CMSG_NXTHDR(&in, rights);
	struct msghdr out = { .msg_name = (void *)&notifications->manager,
		              .msg_namelen = notifications->manager_size,
		              .msg_iov = &body,
		              .msg_iovlen = 1,
		              .msg_control = rights,
		              .msg_controllen = rights ? rights->cmsg_len : 0 };
	if (!(in.msg_flags & MSG_TRUNC))
		TEMP_FAILURE_RETRY(sendmsg(notifications->socket, &out, MSG_NOSIGNAL));
	for (size_t i = 0; rights && CMSG_LEN(i * sizeof(int)) < rights->cmsg_len; i++)
		close(((int *)CMSG_DATA(rights))[i]);
}
