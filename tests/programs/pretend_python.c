/*
 * As much of a Python as the probe needs to record waits, for a C library that has no real one
 * here. It waits for a plain semaphore, then for a named one that a child posts, then for a pipe.
 */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct {
	unsigned long interval, last_holder;
	int locked;
	unsigned long switch_number;
	pthread_cond_t cond;
	pthread_mutex_t mutex;
	pthread_cond_t switch_cond;
} _PyRuntime;

const char *Py_GetVersion(void)
{
	return "3.7.0";
}

void *PyGILState_GetThisThreadState(void)
{
	return &_PyRuntime;
}

int Py_IsFinalizing(void)
{
	return 0;
}

static sem_t plain;
static int pipe_ends[2];
static pid_t waiter;

static void make_gil(void)
{
	_PyRuntime.interval = 5000;
	_PyRuntime.locked = -1;
	pthread_cond_init(&_PyRuntime.cond, NULL);
	pthread_cond_init(&_PyRuntime.switch_cond, NULL);
}

static void await_waiter_in(const char *function)
{
	char path[64], place[64] = "";

	snprintf(path, sizeof(path), "/proc/%d/wchan", waiter);
	while (!strstr(place, function)) {
		FILE *file = fopen(path, "r");
		if (!fgets(place, sizeof(place), file))
			*place = '\0';
		fclose(file);
		usleep(1000);
	}
}

static void *post_plain(void *unused)
{
	await_waiter_in("futex");
	sem_post(&plain);
	return NULL;
}

int main(void)
{
	char name[32], byte;
	pthread_t poster;

	waiter = getpid();
	make_gil();
	sem_init(&plain, 0, 0);
	pthread_create(&poster, NULL, post_plain, NULL);
	sem_wait(&plain);
	pthread_join(poster, NULL);

	snprintf(name, sizeof(name), "/treadle-test-%d", waiter);
	sem_t *named = sem_open(name, O_CREAT | O_EXCL, 0600, 0);
	sem_unlink(name);
	if (pipe(pipe_ends))
		return 1;
	if (!fork()) {
		make_gil();
		await_waiter_in("futex");
		sem_post(named);
		await_waiter_in("pipe");
		_exit(write(pipe_ends[1], "x", 1) != 1);
	}
	sem_wait(named);
	return read(pipe_ends[0], &byte, 1) != 1 || wait(NULL) < 0;
}
