#include "capture/stacks/backlogs.h"

#include "base/text.h"

enum {
	/* A running thread's frames may move while they are read. */
	LOOKS_MAX = 3,
	LOOKS_A_ROUND = 16,
};

static void find_pool(struct stacks *stacks, const struct worker_sighting *seen, int *looks_left)
{
	struct worker *worker = seen->worker;

	/* Brief threads are gone by their second round, and cost nothing. */
	if (worker->backlog.pool || worker->looks == LOOKS_MAX || !*looks_left)
		return;
	if (!worker->rounds) {
		worker->rounds = 1;
		return;
	}

	struct cpy python = stacks_reader(stacks, seen->pid, seen->layout);
	worker->backlog = cpy_find_pool_jobs(&python, seen->state);
	worker->looks++;
	--*looks_left;
}

static int by_pool(gconstpointer left, gconstpointer right)
{
	const struct worker_sighting *a = *(void *const *)left, *b = *(void *const *)right;
	uint64_t first = a->worker->backlog.object, second = b->worker->backlog.object;

	return a->pid - b->pid ?: (first > second) - (first < second);
}

static uint32_t pool_resource(struct catalog *catalog, const struct worker_sighting *seen)
{
	const char *worker = catalog_thread_name(catalog, seen->thread),
		   *number = strrchr(worker, '_');
	/* An executor names its workers PREFIX_0, PREFIX_1 and so on. */
	g_autofree char *name =
		number ? g_strndup(worker, number - worker) : text_pool_name(worker);

	return catalog_intern(
		catalog, TABLE_RESOURCE,
		&(struct resource_entry){ catalog_thread(catalog, seen->thread)->process,
	                                  RESOURCE_SAMPLED,
	                                  RESOURCE_POOL,
	                                  { seen->worker->backlog.pool },
	                                  name });
}

void backlogs_count(struct stacks *stacks, const GArray *sightings, unsigned round, uint64_t now,
                    event_sink *sink, void *context)
{
	g_autoptr(GPtrArray) workers = g_ptr_array_new();
	int looks_left = LOOKS_A_ROUND;

	for (guint i = 0; i < sightings->len; i++) {
		struct worker_sighting *seen = &g_array_index(sightings, struct worker_sighting, i);
		find_pool(stacks, seen, &looks_left);
		if (seen->worker->backlog.pool)
			g_ptr_array_add(workers, seen);
	}
	g_ptr_array_sort(workers, by_pool);
	for (guint first = 0, end; first < workers->len; first = end) {
		for (end = first;
		     end < workers->len && !by_pool(&workers->pdata[first], &workers->pdata[end]);)
			end++;

		/* The workers take turns to stand for their pool. */
		const struct worker_sighting *seen = workers->pdata[first + round % (end - first)];
		struct cpy python = stacks_reader(stacks, seen->pid, seen->layout);
		uint64_t jobs = cpy_count_pool_jobs(&python, &seen->worker->backlog);
		if (jobs)
			sink(context,
			     &(struct event){ now, backlog_value(jobs, end - first), seen->thread,
			                      pool_resource(stacks_catalog(stacks), seen),
			                      EVENT_BACKLOG },
			     1);
	}
}
