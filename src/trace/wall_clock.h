/*
 * The time of day of a trace's events. Events are timed by a clock that is never set and that stops
 * in a suspend, so the "wall_clock" fact pairs the two at the start and again after each jump.
 * Times of day are in the zone of the machine that recorded, like its logs.
 */
#pragma once

#include "trace/catalog.h"

/* Call at every step of a recording whose time 0 was `epoch` on CLOCK_MONOTONIC. */
void wall_clock_follow(struct catalog *catalog, uint64_t epoch);
/* From `time` on, the wall clock is as it reads at `unix_ns`, in a zone `utc_offset_s` east. */
void wall_clock_set(struct catalog *catalog, uint64_t time, int64_t unix_ns, int utc_offset_s);

/* Nanoseconds since 1970; 0 when the trace does not know. */
int64_t wall_clock_unix_ns(const struct catalog *catalog, uint64_t time);

#define WALL_CLOCK_ISO "%Y-%m-%dT%H:%M:%S.%f%:z"
#define WALL_CLOCK_TIME_OF_DAY "%H:%M:%S.%f"
/* As g_date_time_format(); NULL when the trace does not know. The caller frees it. */
char *wall_clock_format(const struct catalog *catalog, uint64_t time, const char *format);

/*
 * Reads "14:52", "14:52:00.25" or an ISO 8601 date and time. One with no date is on the day that
 * puts it nearest to [start, end]. A moment before the recording began gives 0.
 */
bool wall_clock_parse(const struct catalog *catalog, const char *text, uint64_t start, uint64_t end,
                      uint64_t *time, GError **error);
