/*
 * A program that starts a thread for each request has millions, and every reader keeps something
 * for each thread id. So past a limit, brief threads with like names share ids: one takes over the
 * id of another that has ended. A shared entry has the pool's name, such as "Thread-* (serve)", and
 * tid 0.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/event.h"

enum {
	FOLD_ABOVE_THREADS = 10000
};

struct folding;

struct folding *folding_create(struct catalog *catalog);
/* An event_sink for the whole trace, from which it learns when each thread lived. */
void folding_feed(void *folding, const struct event *events, size_t count);
/* Replaces the catalog's threads and frees `folding`. Returns each old id's new one. */
uint32_t *folding_finish(struct folding *folding);
