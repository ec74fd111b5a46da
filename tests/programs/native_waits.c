/*
 * usage: native_waits SCENE   Sets the scene, prints "ready", and ends when its input does.
 * Tests find lines by their comments.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CROWD 400
#define NOINLINE __attribute__((noinline))

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t pair;
static volatile int always = 1;

static void start(const char *name, void *(*body)(void *), void *argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, body, argument);
	pthread_setname_np(thread, name);
}

static inline __attribute__((always_inline)) void take(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock); /* inlined */
}

/* Leaves return addresses behind, where its caller's next callee will keep its variables. */
static NOINLINE int litter(int depth)
{
	volatile int local = depth;

	return depth ? litter(depth - 1) + local : 0;
}

static NOINLINE void look_up(void)
{
	volatile char untouched[300];

	untouched[0] = 0;
	take(&first_lock); /* waits */
	pthread_mutex_unlock(&first_lock);
	always |= untouched[0];
}

static void *wait_for_mutex(void *unused)
{
	pthread_barrier_wait(&pair);
	litter(20);
	look_up(); /* caller */
	return unused;
}

static NOINLINE void rehash(void)
{
	// clang-format off
	while (always) {} /* computes */
	// clang-format on
}

static void *hold_and_compute(void *unused)
{
	pthread_mutex_lock(&first_lock);
	pthread_barrier_wait(&pair);
	rehash();
	return unused;
}

static void *wait_to_read(void *unused)
{
	pthread_barrier_wait(&pair);
	pthread_rwlock_rdlock(&table_lock);
	return unused;
}

static void *write_and_sleep(void *unused)
{
	pthread_rwlock_wrlock(&table_lock);
	pthread_barrier_wait(&pair);
	sleep(1000); /* sleeps */
	return unused;
}

static void *take_both(void *own)
{
	pthread_mutex_lock(own);
	pthread_barrier_wait(&pair);
	pthread_mutex_lock(own == &first_lock ? &second_lock : &first_lock);
	return own;
}

static void *wait_for_work(void *unused)
{
	pthread_mutex_lock(&first_lock);
	while (always)
		pthread_cond_wait(&work_arrived, &first_lock);
	return unused;
}

static void *keep_yielding(void *unused)
{
	while (always)
		sched_yield();
	return unused;
}

/* Each pair shares a lock, and neither ever holds it for long. */
static void *take_turns(void *lock)
{
	while (always) {
		pthread_mutex_lock(lock);
		usleep(10000);
		pthread_mutex_unlock(lock);
		usleep(5000);
	}
	return lock;
}

#ifdef _OPENMP
static void *leave_a_team_waiting(void *unused)
{
#pragma omp parallel num_threads(2)
#pragma omp master
	sleep(1000);
	return unused;
}
#endif

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "";

	pthread_barrier_init(&pair, NULL, 2);
	if (!strcmp(scene, "mutex")) {
		start("owner", hold_and_compute, NULL);
		start("waiter", wait_for_mutex, NULL);
	} else if (!strcmp(scene, "rwlock")) {
		start("owner", write_and_sleep, NULL);
		start("waiter", wait_to_read, NULL);
	} else if (!strcmp(scene, "deadlock")) {
		start("left", take_both, &first_lock);
		start("right", take_both, &second_lock);
	} else if (!strcmp(scene, "idle")) {
		start("worker", wait_for_work, NULL);
	} else if (!strcmp(scene, "crowd")) {
		static pthread_mutex_t turn_locks[CROWD / 2];

		for (int i = 0; i < CROWD; i++)
			start("member", take_turns, &turn_locks[i / 2]);
	} else if (!strcmp(scene, "yield")) {
		start("spinner", keep_yielding, NULL);
	}
#ifdef _OPENMP
	start("team", leave_a_team_waiting, NULL);
#endif
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF) /* reads */
		continue;
	_Exit(0);
}
