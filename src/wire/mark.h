/*
 * How a program's own spans reach the probe. The Python module and libtreadle import one function
 * weakly, so its address is 0 until a preloaded probe supplies it or a recorder that attaches
 * fills it in.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	MARK_NAME_MAX = 200, /* bytes; the probe cuts a longer name */
};

enum mark_action {
	MARK_ASK, /* only whether somebody records */
	MARK_BEGIN,
	MARK_END,
};

struct mark {
	enum mark_action action;
	const void *span; /* its address pairs an end with its beginning */
	const char *name; /* UTF-8; at an end, NULL keeps the name that it began with */
	/* Where this thread keeps the address of the task or greenlet that it runs, or NULL. */
	const uintptr_t *task;
	bool in_task; /* that is one of asyncio's or trio's, not the thread's own or a greenlet */
};

/* Returns whether somebody records. */
typedef bool mark_hook(const struct mark *mark);
__attribute__((weak, visibility("default"))) mark_hook treadle_probe_mark;

/* NULL without a probe. */
static inline mark_hook *mark_find_probe(void)
{
	mark_hook *hook = treadle_probe_mark;

	/* A recorder that leaves clears the address, so the compiler must not fetch it twice. */
	__asm__ volatile("" : "+r"(hook));
	return hook;
}
