/*
 * Called from Python: waits as C code does, with no loop around EINTR. Each wait is ended by input,
 * or by its own timeout. The result is 0, or errno.
 */
#include <errno.h>
#include <fenv.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#define RESULT(call) ((call) < 0 ? errno : 0)

int in_read(void)
{
	char byte;
	return RESULT(read(0, &byte, 1));
}

int in_poll(void)
{
	return RESULT(poll(&(struct pollfd){ 0, POLLIN, 0 }, 1, 60000));
}

int in_select(void)
{
	fd_set set;
	FD_ZERO(&set);
	FD_SET(0, &set);
	return RESULT(select(1, &set, NULL, NULL, &(struct timeval){ 60, 0 }));
}

int in_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int poller = epoll_create1(0);
	epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
	return RESULT(epoll_wait(poller, &event, 1, -1));
}

/* The mask that the call swapped in must not outlast it. */
int in_ppoll(void)
{
	sigset_t mask;
	sigfillset(&mask);
	int result = RESULT(ppoll(&(struct pollfd){ 0, POLLIN, 0 }, 1, NULL, &mask));
	sigprocmask(SIG_BLOCK, NULL, &mask);
	return sigisemptyset(&mask) ? result : EINVAL;
}

int in_nanosleep(void)
{
	return RESULT(nanosleep(&(struct timespec){ 0, 600000000 }, NULL));
}

/* Not asleep at all: its sums live in vector registers, and errno and rounding are its own. */
__attribute__((target("avx"))) int in_arithmetic(void)
{
	typedef uint64_t lanes __attribute__((vector_size(32)));
	fesetround(FE_UPWARD);
	do {
		lanes sum = { 0 }, step = { 1, 2, 3, 4 };
		errno = EDOM;
		for (int i = 0; i < 10000000; i++) {
			sum += step;
			__asm__ volatile("" : "+x"(sum), "+x"(step) : : "memory");
		}
		if (sum[0] != 10000000 || sum[3] != 40000000 || errno != EDOM ||
		    fegetround() != FE_UPWARD)
			return ERANGE;
	} while (!poll(&(struct pollfd){ 0, POLLIN, 0 }, 1, 0));
	fesetround(FE_TONEAREST);
	return 0;
}
