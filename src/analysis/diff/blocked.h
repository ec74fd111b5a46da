/* One side's waits for anything but a GIL or a CPU, leaving out the idle ones. */
#pragma once

#include "analysis/figures.h"

static const enum thread_state blocked_states[] = { STATE_LOCK, STATE_WORLD, STATE_SIGNAL, STATE_IO,
	                                            STATE_SLEEP };

struct blocked_time {
	uint64_t ns[STATE_COUNT];
};

/* The states in which another thread, or a signal, holds a thread up. */
static inline uint64_t held_up_ns(const struct blocked_time *time)
{
	return time->ns[STATE_LOCK] + time->ns[STATE_WORLD] + time->ns[STATE_SIGNAL];
}

struct blocked {
	const struct catalog *catalog;
	GArray *threads;        /* of blocked_time, by id */
	struct histogram waits; /* for locks and stopped worlds */
	struct sums *culprits;  /* of held-up time, by site */
	struct site_memo sites;
};

struct blocked *blocked_create(const struct catalog *catalog);
void blocked_destroy(struct blocked *blocked);
/* A span_sink. */
void blocked_add(void *blocked, const struct span *spans, size_t count);

typedef struct blocked blocked_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(blocked_t, blocked_destroy)
