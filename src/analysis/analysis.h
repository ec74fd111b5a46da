/*
 * Events to figures: statistics, blame, the longest stalls and findings. Feed it the stream, from
 * a file or live, then finish it and read the fields. For a rolling view, use one per period.
 */
#pragma once

#include "analysis/figures.h"
#include "trace/reader.h"

struct analysis_options {
	struct window window;
	const char *threads; /* a glob: only these threads' waits count. NULL for all */
	span_sink *spans;    /* if set, also gets every span */
	void *context;
	void (*progress)(double fraction);
	event_sink
		*events; /* if set, gets those inside the window, after the spans that they end */
	GHashTable *chosen_marks; /* as in tracker_options */
};

struct analysis *analysis_create(const struct catalog *catalog,
                                 const struct analysis_options *options);
void analysis_destroy(struct analysis *analysis);
/* An event_sink. Events before the window only set up who holds and waits. */
void analysis_feed(void *analysis, const struct event *events, size_t count);
void analysis_finish(struct analysis *analysis, uint64_t end);

/* All three steps, for a file. */
struct analysis *analyse_trace(struct trace *trace, const struct analysis_options *options);

/* Whether the options' pattern lets this thread count. */
bool analysis_counts_thread(const struct analysis *analysis, uint32_t thread);

/* Whether some Python in the trace ran with its GIL on. */
bool analysis_has_gil(const struct analysis *analysis);

/* The recording ended cleanly, nothing was lost and the self-checks hold. */
bool analysis_is_complete(const struct analysis *analysis, const struct trace_info *info);

typedef struct analysis analysis_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(analysis_t, analysis_destroy)
