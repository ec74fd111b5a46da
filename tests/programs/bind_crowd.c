/*
 * usage: bind_crowd NAME... SECONDS
 * Starts a thread for each name. Those whose names start with "work" compute, and the others sleep.
 * It ends after that long, or for 0 when its input does.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_barrier_t named;

static void *live(void *name)
{
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&named);
	for (volatile unsigned long turns = 0;; turns++)
		if (strncmp(name, "work", strlen("work")) != 0)
			pause();
	return NULL;
}

int main(int argc, char **argv)
{
	double seconds = atof(argv[argc - 1]);
	pthread_t thread;

	pthread_barrier_init(&named, NULL, argc - 1);
	for (int i = 1; i < argc - 1; i++)
		pthread_create(&thread, NULL, live, argv[i]);
	pthread_barrier_wait(&named);
	puts("ready");
	fflush(stdout);
	return seconds > 0 ? usleep((useconds_t)(seconds * 1e6)) : getchar() != EOF;
}
