/* What each thread of a running program has been doing lately, as `treadle top` shows it. */
#pragma once

#include "analysis/live/live_findings.h"
#include "base/units.h"

enum {
	TOP_CELLS = 240,   /* of the timeline */
	TOP_LEVELS = 8,    /* of a share in a cell; only none at all is level 0 */
	TOP_LATELY_S = 10, /* what the longest wait, blame and findings cover */
};

#define TOP_CELL_NS (250 * NS_PER_MS)

/* Levels, oldest first. A thread that uses a GIL works while it holds it. */
struct top_timeline {
	uint8_t worked[TOP_CELLS], waited[TOP_CELLS];
};

struct top_row {
	uint32_t thread, pid, tid;
	char *name;
	bool uses_gil;
	struct thread_time time;  /* since the previous snapshot */
	uint64_t longest_wait_ns; /* for a GIL, a lock or a stopped world */
	struct top_timeline timeline;
	char *loop;           /* the type of event loop that it has run lately, or NULL */
	uint64_t in_turns_ns; /* since the previous snapshot */
	uint64_t longest_turn_ns;

	/* The present. */
	enum thread_state state;
	bool idle, ended, deadlocked, orphaned;
	uint64_t waiting_ns, holding_ns; /* how long that has been so; 0 when it is not */
	uint32_t resource;               /* that it waits for, or 0 */
	enum resource_kind kind;         /* of that */
	char *object;                    /* its name, else its type; it may be empty */
	uint32_t owner;                  /* the thread that has it; 0 when unknown */
	char *owner_name;
	uint32_t waiters; /* for things that this thread has */
	uint32_t stack;   /* 0 when that could not be read */
	uint32_t native;  /* the native frame that its current hold was last seen in */
};

/* Stays valid for as long as the catalog: frames and stacks never change their ids. */
struct top_snapshot {
	uint64_t time, period;
	uint64_t counted_period; /* what the kernel's counters in the rows cover */
	size_t gils;
	bool has_locks;           /* some thread has waited for one, or for a stopped world */
	struct thread_time total; /* of the rows */
	uint64_t lost_events;     /* since the start */
	GArray *rows;             /* of top_row */
	struct sums *blame;       /* by site */
	GArray *findings;         /* of recent_finding */
};

/* Reads the stack that a thread is in now; 0 when it cannot. */
typedef uint32_t stack_source(void *context, uint32_t thread);

struct top_model;

/* `flight` and `chooser` as in live_findings_create(); `kernel_period` as in session_options. */
struct top_model *top_model_create(const struct catalog *catalog, const struct flight *flight,
                                   const struct span_chooser *chooser, uint64_t kernel_period);
void top_model_destroy(struct top_model *model);
/* An event_sink. */
void top_model_feed(void *model, const struct event *events, size_t count);
/* Moves the timeline on, so it is called several times a cell. */
void top_model_advance(struct top_model *model, uint64_t now);
/* The model is done with the threads and resources that ended before this time. */
uint64_t top_model_horizon(const struct top_model *model);

/* Ends a period. `read_stack` may be NULL. */
struct top_snapshot *top_snapshot_create(struct top_model *model, uint64_t now,
                                         stack_source *read_stack, void *context);
void top_snapshot_destroy(struct top_snapshot *snapshot);
/* NULL when that thread has no row. */
const struct top_row *top_snapshot_row(const struct top_snapshot *snapshot, uint32_t thread);
