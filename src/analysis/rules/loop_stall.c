/* loop-stall: long turns of an event loop that made something late. */
#include <string.h>

#include "analysis/rules/family.h"
#include "analysis/rules/wording.h"

/* What asyncio's own debug mode calls slow. Shorter stalls count only when they come back. */
#define STALL (100 * NS_PER_MS)
#define REPEATED_STALL (50 * NS_PER_MS)

enum {
	REPEATS = 3,
	SITES_REPORTED = 5,
};

struct stalls {
	struct sum sum;
	uint64_t late_ns; /* the most */
	struct work worst;
};

enum stall_cause {
	BY_COMPUTING,
	BY_MANY_TASKS,
	BY_IMPORT,
	BY_COLLECTOR,
	BY_SLEEP,
	BY_NETWORK,
	BY_OTHER_CALL,
	BY_THREAD,
	BY_LOCK,
	BY_GIL,
	BY_CPU,
	BY_OUTSIDE,
};

static bool is_importing(const struct catalog *catalog, uint32_t stack)
{
	uint32_t task = task_of_stack(catalog, stack);

	for (; stack && stack != task; stack = catalog_stack(catalog, stack)->caller)
		if (strstr(catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->file,
		           "importlib._bootstrap"))
			return true;
	return false;
}

static uint64_t time_in_user_code(const struct catalog *catalog, const struct causes *causes)
{
	uint64_t ns = 0;

	for (int i = 0; i < causes->count; i++)
		if (task_of_stack(catalog, causes->largest[i].stack))
			ns += causes->largest[i].ns;
	return ns;
}

static enum stall_cause find_cause(const struct catalog *catalog, const struct work *turn,
                                   const struct cause *cause)
{
	const uint64_t *ns = turn->time.ns, length = turn->end - turn->start;
	unsigned kind = catalog_resource(catalog, cause->resource)->kind;

	if (cause->resource && kind == RESOURCE_STOP)
		return BY_OUTSIDE;
	/* A long computation is at fault even if a crowded machine stretched it somewhat. */
	if (ns[STATE_RUNNABLE] > length / 2 &&
	    (ns[STATE_RUNNING] < REPEATED_STALL || ns[STATE_RUNNABLE] > 4 * ns[STATE_RUNNING]))
		return BY_CPU;
	if (work_is_collecting(turn) || cause->state == STATE_WORLD)
		return BY_COLLECTOR;
	if (is_importing(catalog, cause->stack))
		return BY_IMPORT;
	switch (cause->state) {
	case STATE_SLEEP:
		return BY_SLEEP;
	case STATE_IO:
		return kind == RESOURCE_SOCKET || kind == RESOURCE_POLL ? BY_NETWORK
		                                                        : BY_OTHER_CALL;
	case STATE_SIGNAL:
		return BY_THREAD;
	case STATE_LOCK:
		return BY_LOCK;
	case STATE_GIL:
		return BY_GIL;
	default:
		break;
	}
	if (ns[STATE_GIL] > length / 2)
		return BY_GIL;
	bool spread = cause->stack && time_in_user_code(catalog, &turn->causes) < length / 3;
	return spread ? BY_MANY_TASKS : BY_COMPUTING;
}

/* A computation moves among the lines of its function, and the kernel stops a thread anywhere. */
static struct sum_key key_of(const struct catalog *catalog, enum stall_cause by,
                             const struct cause *cause)
{
	const struct frame_entry *site = catalog_frame(catalog, cause->site);

	switch (by) {
	case BY_COMPUTING:
		return SUM_KEY(by, g_str_hash(site->file), g_str_hash(site->function));
	case BY_MANY_TASKS:
	case BY_COLLECTOR:
	case BY_CPU:
		return SUM_KEY(by);
	case BY_GIL:
		return SUM_KEY(by, cause->culprit_site);
	default:
		return SUM_KEY(by, cause->site);
	}
}

static void on_work(struct analysis *analysis, void *sites, const struct work *turn)
{
	uint64_t length = turn->end - turn->start;

	if (!turn_is_stall(turn) || length < REPEATED_STALL)
		return;
	const struct cause *cause = causes_largest(&turn->causes);
	enum stall_cause by = cause ? find_cause(analysis->catalog, turn, cause) : BY_OUTSIDE;
	if (by == BY_OUTSIDE || cpu_was_stopped(analysis, turn->thread, turn->start))
		return;
	struct stalls *stalls = sums_at(sites, key_of(analysis->catalog, by, cause));
	stalls->late_ns = MAX(stalls->late_ns, turn->late_ns);
	if (sum_add(&stalls->sum, length))
		stalls->worst = *turn;
}

/* How each loop says the same things. */
struct idioms {
	const char *loop, *sleep, *in_thread, *lock, *client;
};

static const struct idioms *idioms_of(const char *loop)
{
	static const struct idioms all[] = {
		{ "asyncio", "await asyncio.sleep()", "await asyncio.to_thread()", "asyncio.Lock",
		  "Use an asynchronous client" },
		{ "trio", "await trio.sleep()", "await trio.to_thread.run_sync()", "trio.Lock",
		  "Use an asynchronous client" },
		{ "gevent", "gevent.sleep()", "gevent.get_hub().threadpool.apply()",
		  "gevent.lock.RLock", "Call gevent.monkey.patch_all() before other imports" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
		if (g_str_equal(loop, all[i].loop))
			return &all[i];
	return all;
}

static char *advise(const struct analysis *analysis, enum stall_cause by, const struct work *worst)
{
	const struct idioms *say =
		idioms_of(catalog_resource(analysis->catalog, worst->resource)->type);

	switch (by) {
	case BY_COMPUTING:
		return g_strdup_printf(
			"Do the work in a process pool, or call %.*s0) between pieces of it. A "
			"thread helps less, unless the code releases the GIL.",
			(int)strlen(say->sleep) - 1, say->sleep);
	case BY_MANY_TASKS:
		return g_strdup("Little of that time was in your own tasks. If the loop has too "
		                "many of them, run more worker processes. Otherwise 'treadle "
		                "report --stacks' shows the library that took it.");
	case BY_IMPORT:
		return g_strdup("Import that module at start-up, before the loop serves anything.");
	case BY_COLLECTOR:
		return g_strdup(COLLECTOR_ADVICE);
	case BY_SLEEP:
		return g_strdup_printf(
			"Sleep with %s, which lets the other tasks run. If a library sleeps, "
			"call it through %s.",
			say->sleep, say->in_thread);
	case BY_NETWORK:
		return g_strdup_printf("%s, or make this call through %s.", say->client,
		                       say->in_thread);
	case BY_LOCK:
		return g_strdup_printf(
			"Take that lock in a thread, through %s, or have its owner hold it "
			"briefly. Among tasks, use %s.",
			say->in_thread, say->lock);
	case BY_GIL:
		return g_strdup("The loop needs the GIL for each of its steps. Move that other "
		                "thread's work "
		                "to a process.");
	case BY_CPU:
		return g_strdup(cpu_throttled_ns(analysis, worst->thread) >=
		                                worst->time.ns[STATE_RUNNABLE] / 2
		                        ? "The CPU quota stopped the loop. Raise the limit, or run "
		                          "less beside "
		                          "the loop in its cgroup."
		                        : "The loop was ready to run but had no CPU. Run fewer "
		                          "busy threads and "
		                          "processes beside it, or give it a CPU of its own.");
	default:
		return g_strdup_printf(
			"Make this call through %s, so that the loop goes on meanwhile.",
			say->in_thread);
	}
}

static struct cause cause_to_tell(const struct work *turn, enum stall_cause by)
{
	struct cause cause = *causes_largest(&turn->causes);

	if (by != BY_CPU && cause.state == STATE_RUNNABLE) {
		cause.state = STATE_RUNNING;
		cause.ns = MIN(cause.ns, turn->time.ns[STATE_RUNNING]);
	}
	return cause;
}

/* What an earlier rule has said of the same collector, hold of the GIL or lock; else NULL. */
static struct finding *same_cause(const struct analysis *analysis, enum stall_cause by,
                                  const struct cause *cause)
{
	uint32_t site = by == BY_GIL || by == BY_LOCK ? cause->culprit_site : cause->site;

	for (guint i = 0; i < analysis->findings->len; i++) {
		struct finding *other = &g_array_index(analysis->findings, struct finding, i);
		bool same_line = site && site == catalog_site(analysis->catalog, other->stack);

		if (g_str_equal(other->kind, "gc-pause") &&
		    (by == BY_COLLECTOR || (by == BY_GIL && same_line)))
			return other;
		if (g_str_equal(other->kind, "long-hold") && same_line)
			return other;
		if (g_str_equal(other->kind, "lock-contention") && by == BY_LOCK &&
		    (same_line || other->resource == cause->resource))
			return other;
	}
	return NULL;
}

/* Whether the loop's remedy also removes most of what the other finding is about. */
static bool supersedes(const struct stalls *stalls, const struct finding *other)
{
	enum stall_cause by = stalls->sum.key.ids[0];
	bool cures = g_str_equal(other->kind, "lock-contention") ||
	             (by == BY_COMPUTING && other->thread == stalls->worst.thread);

	return cures && stalls->sum.total > other->cost_ns / 3 * 2;
}

static char *describe_lateness(const struct catalog *catalog, const struct stalls *stalls)
{
	return g_strdup_printf(
		"The %s loop in %s was blocked %s %s, which made other work late by at least %s.",
		catalog_resource(catalog, stalls->worst.resource)->type,
		catalog_thread_name(catalog, stalls->worst.thread),
		format_times_for(stalls->sum.count).text, format_duration(stalls->sum.largest).text,
		format_duration(stalls->late_ns).text);
}

static void report_stalls(struct analysis *analysis, const struct stalls *stalls)
{
	const struct catalog *catalog = analysis->catalog;
	const struct work *worst = &stalls->worst;
	enum stall_cause by = stalls->sum.key.ids[0];
	const struct cause largest = cause_to_tell(worst, by), *cause = &largest;
	g_autofree char *lateness = describe_lateness(catalog, stalls);
	struct finding *other = same_cause(analysis, by, cause);

	if (other && !supersedes(stalls, other)) {
		g_autofree char *text = other->text;
		other->text = g_strjoin(" ", text, lateness, NULL);
		other->cost_ns = MAX(other->cost_ns, stalls->sum.total);
		return;
	}

	uint32_t task = catalog_stack(catalog, task_of_stack(catalog, cause->stack))->frame;
	g_autofree char *what = describe_work_cause(analysis, worst, cause);
	g_autofree char *who =
		task ? g_strdup_printf("The task %s()", catalog_frame(catalog, task)->function)
		     : g_strdup("It");
	bool by_holder = by == BY_GIL && cause->culprit != worst->thread && cause->culprit_stack;
	struct finding finding = {
		.kind = "loop-stall",
		.text = g_strdup_printf("%s %s spent %s of the worst turn %s.", lateness, who,
		                        format_duration(cause->ns).text, what),
		.advice = advise(analysis, by, worst),
		.cost_ns = stalls->sum.total,
		.thread = by_holder ? cause->culprit : worst->thread,
		.stack = by_holder ? cause->culprit_stack : cause->stack,
		.start = worst->start,
		.end = worst->end,
		.victim = worst->thread,
		.resource = worst->resource,
	};

	if (other) {
		g_free(other->text);
		g_free(other->advice);
		*other = finding;
	} else {
		report_finding(analysis, finding);
	}
}

/* A library's first use often imports more of it, and a busy machine delays anything once. */
static bool is_worth_telling(const struct stalls *stalls)
{
	enum stall_cause by = stalls->sum.key.ids[0];
	uint64_t alone = by == BY_IMPORT || by == BY_CPU ? 5 * STALL : STALL;

	return stalls->sum.largest >= alone || stalls->sum.count >= REPEATS;
}

static void find_stalls(struct analysis *analysis, void *sites)
{
	g_autoptr(GPtrArray) ranked = sums_ranked(sites);

	for (guint i = 0, told = 0; i < ranked->len && told < SITES_REPORTED; i++) {
		if (is_worth_telling(ranked->pdata[i])) {
			report_stalls(analysis, ranked->pdata[i]);
			told++;
		}
	}
}

static void *create(void)
{
	return sums_create(sizeof(struct stalls));
}

static void destroy(void *sites)
{
	sums_destroy(sites);
}

const struct rule_family loop_stall_rules = {
	.create = create,
	.destroy = destroy,
	.work = on_work,
	.finish = find_stalls,
};
