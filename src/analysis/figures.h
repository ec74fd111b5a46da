/*
 * What an analysis adds up. An event travels one way: the tracker makes spans of it, analysis.c,
 * blame.c and cpu.c add those to these figures, and the rules read the figures.
 */
#pragma once

#include "analysis/forecast.h"
#include "analysis/histogram.h"
#include "analysis/spans.h"
#include "analysis/sums.h"
#include "analysis/thread_time.h"
#include "analysis/work_figures.h"
#include "base/array.h"
#include "trace/catalog.h"

struct gil_figures {
	bool seen;
	uint32_t interval_us; /* the last one */
	uint32_t min_interval_us, max_interval_us;
	uint64_t start, end;
	uint64_t takes, requests;
	uint64_t retries; /* wake-ups that found it taken again */
	uint64_t switches, interpreter_switches;
	uint64_t handover_ns, lost_events, lost_ns;
	uint64_t idle_ns; /* free while somebody waited */
	struct histogram holds, waits;
	uint64_t contended_ns;     /* held while somebody waited */
	uint64_t moved_takes;      /* after a wait, on another CPU than the one before */
	uint64_t last_forced_drop; /* the end of the latest hold that ended on request */
	uint64_t ticks;
	struct forecast forecast;
};

struct thread_figures {
	/* What every hold and wait changes comes first, in as few cache lines as it can. */
	bool seen, ended;
	bool has_cpu_time, has_runqueue, has_switches;
	uint32_t gil; /* the first that it used; 0 for a thread that runs no Python */
	uint64_t takes;
	uint64_t low_cpus; /* the first 64 of `cpus` as bits, which saves a search at each take */
	uint64_t last_drop;
	uint64_t contended_ns;         /* held while somebody waited */
	struct histogram holds, waits; /* their sums are the time held and waiting */

	uint64_t start, end;
	/* Of an id that brief threads share (trace/folding.h): how many more had it. */
	uint32_t successors;
	uint64_t absent_ns; /* between them */
	uint64_t requested_drops, ticks;
	uint64_t lost_ns; /* of its life, inside a gap in its GIL's events */
	uint64_t cpu_ns, runqueue_ns, migrations;
	/* Exact with switch records. Without them, the least that the counters prove. */
	uint64_t held_off_cpu_ns;
	uint64_t held_preempted_ns, held_throttled_ns, held_blocked_ns; /* its three causes */
	GArray *cpus;            /* of uint32_t, sorted; NULL when none is known */
	uint32_t affinity;       /* its last, as a text in the catalog */
	struct thread_time time; /* its states add up to its life */
	uint64_t sampled_ns;     /* the running time that samples stand for */
};

static inline uint64_t thread_life(const struct thread_figures *thread)
{
	return thread->end - thread->start - MIN(thread->absent_ns, thread->end - thread->start);
}

/* Neither holding nor waiting. */
static inline uint64_t thread_released_ns(const struct thread_figures *thread)
{
	uint64_t life = thread_life(thread);
	return life - MIN(life, thread->holds.sum + thread->waits.sum + thread->lost_ns);
}

/* The part of a thread's running time that samples weighing `weight` stand for. */
static inline uint64_t sampled_running_ns(const struct thread_figures *thread, uint64_t weight)
{
	uint64_t running = MIN(thread->time.ns[STATE_RUNNING], thread->sampled_ns);
	return running ? (__uint128_t)running * weight / thread->sampled_ns : 0;
}

struct blame {
	uint32_t site;   /* a frame; 0 when the holder's stack is unknown */
	uint32_t stack;  /* the one through that site that caused most */
	uint32_t thread; /* likewise */
	uint64_t wait_ns;
	uint64_t max_hold_ns; /* the longest hold there that somebody waited for */
	uint64_t held_ns;     /* while somebody waited */
};

struct stall {
	uint32_t thread, gil, stack;
	uint64_t start, wait_ns;
	/* Who held the GIL for most of it, and where; 0 when unknown. */
	uint32_t culprit_thread, culprit_stack;
	uint32_t culprit_native; /* the native frame most often sampled */
	uint64_t culprit_ns;
	bool collecting;
	bool stopped; /* by a signal or a debugger, for some of it */
	bool cut;     /* by the window, a gap or the end, so it may have been longer */
};

/* The waits for like objects at one line that had one line as their culprit. */
struct wait_row {
	struct sum sum;
	struct span longest;
};

static inline void wait_row_add(struct wait_row *row, const struct span *wait)
{
	if (sum_add(&row->sum, wait->end - wait->start) || row->sum.count == 1)
		row->longest = *wait;
}

/* Running time at one line; `count` is of samples. */
struct line_row {
	struct sum sum;
	uint32_t thread, stack; /* with the largest part */
};

struct finding {
	const char *kind;
	char *text, *advice;
	uint64_t cost_ns;       /* the waiting behind it */
	uint32_t thread, stack; /* at fault; 0 when it has none */
	uint64_t start, end;    /* its worst instance; both 0 when it is spread out */
	uint32_t victim;        /* a thread that waited then; 0 when none is known */
	uint32_t resource;      /* what was waited for, if not a GIL or a CPU */
	bool is_hang;           /* it comes first, however brief the recording of it */
	const char *cause;      /* of waiting for CPUs: "program", "neighbour", "both" or NULL */
};

enum {
	STALLS_KEPT = 20
};

struct analysis {
	const struct catalog *catalog;
	uint64_t start, end;
	uint64_t events, lost_events, lost_switches;
	uint64_t faults; /* takes and drops that did not alternate */
	uint64_t wait_ns, handover_ns, throttled_ns;
	GArray *gils;       /* of gil_figures, by resource; only GILs are `seen` */
	GArray *threads;    /* of thread_figures, by id */
	GArray *blame;      /* of blame, largest first */
	GArray *stalls;     /* of stall, longest first */
	GPtrArray *waits;   /* of wait_row, largest first */
	GPtrArray *running; /* of line_row, largest first */
	GArray *findings;   /* of finding, most serious first */
	struct work_figures work;
	/* The finer totals that rules may ask about, through blame.h and cpu.h. */
	struct blame_state *blame_state;
	struct cpu_state *cpu_state;
	struct gil_counts *gil_counts;
	struct waits_state *waits_state;
	struct last_states *last_states;
	struct pauses *pauses;
	struct tracker *tracker;      /* has had the events before the one that a rule is given */
	struct analysis_state *state; /* analysis.c's own */
};

/* For code with an `analysis` in scope. Asking for a new id moves the other entries. */
#define GIL_FIGURES(id) id_array_at(analysis->gils, struct gil_figures, id)
#define THREAD_FIGURES(id) id_array_at(analysis->threads, struct thread_figures, id)

/* Narrows a life to the analysed time. False when it ended before that. */
static inline bool narrow_life(const struct analysis *analysis, bool ended, uint64_t *start,
                               uint64_t *end)
{
	bool inside = !ended || *end >= analysis->start;

	*start = CLAMP(*start, analysis->start, analysis->end);
	*end = ended ? CLAMP(*end, *start, analysis->end) : analysis->end;
	return inside;
}
