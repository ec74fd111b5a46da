/* long-schedule: an Erlang process keeps a normal scheduler, in code that does not yield. */
#include "analysis/rules/family.h"
#include "analysis/rules/wording.h"

/* Either this long a few times, or longer once. */
#define LONG_SCHEDULE (50 * NS_PER_MS)
#define LONG_ONCE (100 * NS_PER_MS)
/* A call that mostly lacked a CPU may have been a short one. */
#define LONG_WITHOUT_CPU (250 * NS_PER_MS)

enum {
	LONG_TIMES = 3,
	FUNCTIONS_REPORTED = 3,
};

/* The holds in one function. */
struct keeper {
	struct sum sum;
	struct span longest;
};

/* The innermost frame that is one of Erlang's functions, NIFs or BIFs; or 0. */
static uint32_t erlang_frame(const struct catalog *catalog, uint32_t stack)
{
	while (stack && *catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->file)
		stack = catalog_stack(catalog, stack)->caller;
	return catalog_stack(catalog, stack)->frame;
}

static bool passes_through(const struct catalog *catalog, uint32_t stack, const char *function)
{
	for (; stack; stack = catalog_stack(catalog, stack)->caller) {
		if (strstr(catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->function,
		           function))
			return true;
	}
	return false;
}

static const char *advise(const struct catalog *catalog, uint32_t stack)
{
	if (passes_through(catalog, stack, "beam_jit_call_nif"))
		return "Make it a dirty NIF: put ERL_NIF_DIRTY_JOB_CPU_BOUND in its ErlNifFunc "
		       "entry, "
		       "or ERL_NIF_DIRTY_JOB_IO_BOUND if it waits. Or cut its work into pieces of "
		       "a "
		       "millisecond with enif_schedule_nif().";
	if (passes_through(catalog, stack, "garbage_collect"))
		return "The time went on collecting that process's garbage. Keep its large data in "
		       "ETS or persistent_term, or divide it among several processes.";
	return erlang_frame(catalog, stack)
	               ? "That call does not yield, so give it less data at a time."
	               : "Give that call less data at a time. If it is a NIF, make it a dirty one.";
}

static void report_long_schedule(struct analysis *analysis, const struct keeper *keeper)
{
	const struct catalog *catalog = analysis->catalog;
	const struct span *longest = &keeper->longest;
	const struct resource_entry *scheduler = catalog_resource(catalog, longest->resource);
	uint32_t function = erlang_frame(catalog, longest->stack);
	g_autofree char *site = describe_site(analysis, longest->stack);
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%s%s kept %s for about %s",
	                *scheduler->name ? "The process " : "A process", scheduler->name,
	                scheduler->type, format_duration(longest->weight).text);
	if (function)
		g_string_append_printf(text, " in %s", catalog_frame(catalog, function)->function);
	if (function != catalog_site(catalog, longest->stack))
		g_string_append_printf(text, ", at %s", site);
	g_string_append(text, ". No other process or timer could run on that scheduler meanwhile.");
	if (keeper->sum.count > 1)
		g_string_append_printf(text, " Such a call was seen %s, for %s in all.",
		                       format_times(keeper->sum.count).text,
		                       format_duration(keeper->sum.total).text);
	report_finding(analysis,
	               (struct finding){ .kind = "long-schedule",
	                                 .text = g_string_free(text, FALSE),
	                                 .advice = g_strdup(advise(catalog, longest->stack)),
	                                 .cost_ns = keeper->sum.total,
	                                 .thread = longest->thread,
	                                 .stack = longest->stack,
	                                 .resource = longest->resource,
	                                 .start = longest->start,
	                                 .end = longest->end,
	                                 .victim = longest->thread });
}

static void find_long_schedules(struct analysis *analysis, void *state)
{
	g_autoptr(GPtrArray) keepers = sums_ranked(state);

	for (guint i = 0, reported = 0; i < keepers->len && reported < FUNCTIONS_REPORTED; i++) {
		const struct keeper *keeper = keepers->pdata[i];

		if (keeper->sum.largest >= LONG_ONCE || keeper->sum.count >= LONG_TIMES) {
			report_long_schedule(analysis, keeper);
			reported++;
		}
	}
}

/* Every start-up loads modules, and a wait for a lock is another finding's. */
static bool counts(const struct catalog *catalog, const struct span *turn)
{
	return catalog_resource(catalog, turn->resource)->kind == RESOURCE_SCHEDULER &&
	       turn->weight >= (turn->responsible_state == STATE_RUNNABLE ? LONG_WITHOUT_CPU
	                                                                  : LONG_SCHEDULE) &&
	       turn->responsible_state != STATE_WORLD &&
	       !passes_through(catalog, turn->stack, "_loading") &&
	       !passes_through(catalog, turn->stack, "ethr_");
}

static void on_turn(struct analysis *analysis, void *state, const struct span *turn)
{
	const struct catalog *catalog = analysis->catalog;

	if (!counts(catalog, turn))
		return;

	struct keeper *keeper =
		sums_at(state, SUM_KEY(erlang_frame(catalog, turn->stack)
	                                       ?: catalog_site(catalog, turn->stack)));
	if (sum_add(&keeper->sum, turn->weight))
		keeper->longest = *turn;
}

static void *create(void)
{
	return sums_create(sizeof(struct keeper));
}

static void destroy(void *state)
{
	sums_destroy(state);
}

const struct rule_family long_schedule_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_TURN),
	.span = on_turn,
	.finish = find_long_schedules,
};
