/* What an analysis adds up about event loops, and about marked spans by name. */
#pragma once

#include "analysis/histogram.h"
#include "analysis/sums.h"
#include "analysis/work.h"
#include "trace/catalog.h"

enum {
	LOOP_STALLS_KEPT = 20,
	SLOWEST_KEPT = 5,
};

/* A thread's loops count as one, since it may run many in a row. */
struct loop_figures {
	struct sum busy; /* by thread */
	uint32_t resource;
	uint64_t start, end;
	struct histogram turns;
	GArray *stalls; /* of work: its long turns, longest first */
};

struct mark_figures {
	struct sum sum; /* by resource, of whole and cut spans */
	uint64_t cut;
	struct histogram lengths; /* of whole spans */
	struct thread_time time;
	GArray *slowest;      /* of work, longest first */
	GHashTable *examples; /* a whole span for each of the histogram's buckets */
};

struct work_figures {
	struct sums *loops, *marks;
};

void work_figures_init(struct work_figures *figures);
void work_figures_deinit(struct work_figures *figures);
void work_figures_add(struct work_figures *figures, const struct work *work);

/* Of turns that come together, the length given to each but the last, which has the rest. */
uint64_t turn_earlier_length(const struct work *turn);

/* A span within about 3% of the median's length; NULL when none is whole. */
const struct work *mark_median(const struct mark_figures *mark);
/*
 * The cause on which `slow` spent most beyond what `usual` did, which may be NULL. NULL when it
 * has no causes. `*usual_ns` is what that one spent on it.
 */
const struct cause *work_difference(const struct work *slow, const struct work *usual,
                                    uint64_t *usual_ns);
/* Whether most of it went in the garbage collector, which is seen only at samples. */
bool work_is_collecting(const struct work *work);
/* The stack at the task's outermost frame in the user's own code; 0 when that is unknown. */
uint32_t task_of_stack(const struct catalog *catalog, uint32_t stack);
