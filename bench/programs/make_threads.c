/*
 * usage: make_threads COUNT [PAUSE_US]
 * Starts and joins threads, and prints the median time for one.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void *return_at_once(void *unused)
{
	return NULL;
}

static int compare(const void *left, const void *right)
{
	const double *a = left, *b = right;
	return (*a > *b) - (*a < *b);
}

int main(int argc, char **argv)
{
	static double times[100000];
	size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;

	if (!count || count > sizeof(times) / sizeof(times[0]))
		return 2;
	for (size_t i = 0; i < count; i++) {
		pthread_t thread;
		double start = now_us();
		if (pthread_create(&thread, NULL, return_at_once, NULL) ||
		    pthread_join(thread, NULL))
			return 1;
		times[i] = now_us() - start;
		if (argc > 2)
			usleep(atoi(argv[2]));
	}
	qsort(times, count, sizeof(times[0]), compare);
	printf("{\"us\": %f}\n", times[count / 2]);
	return 0;
}
