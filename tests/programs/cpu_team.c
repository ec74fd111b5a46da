/*
 * usage: cpu_team THREADS MS STEPS [SHARE]
 * An OpenMP team works for MS of CPU time each, with a barrier after each of STEPS parts. All but
 * the first thread do only SHARE of that.
 */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void work(double ms)
{
	for (double end = cpu_ms() + ms; cpu_ms() < end;)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;
#pragma omp parallel num_threads(atoi(argv[1]))
	for (int step = 0; step < atoi(argv[3]); step++) {
		double share = argc > 4 && gettid() != getpid() ? atof(argv[4]) : 1;

		work(share * atof(argv[2]) / atoi(argv[3]));
#pragma omp barrier
	}
	return 0;
}
