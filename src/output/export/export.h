/*
 * A trace in another tool's format. Each writer streams the window to `out` in bounded memory and
 * shows the notes; the caller finds a failed write when it closes the file.
 */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"
#include "analysis/replay.h"
#include "analysis/summary/axis.h"

struct export_job {
	struct trace *trace;
	const struct catalog *catalog;
	const struct analysis *analysis; /* of the window */
	struct window window;            /* inside the trace */
	const char *const *notes;        /* what the trace or this export lacks */
	struct axis axis;
	void (*progress)(double fraction);
	FILE *out;
};

void export_svg(const struct export_job *job);
void export_perfetto(const struct export_job *job);
void export_pprof(const struct export_job *job);
void export_jsonl(const struct export_job *job);
void export_gil_log(const struct export_job *job);

static inline void export_replay(const struct export_job *job, span_sink *spans, event_sink *events,
                                 void *context)
{
	replay_trace(job->trace, &(struct replay){ .window = job->window,
	                                           .spans = spans,
	                                           .events = events,
	                                           .context = context,
	                                           .progress = job->progress });
}
