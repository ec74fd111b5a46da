/*
 * A worker pool that places its threads as Erlang places its schedulers.
 *
 *     cc -pthread worker_pool.c $(pkg-config --cflags --libs treadle) -o worker-pool
 *     ./worker-pool [TYPE [SCT]]
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <treadle/treadle.h>

enum {
	LIMIT = 200000,
	UNBOUND = -1,
};

struct worker {
	pthread_t thread;
	int cpu;
	int failure, ran_on, primes;
};

static atomic_int next_number = 2;

static bool is_prime(int number)
{
	for (int divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return false;
	return true;
}

static void *work(void *context)
{
	struct worker *worker = context;

	/* Each worker binds itself. The main thread keeps its mask for whatever else it starts. */
	if (worker->cpu != UNBOUND)
		worker->failure = -treadle_bind_thread(0, worker->cpu);
	for (int number; (number = next_number++) < LIMIT;)
		worker->primes += is_prime(number);
	worker->ran_on = sched_getcpu();
	return NULL;
}

static int run_pool(const int *order, int count, bool bind)
{
	struct worker *workers = calloc(count, sizeof(*workers));
	int started = 0, primes = 0;

	for (; workers && started < count; started++) {
		workers[started].cpu = bind ? order[started] : UNBOUND;
		if (pthread_create(&workers[started].thread, NULL, work, &workers[started]))
			break;
	}
	for (int i = 0; i < started; i++) {
		pthread_join(workers[i].thread, NULL);
		if (workers[i].failure)
			fprintf(stderr, "cannot bind worker %d: %s\n", i,
			        strerror(workers[i].failure));
		printf("worker %d ran on CPU %d\n", i, workers[i].ran_on);
		primes += workers[i].primes;
	}
	free(workers);
	if (!started) {
		fputs("cannot start a worker\n", stderr);
		return 1;
	}
	printf("%d primes below %d\n", primes, LIMIT);
	return 0;
}

int main(int argc, char **argv)
{
	int type = argc > 1 ? treadle_bind_type_parse(argv[1]) : TREADLE_DEFAULT_BIND;
	if (type < 0) {
		fprintf(stderr, "'%s' is not a bind type\n", argv[1]);
		return 2;
	}

	struct treadle_error error;
	struct treadle_topology *topology = argc > 2 ? treadle_topology_parse(argv[2], &error)
	                                             : treadle_topology_detect(&error);
	if (!topology) {
		fprintf(stderr, "no topology: %s\n", error.message);
		return 1;
	}

	/* One worker for each CPU that this process may use. "u" has no order to count them by. */
	bool bind = type != TREADLE_UNBOUND;
	int *order = calloc(treadle_topology_size(topology), sizeof(*order));
	int count =
		order ? treadle_order_allowed(topology, bind ? type : TREADLE_NO_SPREAD, order) : 0;
	int status = 1;
	if (count > 0)
		status = run_pool(order, count, bind);
	else
		fputs("no CPU of the topology is available\n", stderr);

	free(order);
	treadle_topology_destroy(topology);
	return status;
}
