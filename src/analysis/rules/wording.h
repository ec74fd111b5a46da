/* Phrases that findings share. */
#pragma once

#include "analysis/figures.h"
#include "base/units.h"

#define COLLECTOR_ADVICE                                                                           \
	"A full collection visits every live container. Call gc.freeze() once start-up "           \
	"has built its data, raise gc.set_threshold(), or keep fewer small objects."

/* "app.py:9 in export (json.dumps(ROWS))". The caller frees it. */
char *describe_site(const struct analysis *analysis, uint32_t stack);
/* "the Lock 'cache_lock'", "the GIL", "a socket". The caller frees it, and those below. */
char *describe_object(const struct analysis *analysis, uint32_t resource);
/* "was running", "was waiting for I/O" */
const char *describe_state(enum thread_state state);
/* "worker-3", "worker-3 and 7 more threads" */
char *describe_threads(const struct analysis *analysis, uint32_t first, size_t count);
/* "waiting for the Lock 'db' at a.py:3, while b was running at b.py:7"; `work` is whose it is. */
char *describe_work_cause(const struct analysis *analysis, const struct work *work,
                          const struct cause *cause);
/* "was sleeping at app.py:3 in work" */
char *describe_activity(const struct analysis *analysis, enum thread_state state, uint32_t stack);
/*
 * What the one responsible for a wait or turn did, and then the end of the chain: "was waiting for
 * the GIL at a.py:3, while b was running at b.py:7".
 */
char *describe_chain(const struct analysis *analysis, const struct span *span);
/* A sentence: how much sooner the run would end with no GIL, and what would limit it then. */
char *describe_forecast(const struct analysis *analysis, const struct forecast *forecast);
/* "once", "12 times" */
struct label format_times(uint64_t count);
/* What comes before the longest one's length: "once, for", "12 times, for up to". */
struct label format_times_for(uint64_t count);
