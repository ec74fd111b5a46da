/* deadlock and stuck: waits that nothing is going to end. */
#include "analysis/rules/family.h"
#include "analysis/rules/wording.h"
#include "base/text.h"

#define STUCK_WAIT NS_PER_S
/* A process's threads all end within this of each other. */
#define EXIT_SPREAD (100 * NS_PER_MS)

enum {
	HANGS_REPORTED = 3, /* of each kind */
};

struct signs {
	GArray *cycles; /* of SPAN_DEADLOCK */
	GArray *open;   /* of SPAN_BLOCKED that never ended */
};

#define SPANS(array) ((const struct span *)(void *)(array)->data)

static const char *name_of(const struct analysis *analysis, uint32_t thread)
{
	return catalog_thread_name(analysis->catalog, thread);
}

/* "a holds x, taken at a.py:5, and waits at a.py:7 for y, which b holds" */
static void describe_member(const struct analysis *analysis, const struct span *wait,
                            const struct span *waiter, GString *text)
{
	const struct catalog *catalog = analysis->catalog;
	g_autofree char *wanted = describe_object(analysis, wait->resource);
	g_autofree char *held = describe_object(analysis, waiter->resource);
	g_autofree char *taken =
		catalog_place(catalog, catalog_site(catalog, waiter->responsible_stack));
	g_autofree char *at = describe_site(analysis, wait->stack);

	g_string_append_printf(text, " %s", name_of(analysis, wait->thread));
	if (catalog_resource(catalog, waiter->resource)->kind != RESOURCE_JOIN)
		g_string_append_printf(text,
		                       waiter->responsible_stack ? " holds %s, taken at %s, and"
		                                                 : " holds %s and",
		                       held, taken);
	if (wait == waiter)
		g_string_append(text, " waits for it again");
	else if (catalog_resource(catalog, wait->resource)->kind == RESOURCE_JOIN)
		g_string_append_printf(text, " waits for %s to end",
		                       name_of(analysis, wait->responsible));
	else
		g_string_append_printf(text, " waits for %s", wanted);
	g_string_append_printf(text, wait->stack ? " at %s." : ".", at);
}

static const struct span *member_waiting_for(const struct analysis *analysis,
                                             const struct span *cycle, enum resource_kind kind)
{
	for (const struct span *member = cycle; member < cycle + cycle->weight; member++)
		if (catalog_resource(analysis->catalog, member->resource)->kind == kind)
			return member;
	return NULL;
}

/* A hold of the GIL that never ends is this deadlock, and no finding of its own. */
static void withdraw_findings_at(struct analysis *analysis, uint32_t thread)
{
	for (guint i = analysis->findings->len; i--;) {
		struct finding *finding = &g_array_index(analysis->findings, struct finding, i);
		if (finding->thread != thread || !g_str_equal(finding->kind, "long-hold") ||
		    finding->end + EXIT_SPREAD < THREAD_FIGURES(thread)->last_drop)
			continue;
		g_free(finding->text);
		g_free(finding->advice);
		g_array_remove_index(analysis->findings, i);
	}
}

static void report_deadlock(struct analysis *analysis, const struct span *cycle, size_t others)
{
	size_t length = cycle->weight;
	const struct span *gil = member_waiting_for(analysis, cycle, RESOURCE_GIL);
	const struct span *join = member_waiting_for(analysis, cycle, RESOURCE_JOIN);
	/* The line to change is the one that blocks with the GIL or a lock in hand. */
	const struct span *fault = gil ? &cycle[(gil - cycle + 1) % length] : join ?: cycle;
	GString *text = g_string_new(NULL);

	if (gil)
		withdraw_findings_at(analysis, fault->thread);
	if (length == 1)
		g_string_printf(text, "%s waits for itself.", name_of(analysis, cycle->thread));
	else
		g_string_printf(text, "%zu threads wait for each other.", length);
	for (size_t i = 0; i < length; i++)
		describe_member(analysis, &cycle[i], &cycle[(i + length - 1) % length], text);
	if (others)
		g_string_append_printf(text, " %zu more %s behind them.", others,
		                       others == 1 ? "waits" : "wait");

	const char *advice =
		gil ? "Release the GIL before blocking on a native mutex: Py_BEGIN_ALLOW_THREADS, "
		      "pybind11's gil_scoped_release, or ctypes.CDLL in place of PyDLL."
		: join        ? "Release the lock before joining the thread that needs it."
		: length == 1 ? "Take it only once on this path, or make it re-entrant "
				"(threading.RLock, PTHREAD_MUTEX_RECURSIVE)."
			      : "Take these locks in the same order everywhere, or use one lock "
				"for both.";
	report_finding(analysis,
	               (struct finding){ .kind = "deadlock",
	                                 .text = g_string_free(text, FALSE),
	                                 .advice = g_strdup(advice),
	                                 .cost_ns = (cycle->end - cycle->start) * (length + others),
	                                 .is_hang = true,
	                                 .thread = fault->thread,
	                                 .stack = fault->stack,
	                                 .resource = fault->resource,
	                                 .start = cycle->start,
	                                 .end = cycle->end,
	                                 .victim = fault->thread });
}

static bool is_in_cycle(const struct span *cycle, uint32_t thread)
{
	for (const struct span *member = cycle; member < cycle + cycle->weight; member++)
		if (member->thread == thread)
			return true;
	return false;
}

static size_t count_behind(const struct signs *signs, const struct span *cycle)
{
	size_t count = 0;

	for (const struct span *wait = SPANS(signs->open);
	     wait < SPANS(signs->open) + signs->open->len; wait++)
		count += (wait->flags & (SPAN_DEADLOCKED | SPAN_IDLE)) == SPAN_DEADLOCKED &&
		         is_in_cycle(cycle, wait->responsible) && !is_in_cycle(cycle, wait->thread);
	return count;
}

static uint32_t site_at(const struct analysis *analysis, uint32_t stack)
{
	return catalog_site(analysis->catalog, stack);
}

/* Locks with a time-out can form the same cycle again and again. */
static bool was_reported(const struct analysis *analysis, const struct span *cycle)
{
	for (guint i = 0; i < analysis->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(analysis->findings, struct finding, i);
		for (const struct span *member = cycle;
		     finding->is_hang && member < cycle + cycle->weight; member++)
			if (member->stack &&
			    site_at(analysis, member->stack) == site_at(analysis, finding->stack))
				return true;
	}
	return false;
}

static void find_deadlocks(struct analysis *analysis, const struct signs *signs)
{
	const struct span *end = SPANS(signs->cycles) + signs->cycles->len;
	int reported = 0;

	for (const struct span *cycle = SPANS(signs->cycles);
	     cycle < end && cycle + cycle->weight <= end && reported < HANGS_REPORTED;
	     cycle += cycle->weight) {
		if (was_reported(analysis, cycle))
			continue;
		report_deadlock(analysis, cycle, count_behind(signs, cycle));
		reported++;
	}
}

static const struct span *open_wait_of(const struct signs *signs, uint32_t thread)
{
	for (const struct span *wait = SPANS(signs->open);
	     wait < SPANS(signs->open) + signs->open->len; wait++)
		if (wait->thread == thread)
			return wait;
	return NULL;
}

static bool passes_through(const struct catalog *catalog, uint32_t stack, uint32_t frame)
{
	const struct frame_entry *wanted = catalog_frame(catalog, frame);

	for (; frame && stack; stack = catalog_stack(catalog, stack)->caller) {
		const struct frame_entry *each =
			catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
		if (g_str_equal(each->function, wanted->function) &&
		    g_str_equal(each->file, wanted->file))
			return true;
	}
	return false;
}

static bool have_like_names(const struct analysis *analysis, uint32_t a, uint32_t b)
{
	g_autofree char *first = text_pool_name(name_of(analysis, a));
	g_autofree char *second = text_pool_name(name_of(analysis, b));

	return g_str_equal(first, second);
}

/* Whether that thread may yet give a slot back or take an item, and is merely slow. */
static bool may_come_to_help(struct analysis *analysis, const struct signs *signs,
                             const struct span *wait, uint32_t id)
{
	const struct catalog *catalog = analysis->catalog;
	const struct thread_figures *thread = THREAD_FIGURES(id);

	if (!thread->seen || thread->end + EXIT_SPREAD < wait->end)
		return false;

	const struct span *own = open_wait_of(signs, id);
	if (own && (own->flags & SPAN_DEADLOCKED || own->state == STATE_LOCK ||
	            own->resource == wait->resource || own->culprit == wait->thread ||
	            (own->flags & SPAN_IDLE && own->state != STATE_SLEEP)))
		return false;
	if (wait->state == STATE_LOCK)
		return id == wait->responsible || have_like_names(analysis, id, wait->thread) ||
		       (own && passes_through(catalog, own->stack, site_at(analysis, wait->stack)));
	/* A main thread that mostly sleeps or joins only keeps the program alive. */
	if (catalog_is_main_thread(catalog, id))
		return wait->weight < STUCK_WAIT || thread->time.idle_ns < thread_life(thread) / 2;
	return thread->gil || own;
}

static bool is_stuck(struct analysis *analysis, const struct signs *signs, const struct span *wait)
{
	enum resource_kind kind = catalog_resource(analysis->catalog, wait->resource)->kind;
	bool is_pool =
		wait->state == STATE_LOCK && (kind == RESOURCE_POOL || kind == RESOURCE_QUEUE);

	if (wait->flags & (SPAN_IDLE | SPAN_DEADLOCKED))
		return false;
	if (!is_pool && kind != RESOURCE_FULL_QUEUE)
		return wait->flags & SPAN_ORPHANED ||
		       (kind == RESOURCE_LOCK && !wait->responsible && wait->weight >= STUCK_WAIT);
	if (wait->weight < STUCK_WAIT && !(wait->flags & SPAN_FOUND))
		return false;
	for (uint32_t id = 1; id < analysis->threads->len; id++)
		if (may_come_to_help(analysis, signs, wait, id))
			return false;
	return true;
}

static void report_stuck(struct analysis *analysis, const struct span *longest, size_t count,
                         uint64_t total)
{
	enum resource_kind kind = catalog_resource(analysis->catalog, longest->resource)->kind;
	g_autofree char *object = describe_object(analysis, longest->resource);
	g_autofree char *at = describe_site(analysis, longest->stack);
	g_autofree char *who = describe_threads(analysis, longest->thread, count);
	g_autofree char *length =
		longest->weight < STUCK_WAIT
			? g_strdup("")
			: g_strdup_printf(", for %s%s so far",
	                                  longest->flags & SPAN_FOUND ? "at least "
	                                  : count > 1                 ? "up to "
	                                                              : "",
	                                  format_duration(longest->weight).text);
	const char *cause, *advice;

	if (kind == RESOURCE_FULL_QUEUE) {
		cause = "It is full, and no thread is left that is taking from it.";
		advice = "Start its consumer, or find out why that ended. Give put() a time-out, "
			 "so that the producer notices.";
	} else if (kind == RESOURCE_POOL || kind == RESOURCE_QUEUE) {
		cause = "It is empty, and none of its users is at work, so what they took was "
			"never given back.";
		advice = "Give back what this line takes on every path, errors and retries "
			 "included: use 'with', or try and finally.";
	} else if (!(longest->flags & SPAN_ORPHANED)) {
		cause = "Nothing has released it in that time, and its owner could not be seen.";
		advice = "Look for an acquire() that some path never releases, and take the lock "
			 "with 'with'. The other threads' last stacks show any that still hold it.";
	} else {
		cause = "Its owner does not exist in this process: a fork copied the lock while "
			"another thread held it, or that thread ended without releasing it.";
		advice = "Start processes by spawn or forkserver, or make a new lock in the child "
			 "with os.register_at_fork(). If there is no fork, take the lock with "
			 "'with'.";
	}
	report_finding(analysis,
	               (struct finding){ .kind = "stuck",
	                                 .text = g_strdup_printf("%s %s for %s at %s%s. %s", who,
	                                                         count > 1 ? "wait" : "waits",
	                                                         object, at, length, cause),
	                                 .advice = g_strdup(advice),
	                                 .cost_ns = total,
	                                 .is_hang = true,
	                                 .thread = longest->thread,
	                                 .stack = longest->stack,
	                                 .resource = longest->resource,
	                                 .start = longest->start,
	                                 .end = longest->end,
	                                 .victim = longest->thread });
}

static void find_stuck(struct analysis *analysis, const struct signs *signs)
{
	g_autoptr(sums_t) objects = sums_create(sizeof(struct wait_row));

	for (const struct span *wait = SPANS(signs->open);
	     wait < SPANS(signs->open) + signs->open->len; wait++)
		wait_row_add(sums_at(objects, SUM_KEY(wait->resource)), wait);

	g_autoptr(GPtrArray) ranked = sums_ranked(objects);
	for (guint i = 0, reported = 0; i < ranked->len && reported < HANGS_REPORTED; i++) {
		const struct wait_row *row = ranked->pdata[i];
		if (is_stuck(analysis, signs, &row->longest) &&
		    !was_reported(analysis,
		                  &(struct span){ .weight = 1, .stack = row->longest.stack })) {
			report_stuck(analysis, &row->longest, row->sum.count, row->sum.total);
			reported++;
		}
	}
}

static void find_hangs(struct analysis *analysis, void *signs)
{
	find_deadlocks(analysis, signs);
	find_stuck(analysis, signs);
}

static void on_span(struct analysis *analysis, void *state, const struct span *span)
{
	struct signs *signs = state;

	if (span->kind == SPAN_DEADLOCK)
		g_array_append_vals(signs->cycles, span, 1);
	else if (span->flags & SPAN_OPEN)
		g_array_append_vals(signs->open, span, 1);
}

static void *create(void)
{
	struct signs *signs = g_new(struct signs, 1);

	*signs = (struct signs){ id_array_new(struct span), id_array_new(struct span) };
	return signs;
}

static void destroy(void *state)
{
	struct signs *signs = state;

	g_array_unref(signs->cycles);
	g_array_unref(signs->open);
	g_free(signs);
}

const struct rule_family hang_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_BLOCKED) | KIND_BIT(SPAN_DEADLOCK),
	.span = on_span,
	.finish = find_hangs,
};
