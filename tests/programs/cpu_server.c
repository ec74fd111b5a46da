/*
 * usage: cpu_server THREADS MILLISECONDS [maps]
 * Each worker computes for that much CPU time, then prints its name and its own CPU clock.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef LINGER_MS
#define LINGER_MS 150
#endif

static long long budget;
static pthread_barrier_t finished;

static long long cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *work(void *index)
{
	char name[16];

	snprintf(name, sizeof(name), "worker-%d", (int)(long)index);
	pthread_setname_np(pthread_self(), name);
	while (cpu_ns() < budget) {
#ifdef YIELD
		sched_yield();
#endif
	}
	printf("%s %lld\n", name, cpu_ns());
	pthread_barrier_wait(&finished);
	/* As a server's threads do, it outlives its work. */
	usleep(LINGER_MS * 1000);
	return NULL;
}

int main(int argc, char **argv)
{
	int count = atoi(argv[1]);
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t attributes;

	budget = atoi(argv[2]) * 1000000LL;
	pthread_barrier_init(&finished, NULL, count);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 17);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], &attributes, work, (void *)i))
			exit(1);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);

	FILE *maps = argc > 3 ? fopen("/proc/self/maps", "r") : NULL;
	for (int byte; maps && (byte = getc(maps)) != EOF;)
		putchar(byte);
	return 0;
}
