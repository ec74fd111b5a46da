/*
 * The libc functions in which Python and its extensions wait for the outside world. read() and
 * write() are in gil/quick_calls.c.
 */
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/waits/calls.h"
#include "preload/waits/turns.h"

/* glibc's header says, wrongly, that poll() only writes to its array. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name) */

/* `begin` gives a struct call, and `gave_up` may use `result`. */
#define TIMED_HOOK(type, name, parameters, arguments, begin, gave_up)                              \
	HOOK type name parameters                                                                  \
	{                                                                                          \
		PASS_UNLESS_RECORDED(name, arguments);                                             \
		struct call call = begin;                                                          \
		type result = REAL(name) arguments;                                                \
		call_end(&call, gave_up);                                                          \
		return result;                                                                     \
	}

#define INPUT(type, name, parameters, arguments)                                                   \
	TIMED_HOOK(type, name, parameters, arguments, call_begin(WAIT_DESCRIPTOR, 0, fd),          \
	           result < 0)
#define OUTPUT(name, parameters, arguments)                                                        \
	TIMED_HOOK(ssize_t, name, parameters, arguments,                                           \
	           call_begin(WAIT_DESCRIPTOR, WAIT_OUTPUT, fd), result < 0)
#define BLOCKING(kind, type, name, parameters, arguments, gave_up)                                 \
	TIMED_HOOK(type, name, parameters, arguments, call_begin_blocking(kind, -1, NULL), gave_up)

#define EPOLL(name, parameters, arguments)                                                         \
	HOOK int name parameters                                                                   \
	{                                                                                          \
		PASS_UNLESS_RECORDED(name, arguments);                                             \
		bool followed = turn_ends(fd, timeout, (uintptr_t)__builtin_return_address(0));    \
		struct call call = begin_epoll(timeout);                                           \
		int ready = REAL(name) arguments;                                                  \
		call_end(&call, ready <= 0);                                                       \
		if (followed)                                                                      \
			turn_begins(events, ready);                                                \
		return ready;                                                                      \
	}

static struct call untimed(void)
{
	return (struct call){ 0 };
}

static bool is_zero(const struct timespec *time)
{
	return time && !time->tv_sec && !time->tv_nsec;
}

/* A socket with a time-out waits by polling itself alone. */
static struct call begin_poll(const struct pollfd *fds, nfds_t count, bool at_once)
{
	if (at_once)
		return untimed();
	if (count == 1 && fds && fds->fd >= 0)
		return call_begin(WAIT_DESCRIPTOR, 0, fds->fd);
	return call_begin(count ? WAIT_POLL : WAIT_SLEEP, 0, -1);
}

/* Up to 3.10, time.sleep() selects on nothing. */
static struct call begin_select(int count, bool at_once)
{
	if (at_once)
		return untimed();
	return count ? call_begin(WAIT_SELECT, 0, -1) : call_begin_blocking(WAIT_SLEEP, -1, NULL);
}

static struct call begin_epoll(int timeout)
{
	return timeout ? call_begin(WAIT_EPOLL, 0, -1) : untimed();
}

static struct call begin_child(int options)
{
	return options & WNOHANG ? untimed() : call_begin_blocking(WAIT_CHILD, -1, NULL);
}

static struct call begin_connect(int fd, const struct sockaddr *peer, socklen_t size)
{
	call_note_connecting(fd, peer, size);
	return call_begin(WAIT_DESCRIPTOR, 0, fd);
}

static int end_accept(const struct call *call, int accepted)
{
	call_end(call, accepted < 0);
	call_note_accepted(accepted);
	return accepted;
}

HOOK int accept(int fd, struct sockaddr *peer, socklen_t *size)
{
	PASS_UNLESS_RECORDED(accept, (fd, peer, size));
	struct call call = call_begin(WAIT_ACCEPT, 0, fd);
	return end_accept(&call, REAL(accept)(fd, peer, size));
}

HOOK int accept4(int fd, struct sockaddr *peer, socklen_t *size, int flags)
{
	PASS_UNLESS_RECORDED(accept4, (fd, peer, size, flags));
	struct call call = call_begin(WAIT_ACCEPT, 0, fd);
	return end_accept(&call, REAL(accept4)(fd, peer, size, flags));
}

// clang-format off
INPUT(ssize_t, readv, (int fd, const struct iovec *parts, int count), (fd, parts, count))
INPUT(ssize_t, pread, (int fd, void *data, size_t size, off_t at), (fd, data, size, at))
INPUT(ssize_t, recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
INPUT(ssize_t, recvfrom,
      (int fd, void *data, size_t size, int flags, struct sockaddr *peer, socklen_t *peer_size),
      (fd, data, size, flags, peer, peer_size))
INPUT(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags), (fd, message, flags))
INPUT(int, fsync, (int fd), (fd))
INPUT(int, fdatasync, (int fd), (fd))
INPUT(int, flock, (int fd, int operation), (fd, operation))

OUTPUT(writev, (int fd, const struct iovec *parts, int count), (fd, parts, count))
OUTPUT(pwrite, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
OUTPUT(send, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags))
OUTPUT(sendto,
       (int fd, const void *data, size_t size, int flags, const struct sockaddr *peer,
        socklen_t peer_size),
       (fd, data, size, flags, peer, peer_size))
OUTPUT(sendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags))
OUTPUT(sendfile, (int fd, int from, off_t *at, size_t size), (fd, from, at, size))

TIMED_HOOK(int, connect, (int fd, const struct sockaddr *peer, socklen_t size), (fd, peer, size),
           begin_connect(fd, peer, size), result < 0)

TIMED_HOOK(int, poll, (struct pollfd *fds, nfds_t count, int timeout), (fds, count, timeout),
           begin_poll(fds, count, !timeout), result <= 0)
TIMED_HOOK(int, ppoll,
           (struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask),
           (fds, count, timeout, mask), begin_poll(fds, count, is_zero(timeout)), result <= 0)
TIMED_HOOK(int, select,
           (int count, fd_set *in, fd_set *out, fd_set *odd, struct timeval *timeout),
           (count, in, out, odd, timeout),
           begin_select(count, timeout && !timeout->tv_sec && !timeout->tv_usec),
           result < 0 || (count && !result))
TIMED_HOOK(int, pselect,
           (int count, fd_set *in, fd_set *out, fd_set *odd, const struct timespec *timeout,
            const sigset_t *mask),
           (count, in, out, odd, timeout, mask), begin_select(count, is_zero(timeout)),
           result < 0 || (count && !result))
EPOLL(epoll_wait, (int fd, struct epoll_event *events, int max, int timeout),
      (fd, events, max, timeout))
EPOLL(epoll_pwait, (int fd, struct epoll_event *events, int max, int timeout, const sigset_t *mask),
      (fd, events, max, timeout, mask))

BLOCKING(WAIT_SLEEP, int, nanosleep, (const struct timespec *time, struct timespec *left),
         (time, left), result)
BLOCKING(WAIT_SLEEP, int, clock_nanosleep,
         (clockid_t clock, int flags, const struct timespec *time, struct timespec *left),
         (clock, flags, time, left), result)
BLOCKING(WAIT_SLEEP, int, usleep, (useconds_t time), (time), result)
BLOCKING(WAIT_SLEEP, unsigned, sleep, (unsigned time), (time), result)

BLOCKING(WAIT_SIGNAL, int, pause, (void), (), false)
BLOCKING(WAIT_SIGNAL, int, sigwait, (const sigset_t *set, int *number), (set, number), result)
BLOCKING(WAIT_SIGNAL, int, sigwaitinfo, (const sigset_t *set, siginfo_t *info), (set, info),
         result < 0)
BLOCKING(WAIT_SIGNAL, int, sigtimedwait,
         (const sigset_t *set, siginfo_t *info, const struct timespec *timeout),
         (set, info, timeout), result < 0)

BLOCKING(WAIT_CHILD, int, system, (const char *command), (command), result < 0)
BLOCKING(WAIT_CHILD, pid_t, wait, (int *status), (status), result < 0)
TIMED_HOOK(pid_t, waitpid, (pid_t pid, int *status, int options), (pid, status, options),
           begin_child(options), result < 0)
TIMED_HOOK(pid_t, wait4, (pid_t pid, int *status, int options, struct rusage *usage),
           (pid, status, options, usage), begin_child(options), result < 0)
TIMED_HOOK(int, waitid, (idtype_t type, id_t id, siginfo_t *info, int options),
           (type, id, info, options), begin_child(options), result < 0)

TIMED_HOOK(int, getaddrinfo,
           (const char *host, const char *service, const struct addrinfo *hints,
            struct addrinfo **found),
           (host, service, hints, found), call_begin_blocking(WAIT_LOOKUP, -1, host), result)
TIMED_HOOK(int, gethostbyname_r,
           (const char *host, struct hostent *entry, char *room, size_t size,
            struct hostent **found, int *error),
           (host, entry, room, size, found, error), call_begin_blocking(WAIT_LOOKUP, -1, host),
           result)
BLOCKING(WAIT_LOOKUP, int, gethostbyaddr_r,
         (const void *address, socklen_t length, int family, struct hostent *entry, char *room,
          size_t size, struct hostent **found, int *error),
         (address, length, family, entry, room, size, found, error), result)
BLOCKING(WAIT_LOOKUP, int, getnameinfo,
         (const struct sockaddr *address, socklen_t length, char *host, socklen_t host_size,
          char *service, socklen_t service_size, int flags),
         (address, length, host, host_size, service, service_size, flags), result)

#ifndef PRELOAD_FOR_MUSL
INPUT(ssize_t, pread64, (int fd, void *data, size_t size, off64_t at), (fd, data, size, at))
OUTPUT(pwrite64, (int fd, const void *data, size_t size, off64_t at), (fd, data, size, at))
OUTPUT(sendfile64, (int fd, int from, off64_t *at, size_t size), (fd, from, at, size))

/* What code that was built with _FORTIFY_SOURCE calls instead. */
HOOK ssize_t __read_chk(int fd, void *data, size_t size, size_t room);
HOOK ssize_t __recv_chk(int fd, void *data, size_t size, size_t room, int flags);
HOOK int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room);
INPUT(ssize_t, __read_chk, (int fd, void *data, size_t size, size_t room), (fd, data, size, room))
INPUT(ssize_t, __recv_chk, (int fd, void *data, size_t size, size_t room, int flags),
      (fd, data, size, room, flags))
TIMED_HOOK(int, __poll_chk, (struct pollfd *fds, nfds_t count, int timeout, size_t room),
           (fds, count, timeout, room), begin_poll(fds, count, !timeout), result <= 0)
#endif
// clang-format on

/* NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name) */
