/*
 * Choosing marked spans by name while they happen. It stands between the recording and its reader.
 * A request gets its name only at its end, so once one has been seen, the reader gets every event
 * some time late, when most of them have ended.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/state.h"

struct span_chooser {
	GHashTable *chosen; /* for `chosen_marks` in the reader's tracker */
	bool lags, matched; /* so far: a request has been seen, and a name has matched */
	uint64_t now;       /* the reader has had every event up to it */

	/* span_chooser.c's own. */
	const struct catalog *catalog;
	GPatternSpec *pattern;
	uint64_t lag;
	GQueue held;
	size_t held_events;
	struct state state; /* as the reader knows it */
};

struct span_chooser *span_chooser_create(const struct catalog *catalog, const char *pattern,
                                         uint64_t lag);
void span_chooser_destroy(struct span_chooser *chooser);

void span_chooser_add(struct span_chooser *chooser, const struct event *events, size_t count);
/* Gives `sink` what is due at `now`, or everything if that is the `last` time. */
void span_chooser_release(struct span_chooser *chooser, uint64_t now, bool last, event_sink *sink,
                          void *context);
