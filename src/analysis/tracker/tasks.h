/*
 * Turns, marked spans, and the tasks that share a thread. A span in a task owns its thread's time
 * only while that task runs. No event says when that is, but each mark and each EVENT_TASK is a
 * sighting, and a task has run between two of its sightings in one turn.
 */
#pragma once

#include "analysis/tracker/tracks.h"

/* A thread's totals at a moment. */
struct progress {
	uint64_t at, collecting_ns;
	struct thread_time time;
};

struct mark_track {
	struct mark_now now;
	GList link; /* among the open spans of its task */
	bool found, chosen;
	struct progress began;
	uint64_t away_before; /* its thread's count when it began */
	/* Of its task's runs that have ended: `own.at` is their length, and `causes` may be NULL.
	 */
	struct progress own;
	struct causes *causes;
};

void tasks_turn_begins(struct tracker *tracker, struct thread_track *thread);
void tasks_turn_ends(struct tracker *tracker, const struct resource_track *loop,
                     struct thread_track *thread, const struct event *cause);
void tasks_mark_begins(void *tracker, struct mark_now *mark, const struct event *cause);
void tasks_mark_ends(void *tracker, struct mark_now *mark, const struct event *cause);
/* Takes an EVENT_TASK or an EVENT_LATE. */
void tasks_event(struct tracker *tracker, const struct event *event);
/* Before `gil` hears that its holder is seen collecting. */
void tasks_collecting(struct tracker *tracker, const struct resource_track *gil);
void tasks_thread_ends(struct tracker *tracker, struct thread_track *thread);
/* Frees what is kept of the thread, and gives out nothing. */
void tasks_thread_deinit(struct thread_track *thread);

/* Whether the thread is inside one of the options' chosen spans, or none are chosen. */
static inline bool tasks_is_chosen(const struct tracker *tracker, const struct thread_track *thread)
{
	return !tracker->options.chosen_marks || thread->chosen_marks;
}
