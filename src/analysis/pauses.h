/*
 * The pauses of free-threaded interpreters. Each is pieced together from the requester's waits for
 * the others to stop, its hold of the world, and the others' waits.
 */
#pragma once

#include "analysis/figures.h"
#include "trace/event.h"

enum pause_reason {
	PAUSE_OTHER,
	PAUSE_COLLECTOR,
	PAUSE_FORK,
	PAUSE_TYPE_CHANGE,
	PAUSE_IMPORT,
};

struct pause {
	uint64_t start, end;
	uint32_t thread, stack; /* that asked for it */
	enum pause_reason reason;
	uint64_t stopping_ns;             /* until the last thread had stopped */
	uint32_t last_thread, last_stack; /* 0 when nobody had to be waited for */
	uint32_t stopped, victim;         /* how many threads it kept waiting, and one of them */
	uint64_t wait_ns;                 /* theirs */
	bool lacked_cpu;                  /* whoever took most of its time */
};

/* The pauses with one reason and line. Collections that no line asked for go together. */
struct pause_row {
	struct sum sum; /* of their lengths */
	uint64_t wait_ns, stopping_ns;
	uint64_t longest_with_cpu;
	struct pause longest;
};

enum {
	PAUSES_KEPT = 100
};

void pauses_create(struct analysis *analysis);
void pauses_destroy(struct analysis *analysis);
/* Takes SPAN_BLOCKED and SPAN_TURN. */
void pauses_span(struct analysis *analysis, const struct span *span);
/* Takes EVENT_COLLECTING, before the span of that hold. */
void pauses_collecting(struct analysis *analysis, const struct event *event);
void pauses_finish(struct analysis *analysis);

/* After that: the longest ones, as an array of pause, and a new array of every pause_row. */
const GArray *pauses_longest(const struct analysis *analysis);
GPtrArray *pauses_rows(const struct analysis *analysis);

/* As in JSON: "collector", "fork". */
const char *pause_reason_name(enum pause_reason reason);
/* Whether the collection was the program's own call. */
bool pause_was_called(const struct catalog *catalog, const struct pause *pause);
