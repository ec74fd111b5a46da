/* What the x axis of a picture or log counts: nanoseconds, or ticks of an interpreter. */
#pragma once

#include "analysis/replay.h"
#include "base/units.h"

struct axis {
	enum {
		AXIS_TIME,
		AXIS_LOG_TICKS, /* a gil-log's, which stand where a trace has times */
		AXIS_GIL_TICKS, /* counted beside the times, by each GIL for itself */
	} unit;
	uint32_t gil; /* the only one to show, or 0 for all; AXIS_GIL_TICKS needs one */
};

/* The axis that the trace's events are in order on. */
static inline struct axis axis_of_trace(const struct trace *trace)
{
	return (struct axis){ trace_info(trace)->ticks_only ? AXIS_LOG_TICKS : AXIS_TIME, 0 };
}

/* Whether the times of spans and stalls lie on it as they are. */
static inline bool axis_is_native(struct axis axis)
{
	return axis.unit != AXIS_GIL_TICKS;
}

/* "time" or "ticks" */
const char *axis_name(struct axis axis);
/* A length: "5.10 ms" or "1,200 ticks". */
struct label axis_amount(struct axis axis, uint64_t amount);
/* A point, with as many digits as tell apart marks `step` from each other that go up to `last`. */
struct label axis_mark(struct axis axis, uint64_t at, uint64_t step, uint64_t last);

/* Where one GIL's count stood at a time. */
struct tick_point {
	uint64_t time, tick;
};

/*
 * Relates times to ticks in bounded memory. It keeps both ends of every step that is longer than a
 * grain on either axis, so a hold that can be seen on one axis has its exact place on the other.
 */
struct tick_map {
	GArray *points; /* NULL until the first */
	struct tick_point grain;
};

/* A count below the last one is taken as the last one. */
void tick_map_add(struct tick_map *map, struct tick_point point);
void tick_map_deinit(struct tick_map *map);
/* The first and last count; empty without points. */
struct window tick_map_extent(const struct tick_map *map);
/* A time at which the count had not yet reached `tick`; 0 when none is known. */
uint64_t tick_map_time_before(const struct tick_map *map, uint64_t tick);
