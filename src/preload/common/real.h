/* What the probe was told, and the functions that its hooks stand in front of. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "wire/settings.h"

#pragma GCC visibility push(hidden)

struct real {
	int (*cond_init)(pthread_cond_t *, const pthread_condattr_t *);
	int (*cond_signal)(pthread_cond_t *);
	int (*cond_timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
	int (*cond_wait)(pthread_cond_t *, pthread_mutex_t *);
	int (*create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
	int (*getcpuclockid)(pthread_t, clockid_t *);
	int (*dlclose)(void *);
	bool ready;
};

struct settings {
	bool record, cycles, ticks, fair;
	unsigned long interval_us; /* 0 leaves it alone */
	char address[WIRE_ADDRESS_SIZE];
};

extern struct real real;
extern struct settings settings;

void settings_record_to(const char address[WIRE_ADDRESS_SIZE]);

/* Fills both. A hook calls it when it runs before the constructor. */
void real_resolve(void);

static inline void real_need(void)
{
	if (__builtin_expect(!__atomic_load_n(&real.ready, __ATOMIC_ACQUIRE), false))
		real_resolve();
}

/* A thread's CPU clock is named after its id, which makes this gettid() with no system call. */
static inline int thread_id(pthread_t thread)
{
	clockid_t clock;
	return real.getcpuclockid(thread, &clock) ? 0 : ~(clock >> 3);
}

#pragma GCC visibility pop
