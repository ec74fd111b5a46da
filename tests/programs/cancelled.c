/*
 * An extension module with threads of its own, which it cancels in blocking calls. With
 * -fexceptions their clean-up needs the stack to be unwound, as C++ destructors do.
 */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	CALLS = 8
};

static int cleaned_up;

static void clean_up(void *unused)
{
	cleaned_up++;
}

static void block(intptr_t call)
{
	struct epoll_event event;
	sem_t semaphore;
	int ends[2];

	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	sem_init(&semaphore, 0, 0);
	/* It takes effect in the call that follows. */
	pthread_cancel(pthread_self());
	(void)!(call == 0   ? read(ends[0], &event, 1)
	        : call == 1 ? write(ends[0], "", 1)
	        : call == 2 ? recv(ends[0], &event, 1, 0)
	        : call == 3 ? poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, -1)
	        : call == 4 ? epoll_wait(epoll_create1(0), &event, 1, -1)
	        : call == 5 ? accept(ends[0], NULL, NULL)
	        : call == 6 ? sem_wait(&semaphore)
	                    : sleep(100));
}

static void *run(void *call)
{
	pthread_cleanup_push(clean_up, NULL);
	block((intptr_t)call);
	pthread_cleanup_pop(0);
	return NULL;
}

/* Its name is all that makes this an extension module. */
int PyInit_cancelled(void)
{
	cleaned_up = 0;
	for (intptr_t call = 0; call < CALLS; call++) {
		pthread_t thread;
		pthread_create(&thread, NULL, run, (void *)call);
		pthread_join(thread, NULL);
	}
	return cleaned_up;
}
