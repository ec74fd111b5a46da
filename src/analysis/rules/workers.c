/* pool-exhausted, for pools of workers: work queues, or a consumer waits, while all of them are
 * busy. */
#include <string.h>

#include "analysis/rules/family.h"
#include "analysis/rules/libraries.h"
#include "analysis/rules/wording.h"

#define EXHAUSTED_TIME (500 * NS_PER_MS)
/* Two counts that are further apart say nothing of the time between them. */
#define COUNTS_APART (3 * BACKLOG_PERIOD_MS * NS_PER_MS)
#define STARVED_SHARE 0.2

enum {
	STARVED_WAITS = 5
};

/* `sum` is of the time with work queued. */
struct pool {
	struct sum sum;
	uint64_t counted_at;
	uint64_t stretch_start;
	struct window longest;
	uint64_t held_up_ns; /* by the jobs that as many workers again would have started */
	uint64_t most_jobs, workers;
	uint64_t outside_ns,
		observed_ns; /* of its workers, waiting on the outside world and in all */
	struct causes causes;
};

static bool waits_outside(const struct cause *cause)
{
	return cause->state == STATE_IO || cause->state == STATE_SLEEP;
}

static void on_backlog(struct analysis *analysis, void *pools, const struct event *event,
                       bool inside)
{
	struct pool *pool = sums_at(pools, SUM_KEY(event->resource));
	struct window since = { pool->counted_at, event->time };
	struct causes causes = { 0 };

	pool->counted_at = event->time;
	if (!inside || !since.from || since.to - since.from > COUNTS_APART) {
		pool->stretch_start = event->time;
		return;
	}
	sum_add(&pool->sum, since.to - since.from);
	if (since.to - pool->stretch_start > pool->longest.to - pool->longest.from)
		pool->longest = (struct window){ pool->stretch_start, since.to };
	pool->workers = MAX(pool->workers, backlog_workers(event->value));
	pool->most_jobs = MAX(pool->most_jobs, backlog_jobs(event->value));
	pool->held_up_ns += MIN(backlog_jobs(event->value), backlog_workers(event->value)) *
	                    (since.to - since.from);

	tracker_causes(analysis->tracker, event->thread, since, &causes);
	for (const struct cause *cause = causes.largest; cause < causes.largest + causes.count;
	     cause++) {
		pool->observed_ns += cause->ns;
		pool->outside_ns += waits_outside(cause) ? cause->ns : 0;
		if (waits_outside(cause))
			causes_add(&pool->causes, cause);
	}
}

static const char *advise_workers(const struct analysis *analysis, uint32_t resource,
                                  uint32_t stack)
{
	const struct resource_entry *entry = catalog_resource(analysis->catalog, resource);

	if (strstr(entry->type, "AnyIO"))
		return "Raise anyio.to_thread.current_default_thread_limiter().total_tokens at "
		       "start-up, or make that handler 'async def' with an asynchronous client.";
	if (stack_has_file(analysis->catalog, stack, "/gunicorn/"))
		return "Raise gunicorn's --threads, or shorten that call.";
	if (g_str_equal(entry->name, "asyncio"))
		return "Give the loop a larger pool with loop.set_default_executor(), or use an "
		       "asynchronous client for that call.";
	return "The workers mostly wait, so more of them will help: raise max_workers (processes, "
	       "for a ThreadPool), unless it is there to spare what they call.";
}

static void report_backlog(struct analysis *analysis, const struct pool *pool)
{
	uint32_t resource = pool->sum.key.ids[0];
	const struct cause *cause = causes_largest(&pool->causes);
	g_autofree char *what = describe_object(analysis, resource);
	g_autofree char *doing = describe_activity(analysis, cause->state, cause->stack);

	report_finding(
		analysis,
		(struct finding){
			.kind = "pool-exhausted",
			.text = g_strdup_printf(
				"For about %s, work queued for %s while %s busy, up to %s jobs at "
				"once. For %s of that, a worker %s.",
				format_duration(pool->sum.total).text, what,
				pool->workers > 1 ? "all its workers were" : "its one worker was",
				format_count(pool->most_jobs).text,
				format_share(cause->ns, pool->observed_ns).text, doing),
			.advice = g_strdup(advise_workers(analysis, resource, cause->stack)),
			.cost_ns = pool->held_up_ns,
			.thread = cause->thread,
			.stack = cause->stack,
			.resource = resource,
			.start = pool->longest.from,
			.end = pool->longest.to,
			.victim = cause->thread });
}

/* More workers help only those that wait on the outside world. Other rules tell of the rest. */
static void find_backlog(struct analysis *analysis, const struct sums *pools)
{
	g_autoptr(GPtrArray) ranked = sums_ranked(pools);

	for (guint i = 0; i < ranked->len; i++) {
		const struct pool *pool = ranked->pdata[i];
		if (pool->sum.total >= EXHAUSTED_TIME && pool->outside_ns > pool->observed_ns / 2) {
			report_backlog(analysis, pool);
			return;
		}
	}
}

static bool is_in_loader(const struct analysis *analysis, uint32_t stack)
{
	return stack_has_file(analysis->catalog, stack, "torch/utils/data/_utils/fetch.py");
}

/* Where a DataLoader's workers spent most time making batches. */
static struct cause busiest_in_loader(const struct analysis *analysis)
{
	struct cause most = { 0 };

	for (guint i = 0; i < analysis->waits->len; i++) {
		const struct wait_row *row = analysis->waits->pdata[i];
		if (row->sum.total > most.ns && is_in_loader(analysis, row->longest.stack))
			most = (struct cause){ row->sum.total, row->longest.thread,
				               row->longest.stack, .state = row->longest.state };
	}
	for (guint i = 0; i < analysis->running->len; i++) {
		const struct line_row *row = analysis->running->pdata[i];
		if (row->sum.total > most.ns && is_in_loader(analysis, row->stack))
			most = (struct cause){ row->sum.total, row->thread, row->stack,
				               .state = STATE_RUNNING };
	}
	return most;
}

static void report_starved_trainer(struct analysis *analysis, const struct wait_row *row,
                                   const struct cause *cause)
{
	const struct span *wait = &row->longest;
	g_autofree char *at = describe_site(analysis, wait->stack);
	g_autofree char *doing = describe_activity(analysis, cause->state, cause->stack);

	report_finding(
		analysis,
		(struct finding){
			.kind = "pool-exhausted",
			.text = g_strdup_printf(
				"%s waited %s, %s of its life, for batches from a DataLoader at "
				"%s. Its workers cannot keep up: mostly, a worker %s.",
				catalog_thread_name(analysis->catalog, wait->thread),
				format_duration(row->sum.total).text,
				format_share(row->sum.total,
	                                     thread_life(THREAD_FIGURES(wait->thread)))
					.text,
				at, doing),
			.advice = g_strdup(cause->state == STATE_RUNNING
	                                           ? "Make that line faster, or do it once and "
	                                             "cache the result. Raising num_workers helps "
	                                             "only while there are idle CPUs."
	                                           : "Raise num_workers: the workers mostly wait, "
	                                             "so it may exceed the number of CPUs."),
			.cost_ns = row->sum.total,
			.thread = cause->thread,
			.stack = cause->stack,
			.resource = wait->resource,
			.start = wait->start,
			.end = wait->end,
			.victim = wait->thread });
}

/* The longest wait is left out: it is for the workers to start. */
static void find_starved_trainer(struct analysis *analysis)
{
	for (guint i = 0; i < analysis->waits->len; i++) {
		const struct wait_row *row = analysis->waits->pdata[i];
		uint64_t starved = row->sum.total - row->sum.largest;

		if (row->sum.count < STARVED_WAITS || starved < EXHAUSTED_TIME ||
		    starved < STARVED_SHARE * thread_life(THREAD_FIGURES(row->longest.thread)) ||
		    !waits_in_file(analysis->catalog, row->longest.stack,
		                   "torch/utils/data/dataloader.py"))
			continue;

		struct cause cause = busiest_in_loader(analysis);
		if (cause.ns >= starved / 4)
			report_starved_trainer(analysis, row, &cause);
		return;
	}
}

static void find_exhausted_workers(struct analysis *analysis, void *pools)
{
	find_backlog(analysis, pools);
	find_starved_trainer(analysis);
}

static void *create(void)
{
	return sums_create(sizeof(struct pool));
}

static void destroy(void *pools)
{
	sums_destroy(pools);
}

const struct rule_family worker_rules = {
	.create = create,
	.destroy = destroy,
	.event_kinds = KIND_BIT(EVENT_BACKLOG),
	.event = on_backlog,
	.finish = find_exhausted_workers,
};
