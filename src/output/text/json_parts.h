/* The pieces of JSON that several outputs share. Each returns a new reference. */
#pragma once

#include "analysis/thread_time.h"
#include "trace/catalog.h"

/* A frame as {"file", "line", "function", "source"}; null for 0. */
json_t *frame_json(const struct catalog *catalog, uint32_t frame);
/* A list of frames, innermost first. */
json_t *stack_json(const struct catalog *catalog, uint32_t stack);
/* The site's fields and its "stack". An unknown site is an empty file at line 0. */
json_t *site_json(const struct catalog *catalog, uint32_t stack);
/* A site with its "thread", "tid" and "state"; null for thread 0. */
json_t *activity_json(const struct catalog *catalog, uint32_t thread, uint32_t stack,
                      enum thread_state state);
/* {"running_ns", "spinning_ns", ...} */
json_t *time_json(const struct thread_time *time);

/* Sets "thread" and "tid". */
void json_set_thread(const struct catalog *catalog, json_t *object, uint32_t thread);

static inline json_t *json_count(uint64_t value)
{
	return json_integer(MIN(value, INT64_MAX));
}
