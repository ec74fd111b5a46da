/* world-stopped and gil-enabled: what holds up all the threads of a free-threaded Python. */
#include "analysis/pauses.h"
#include "analysis/rules/family.h"
#include "analysis/rules/wording.h"

/* One pause this long; longer if it lacked a CPU, which can stretch any pause a little... */
#define LONG_PAUSE (20 * NS_PER_MS)
#define LONG_PAUSE_WITHOUT_CPU (200 * NS_PER_MS)
/* ...or this much in all, and a tenth of the time. */
#define CHRONIC_PAUSES (200 * NS_PER_MS)
/* Less waiting for a GIL is what any program's imports cause. */
#define GIL_COST (20 * NS_PER_MS)

enum {
	PAUSES_REPORTED = 3
};

static bool is_slow_to_stop(const struct pause_row *row)
{
	return row->longest.last_thread && row->stopping_ns > row->sum.total / 2;
}

static const char *advise_pause(const struct analysis *analysis, const struct pause_row *row)
{
	if (is_slow_to_stop(row))
		return "A thread stops only between two steps of Python, so one long call keeps "
		       "everybody waiting. Do that work in smaller pieces, or in native code that "
		       "detaches (Py_BEGIN_ALLOW_THREADS).";
	switch (row->longest.reason) {
	case PAUSE_COLLECTOR:
		return pause_was_called(analysis->catalog, &row->longest)
		               ? "Call gc.collect() less often, or not while other threads work. "
		                 "gc.freeze() after start-up makes each collection shorter."
		               : "Turn the collector off with gc.disable() while this code runs, "
		                 "and call gc.collect() when the other threads can spare the time.";
	case PAUSE_FORK:
		return "Start processes by spawn or forkserver, or with subprocess, which stop "
		       "nobody; or fork before the threads start.";
	case PAUSE_TYPE_CHANGE:
		return "Change classes once, at start-up, and keep what varies in ordinary "
		       "attributes.";
	default:
		return "Do this less often, or before the threads start.";
	}
}

static void report_pauses(struct analysis *analysis, const struct pause_row *row)
{
	static const char *const reasons[] = {
		[PAUSE_OTHER] = "",
		[PAUSE_COLLECTOR] = " for the garbage collector",
		[PAUSE_FORK] = " to fork",
		[PAUSE_TYPE_CHANGE] = " to change a type",
		[PAUSE_IMPORT] = " to import an extension",
	};
	const struct pause *longest = &row->longest;
	const struct catalog *catalog = analysis->catalog;
	g_autofree char *at = describe_site(analysis, longest->stack);
	g_autofree char *last_at = describe_site(analysis, longest->last_stack);
	bool slow = is_slow_to_stop(row);
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%s stopped the world%s at %s: %s %s.",
	                catalog_thread_name(catalog, longest->thread), reasons[longest->reason], at,
	                format_times_for(row->sum.count).text,
	                format_duration(row->sum.largest).text);
	if (row->sum.count > 1)
		g_string_append_printf(
			text, " That was %s in all, %s of the time.",
			format_duration(row->sum.total).text,
			format_share(row->sum.total, analysis->end - analysis->start).text);
	if (row->wait_ns)
		g_string_append_printf(text, " Other threads lost %s between them.",
		                       format_duration(row->wait_ns).text);
	if (longest->last_thread)
		g_string_append_printf(text,
		                       " %s took %s to stop everybody, and the last was %s at %s.",
		                       row->sum.count > 1 ? "The longest pause" : "It",
		                       format_duration(longest->stopping_ns).text,
		                       catalog_thread_name(catalog, longest->last_thread), last_at);
	report_finding(analysis,
	               (struct finding){ .kind = "world-stopped",
	                                 .text = g_string_free(text, FALSE),
	                                 .advice = g_strdup(advise_pause(analysis, row)),
	                                 .cost_ns = row->wait_ns + row->stopping_ns,
	                                 .thread = slow ? longest->last_thread : longest->thread,
	                                 .stack = slow ? longest->last_stack : longest->stack,
	                                 .start = longest->start,
	                                 .end = longest->end,
	                                 .victim = longest->victim ?: longest->thread });
}

static void find_pauses(struct analysis *analysis)
{
	g_autoptr(GPtrArray) rows = pauses_rows(analysis);

	for (guint i = 0, reported = 0; i < rows->len && reported < PAUSES_REPORTED; i++) {
		const struct pause_row *row = rows->pdata[i];
		if (row->longest_with_cpu >= LONG_PAUSE ||
		    row->sum.largest >= LONG_PAUSE_WITHOUT_CPU ||
		    row->sum.total >= MAX(CHRONIC_PAUSES, (analysis->end - analysis->start) / 10)) {
			report_pauses(analysis, row);
			reported++;
		}
	}
}

/* By GIL. The event is missing when the import came before the recording. */
struct import {
	struct event event;
	uint64_t waited_before;
};

static uint64_t waited_for(struct analysis *analysis, uint32_t gil)
{
	uint64_t waited = 0;

	/* A GIL's own figures are summed only at the end. */
	for (uint32_t id = 1; id < analysis->threads->len; id++)
		waited += THREAD_FIGURES(id)->gil == gil ? THREAD_FIGURES(id)->waits.sum : 0;
	return waited;
}

static void report_import(struct analysis *analysis, uint32_t gil, const struct event *event,
                          uint64_t cost)
{
	const char *module = catalog_resource(analysis->catalog, gil)->name;
	const struct stall *worst = NULL;
	g_autofree char *at = describe_site(analysis, event->value);
	GString *text = g_string_new("This is a free-threaded build, but ");

	for (guint i = analysis->stalls->len; i--;)
		if (g_array_index(analysis->stalls, struct stall, i).gil == gil)
			worst = &g_array_index(analysis->stalls, struct stall, i);
	g_string_append_printf(
		text, *module ? "importing the extension %s" : "an extension's import", module);
	if (event->value)
		g_string_append_printf(text, " at %s turned its GIL on. Since then, threads have",
		                       at);
	else
		g_string_append(text, " had turned its GIL on before the recording. Threads have");
	g_string_append_printf(text, " waited %s for it.", format_duration(cost).text);
	if (!*module)
		g_string_append(text, " Python's RuntimeWarning at start-up names the extension.");
	report_finding(
		analysis,
		(struct finding){
			.kind = "gil-enabled",
			.text = g_string_free(text, FALSE),
			.advice = g_strdup("Install a release of it that supports free threading. "
	                                   "If it is safe without the GIL as you use it, "
	                                   "start Python with PYTHON_GIL=0."),
			.cost_ns = cost,
			.thread = event->thread,
			.stack = event->value,
			.resource = gil,
			.start = worst ? worst->start : 0,
			.end = worst ? worst->start + worst->wait_ns : 0,
			.victim = worst ? worst->thread : 0 });
}

static void find_import(struct analysis *analysis, GArray *imports)
{
	uint64_t most = 0;
	uint32_t worst = 0;

	for (uint32_t id = 1; id < analysis->gils->len; id++) {
		if (!GIL_FIGURES(id)->seen ||
		    !(catalog_resource(analysis->catalog, id)->flags & GIL_BY_IMPORT))
			continue;
		uint64_t all = GIL_FIGURES(id)->waits.sum;
		uint64_t cost =
			all - MIN(all, id_array_at(imports, struct import, id)->waited_before);
		if (cost > most) {
			most = cost;
			worst = id;
		}
	}
	if (most >= GIL_COST)
		report_import(analysis, worst, &id_array_at(imports, struct import, worst)->event,
		              most);
}

static void on_import(struct analysis *analysis, void *imports, const struct event *event,
                      bool inside)
{
	*id_array_at(imports, struct import, event->resource) =
		(struct import){ *event, waited_for(analysis, event->resource) };
}

static void finish(struct analysis *analysis, void *imports)
{
	find_pauses(analysis);
	find_import(analysis, imports);
}

static void *create(void)
{
	return id_array_new(struct import);
}

static void destroy(void *imports)
{
	g_array_unref(imports);
}

const struct rule_family free_threading_rules = {
	.create = create,
	.destroy = destroy,
	.event_kinds = KIND_BIT(EVENT_GIL_ON),
	.event = on_import,
	.finish = finish,
};
