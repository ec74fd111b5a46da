/* lock-contention and pool-exhausted: threads queue for something that has an owner. */
#include "analysis/rules/family.h"
#include "analysis/rules/libraries.h"
#include "analysis/rules/wording.h"
#include "analysis/waits.h"

/* Either this much in all, over a few waits and a good share of the waiters' time... */
#define CHRONIC_TOTAL (200 * NS_PER_MS)
#define CHRONIC_SHARE 0.15
/* ...or one wait this long. Threads that start by importing one module are given longer. */
#define ACUTE_WAIT (200 * NS_PER_MS)
#define ACUTE_IMPORT NS_PER_S

enum {
	CHRONIC_WAITS = 3,
	OBJECTS_REPORTED = 3,
};

/* The waits for like objects. Those whose owner was held up by the GIL are counted apart. */
struct object {
	struct sum sum;
	uint32_t number;
	uint64_t first, last; /* the stretch that they cover */
	uint64_t found, abandoned;
	struct span longest;
	/* Filled in at the end. */
	uint32_t threads;
	uint64_t waited_ns;  /* by those threads, for any lock or spinning */
	uint64_t threads_ns; /* that they had anything to do, within the stretch */
	const struct wait_row *cause;
};

struct signs {
	struct sums *objects; /* of object */
	struct sums *causes;  /* of wait_row, by object and the owner's and culprit's sites */
	struct sums *waiters; /* by object and thread */
	GPtrArray *by_number;
	struct site_memo sites;
};

static bool is_import(const struct analysis *analysis, const struct span *wait)
{
	return waits_in_file(analysis->catalog, wait->stack, "importlib");
}

static bool is_pool(const struct analysis *analysis, const struct span *wait)
{
	enum resource_kind kind = catalog_resource(analysis->catalog, wait->resource)->kind;

	return kind == RESOURCE_POOL || kind == RESOURCE_QUEUE;
}

static bool is_erlangs(const struct analysis *analysis, const struct span *wait)
{
	const char *type = catalog_resource(analysis->catalog, wait->resource)->type;

	return g_str_equal(type, RESOURCE_TYPE_ETS) || g_str_equal(type, RESOURCE_TYPE_ERTS);
}

/* A scheduler's stack starts with the Erlang function that called the BIF, if that is known. */
static char *describe_erlang_caller(const struct analysis *analysis, uint32_t stack)
{
	const struct catalog *catalog = analysis->catalog;
	uint32_t site = catalog_site(catalog, stack);

	while (catalog_stack(catalog, stack)->caller)
		stack = catalog_stack(catalog, stack)->caller;

	uint32_t caller = catalog_stack(catalog, stack)->frame;
	return caller == site || *catalog_frame(catalog, caller)->file
	               ? g_strdup("Such a lock keeps no owner.")
	               : g_strdup_printf("It was called from %s.",
	                                 catalog_frame(catalog, caller)->function);
}

static const char *advise_pool(const struct analysis *analysis, const struct span *wait)
{
	if (waits_in_file(analysis->catalog, wait->stack, "/sqlalchemy/"))
		return "Raise pool_size or max_overflow in create_engine() to the number of "
		       "threads, or close the connection or session before slow work.";
	if (waits_in_file(analysis->catalog, wait->stack, "/urllib3/"))
		return "Raise the pool's maxsize (pool_maxsize in requests) to the number of "
		       "threads.";
	return "Make it as large as the number of threads that use it at once, or give it back "
	       "before slow work.";
}

static const char *advise_lock(const struct analysis *analysis, const struct span *wait)
{
	if (g_str_equal(catalog_resource(analysis->catalog, wait->resource)->type,
	                RESOURCE_TYPE_ETS))
		return "Create the table with {write_concurrency, true}, so that different keys "
		       "have "
		       "different locks. One hot key still has one lock: spread it over several "
		       "keys, such as one for each scheduler, or count with the counters module.";
	if (is_erlangs(analysis, wait))
		return "Many processes use one process, port or table at once. Divide that work "
		       "among several.";
	if (wait->responsible_state == STATE_GIL)
		return "Its owner loses the GIL while it holds the lock. Start the program with "
		       "'treadle run --gil fair', or move the busy work to another process.";
	if (waits_in_file(analysis->catalog, wait->stack, "/logging/"))
		return "Log through logging.handlers.QueueHandler, so that a QueueListener's own "
		       "thread runs the slow handler.";
	if (is_import(analysis, wait))
		return "Import that module at start-up, before the threads need it.";
	if (catalog_resource(analysis->catalog, wait->resource)->kind == RESOURCE_OBJECT_LOCK)
		return "Give each thread its own object and merge them afterwards, or touch the "
		       "shared one less often.";
	if (wait->responsible && wait->responsible_state != STATE_RUNNING &&
	    wait->responsible_state != STATE_UNKNOWN)
		return "Move that call out of the lock: hold the lock only to read and to store "
		       "the shared data. If the call itself must not overlap, use one lock for "
		       "each key or connection.";
	return "Do that work outside the lock and take it only to store the result, or divide the "
	       "data among several locks.";
}

static char *describe_cause(const struct analysis *analysis, const struct object *object)
{
	const struct span *wait = &object->cause->longest;
	const struct catalog *catalog = analysis->catalog;
	const char *owner = is_pool(analysis, wait) ? "a thread that had a slot" : "its owner";

	if (is_erlangs(analysis, wait))
		return describe_erlang_caller(analysis, wait->stack);
	if (!wait->responsible)
		return g_strdup("Its owner was not seen.");

	g_autofree char *chain = describe_chain(analysis, wait);
	/* A lock that is let go while its waiters only spin makes no call, and so shows no owner.
	 */
	if (catalog_resource(catalog, wait->resource)->kind == RESOURCE_OBJECT_LOCK &&
	    object->cause->sum.total < object->sum.total / 2)
		return g_strdup_printf("Where it was seen, its owner (%s) %s.",
		                       catalog_thread_name(catalog, wait->responsible), chain);
	return g_strdup_printf("For %s of that, %s (%s) %s.",
	                       format_share(object->cause->sum.total, object->sum.total).text,
	                       owner, catalog_thread_name(catalog, wait->responsible), chain);
}

/* An owner that waits for another lock or the GIL is not at fault. One that waits for news is. */
static bool owner_is_at_fault(const struct span *wait)
{
	return wait->responsible_state != STATE_LOCK && wait->responsible_state != STATE_GIL;
}

static uint32_t stack_at_fault(const struct span *wait)
{
	return (owner_is_at_fault(wait) ? wait->responsible_stack : wait->culprit_stack)
	               ?: wait->stack;
}

static void report_object(struct analysis *analysis, const struct object *object)
{
	const struct span *typical = &object->cause->longest, *longest = &object->longest;
	g_autofree char *who = describe_threads(analysis, longest->thread, object->threads);
	g_autofree char *what = describe_object(analysis, typical->resource);
	g_autofree char *at = describe_site(analysis, typical->stack);
	g_autofree char *cause = describe_cause(analysis, object);
	bool sampled =
		catalog_resource(analysis->catalog, typical->resource)->flags & RESOURCE_SAMPLED;
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%s waited %s%s for %s at %s", who, sampled ? "about " : "",
	                format_duration(object->sum.total).text, what, at);
	if (sampled)
		g_string_append(text, ", by samples.");
	else if (object->sum.count > 1)
		g_string_append_printf(text, ": %s %s.", format_times_for(object->sum.count).text,
		                       format_duration(object->sum.largest).text);
	else
		g_string_append(text, ".");
	if (object->abandoned)
		g_string_append_printf(text, " %s of those waits gave up.",
		                       format_count(object->abandoned).text);
	g_string_append_printf(text, " %s", cause);
	report_finding(
		analysis,
		(struct finding){ .kind = is_pool(analysis, typical) ? "pool-exhausted"
	                                                             : "lock-contention",
	                          .text = g_string_free(text, FALSE),
	                          .advice = g_strdup(is_pool(analysis, typical)
	                                                     ? advise_pool(analysis, typical)
	                                                     : advise_lock(analysis, typical)),
	                          .cost_ns = object->sum.total,
	                          .thread = (owner_is_at_fault(typical) ? typical->responsible
	                                                                : typical->culprit)
	                                            ?: typical->thread,
	                          .stack = stack_at_fault(typical),
	                          .resource = typical->resource,
	                          .start = longest->start,
	                          .end = longest->end,
	                          .victim = longest->thread });
}

static bool is_contended(const struct analysis *analysis, const struct object *object)
{
	if (is_import(analysis, &object->longest))
		return object->sum.largest >= ACUTE_IMPORT;
	return object->sum.largest >= ACUTE_WAIT ||
	       (object->sum.total >= CHRONIC_TOTAL &&
	        object->sum.count - object->found >= CHRONIC_WAITS &&
	        object->sum.total >= CHRONIC_SHARE * object->threads_ns);
}

/* One cause is one finding: the same object or line may have been reported by an earlier rule. */
static bool is_reported(const struct analysis *analysis, const struct span *wait)
{
	const struct catalog *catalog = analysis->catalog;
	uint32_t site = catalog_site(catalog, stack_at_fault(wait));

	for (guint i = 0; i < analysis->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(analysis->findings, struct finding, i);
		bool same_line = site && site == catalog_site(catalog, finding->stack);
		if (finding->resource == wait->resource ||
		    (same_line && (finding->resource || wait->responsible_state == STATE_GIL)))
			return true;
	}
	return false;
}

static void complete_objects(struct analysis *analysis, const struct signs *signs)
{
	g_autoptr(GPtrArray) waiters = sums_ranked(signs->waiters);
	g_autoptr(GPtrArray) causes = sums_ranked(signs->causes);

	for (guint i = 0; i < waiters->len; i++) {
		const uint32_t *ids = ((struct sum *)waiters->pdata[i])->key.ids;
		struct object *object = signs->by_number->pdata[ids[0]];
		const struct thread_figures *thread = THREAD_FIGURES(ids[1]);
		uint64_t life = thread_life(thread);

		object->threads++;
		object->waited_ns += thread->time.ns[STATE_LOCK] + thread->time.ns[STATE_SPINNING];
		/* A few of Erlang's rare samples would fill any stretch that they cover. */
		object->threads_ns += is_erlangs(analysis, &object->longest)
		                              ? thread->time.cpu_ns + thread->time.ns[STATE_LOCK]
		                              : MIN(life - MIN(life, thread->time.idle_ns),
		                                    object->last - object->first);
	}
	/* Erlang's waits last microseconds, so the time between two samples overstates them. */
	for (guint i = 0; i < signs->by_number->len; i++) {
		struct object *object = signs->by_number->pdata[i];

		if (is_erlangs(analysis, &object->longest)) {
			object->sum.total = MIN(object->sum.total, object->waited_ns);
			object->sum.largest = 0;
		}
	}
	for (guint i = 0; i < causes->len; i++) {
		const struct wait_row *cause = causes->pdata[i];
		struct object *object = signs->by_number->pdata[cause->sum.key.ids[0]];

		if (!object->cause ||
		    (!object->cause->longest.responsible && cause->longest.responsible))
			object->cause = cause;
	}
}

static void find_contention(struct analysis *analysis, void *state)
{
	const struct signs *signs = state;
	g_autoptr(GPtrArray) objects = sums_ranked(signs->objects);

	complete_objects(analysis, signs);
	for (guint i = 0, reported = 0; i < objects->len && reported < OBJECTS_REPORTED; i++) {
		const struct object *object = objects->pdata[i];
		if (is_contended(analysis, object) &&
		    !is_reported(analysis, &object->cause->longest)) {
			report_object(analysis, object);
			reported++;
		}
	}
}

/* An owner that lacked a CPU or was stopped says nothing about the lock; other rules tell of that.
 */
static bool counts(const struct span *wait)
{
	return wait->state == STATE_LOCK &&
	       !(wait->flags & (SPAN_IDLE | SPAN_DEADLOCKED | SPAN_ORPHANED)) &&
	       !(wait->culprit &&
	         (wait->culprit_state == STATE_RUNNABLE || wait->culprit_state == STATE_WORLD));
}

static void on_wait(struct analysis *analysis, void *state, const struct span *wait)
{
	if (!counts(wait))
		return;

	struct signs *signs = state;
	const struct catalog *catalog = analysis->catalog;
	uint64_t length = wait->end - wait->start;
	/* Objects with no name are told apart by the line that waits. */
	uint32_t site = *catalog_resource(catalog, wait->resource)->name
	                        ? 0
	                        : catalog_site_memo(catalog, &signs->sites, wait->stack);
	struct object *object =
		sums_at(signs->objects, SUM_KEY(waits_group(analysis, wait->resource), site,
	                                        wait->responsible_state == STATE_GIL));

	if (!object->sum.count) {
		object->number = signs->by_number->len;
		object->first = wait->start;
		g_ptr_array_add(signs->by_number, object);
	}
	if (sum_add(&object->sum, length) || object->sum.count == 1)
		object->longest = *wait;
	object->first = MIN(object->first, wait->start);
	object->last = wait->end;
	object->found += !!(wait->flags & SPAN_FOUND);
	object->abandoned += !!(wait->flags & SPAN_ABANDONED);
	sums_at(signs->waiters, SUM_KEY(object->number, wait->thread));

	struct wait_row *cause =
		sums_at(signs->causes,
	                SUM_KEY(object->number,
	                        catalog_site_memo(catalog, &signs->sites, wait->responsible_stack),
	                        catalog_site_memo(catalog, &signs->sites, wait->culprit_stack),
	                        wait->culprit ? 1 + wait->culprit_state : 0));
	wait_row_add(cause, wait);
}

static void *create(void)
{
	struct signs *signs = g_new0(struct signs, 1);

	signs->objects = sums_create(sizeof(struct object));
	signs->causes = sums_create(sizeof(struct wait_row));
	signs->waiters = sums_create(sizeof(struct sum));
	signs->by_number = g_ptr_array_new();
	return signs;
}

static void destroy(void *state)
{
	struct signs *signs = state;

	sums_destroy(signs->objects);
	sums_destroy(signs->causes);
	sums_destroy(signs->waiters);
	g_ptr_array_unref(signs->by_number);
	g_free(signs);
}

const struct rule_family lock_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_BLOCKED),
	.span = on_wait,
	.finish = find_contention,
};
