/* What the files of the analysis share while it runs. */
#pragma once

#include "analysis/analysis.h"
#include "base/array.h"

struct analysis_state {
	struct analysis_options options;
	GPatternSpec *pattern;
	struct tracker *tracker;
	struct blame_state *blame;
	struct findings_state *findings;
	struct cpu_state *cpu;
	GArray *gils;                /* of gil_notes */
	GArray *gaps;                /* of span */
	GArray *foreign;             /* of foreign_spans, by thread */
	const struct event *tracked; /* in the batch being fed */
	bool started;
};

#define GIL_FIGURES(id) id_array_at(analysis->gils, struct gil_figures, id)
#define THREAD_FIGURES(id) id_array_at(analysis->threads, struct thread_figures, id)

/* blame.c: who caused the waiting, in total and in the longest waits. */
void blame_create(struct analysis *analysis);
void blame_destroy(struct analysis *analysis);
/* Contended holds; waits; and SPAN_BLAME and SPAN_COLLECT. */
void blame_hold(struct analysis *analysis, const struct span *hold);
void blame_wait(struct analysis *analysis, const struct span *wait);
void blame_piece(struct analysis *analysis, const struct span *span);
void blame_native(struct analysis *analysis, const struct event *event);
void blame_finish(struct analysis *analysis);
/* The native frame that most samples of this thread found in that time, or 0. */
uint32_t blame_native_frame(const struct analysis *analysis, uint32_t thread, struct window when);
/* The sites that caused waiting for a GIL, one thread's aside: a new array, largest first. */
GArray *blame_sites(const struct analysis *analysis, uint32_t gil, uint32_t except_thread);
/* After blame_finish(): the longest wait spent mostly on retaken holds, or NULL. */
const struct stall *blame_worst_starved(const struct analysis *analysis);

/* findings.c: the rules about the GIL. */
void findings_create(struct analysis *analysis);
void findings_destroy(struct analysis *analysis);
/* Contended holds; waits; and SPAN_COLLECT and SPAN_HELD_OFF_CPU, which precede their hold. */
void findings_hold(struct analysis *analysis, const struct span *hold);
void findings_wait(struct analysis *analysis, const struct span *wait);
void findings_part_of_hold(struct analysis *analysis, const struct span *span);
/* Counts a hold as a long one, if it still is without the time that was not its code's fault. */
void findings_long_hold(struct analysis *analysis, const struct span *hold, uint64_t excused_ns,
                        uint64_t asleep_ns);
void findings_finish(struct analysis *analysis);

/* cpu.c: what the kernel did, and the rules about that. */
void cpu_create(struct analysis *analysis);
void cpu_destroy(struct analysis *analysis);
/* Takes SPAN_RUN, SPAN_RUNNABLE and SPAN_HELD_OFF_CPU. */
void cpu_span(struct analysis *analysis, const struct span *span);
/*
 * Takes the events from EVENT_CPU_TIME to EVENT_THROTTLED, each after every span that ended before
 * it. Of those before the window, it gets only EVENT_AFFINITY.
 */
void cpu_event(struct analysis *analysis, const struct event *event);
/*
 * Takes holds that were long contended, with its time pre-empted by the switch records. True when a
 * hold that is `in_doubt`, as there were none, will go to findings_long_hold() once counters
 * explain it.
 */
bool cpu_hold(struct analysis *analysis, const struct span *hold, uint64_t preempted_ns,
              bool in_doubt);
void cpu_seen_on(struct analysis *analysis, uint32_t thread, uint32_t cpu);
/* Runs before findings_finish(), and appends its own findings. */
void cpu_finish(struct analysis *analysis);
