/* What the probe was told, and the functions that its hooks stand in front of. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "wire/hooks.h"
#include "wire/settings.h"

#pragma GCC visibility push(hidden)

struct real {
	void *next[HOOK_COUNT];
	int (*cond_wait)(pthread_cond_t *, pthread_mutex_t *);
	int (*getcpuclockid)(pthread_t, clockid_t *);
	int (*dlclose)(void *);
	bool ready;
};

struct settings {
	bool record, cycles, ticks, fair;
	unsigned long interval_us; /* 0 leaves it alone */
	bool tries_filters;
	unsigned
		harmless_filters; /* so many of its seccomp filters are known to let the probe be */
	char address[WIRE_ADDRESS_SIZE];
};

extern struct real real;
extern struct settings settings;

/* The function behind one of wire/hooks.h. */
#define REAL(name) ((__typeof__(&(name)))real.next[HOOK_##name])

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
