/* Preloaded into treadle, it makes the recorder fault once a file named "crash" exists. */
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	typeof(ppoll) *real = dlsym(RTLD_NEXT, "ppoll");

	if (!access("crash", F_OK))
		__builtin_trap();
	return real(fds, count, timeout, mask);
}
