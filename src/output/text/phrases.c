#include "output/text/phrases.h"

#include "analysis/summary/axis.h"
#include "base/units.h"
#include "trace/wall_clock.h"

static void append_place(GString *text, const struct catalog *catalog, uint32_t stack)
{
	g_autofree char *place = catalog_place(catalog, catalog_site(catalog, stack));

	if (stack)
		g_string_append_printf(text, " at %s", place);
}

struct label phrase_amount(const struct catalog *catalog, uint64_t amount)
{
	struct axis own = { catalog_counts_ticks(catalog) ? AXIS_LOG_TICKS : AXIS_TIME, 0 };

	return axis_amount(own, amount);
}

struct label phrase_moment(const struct catalog *catalog, uint64_t time)
{
	g_autofree char *clock = wall_clock_format(catalog, time, WALL_CLOCK_TIME_OF_DAY);
	struct label label = phrase_amount(catalog, time);
	size_t used = strlen(label.text);

	if (clock)
		g_snprintf(label.text + used, sizeof(label.text) - used, " (%.12s)", clock);
	return label;
}

char *phrase_stall(const struct catalog *catalog, const struct stall *stall)
{
	GString *text = g_string_new(catalog_thread_name(catalog, stall->thread));
	const char *source =
		catalog_frame(catalog, catalog_site(catalog, stall->culprit_stack))->source;

	g_string_append_printf(text, " waited %s%s", stall->cut ? "at least " : "",
	                       phrase_amount(catalog, stall->wait_ns).text);
	append_place(text, catalog, stall->stack);
	if (!stall->culprit_thread || stall->culprit_ns < stall->wait_ns / 100)
		return g_string_free(text, FALSE);

	g_string_append_printf(text, " while %s held the GIL",
	                       catalog_thread_name(catalog, stall->culprit_thread));
	if (stall->culprit_ns < stall->wait_ns / 4 * 3)
		g_string_append_printf(text, " for %s of that",
		                       format_share(stall->culprit_ns, stall->wait_ns).text);
	append_place(text, catalog, stall->culprit_stack);
	if (*source)
		g_string_append_printf(text, ", %s", source);
	if (stall->stopped) {
		g_string_append(text, " (the process was stopped meanwhile)");
	} else if (stall->collecting) {
		g_string_append(text, " (collecting garbage)");
	} else if (stall->culprit_native) {
		g_autofree char *native = catalog_place(catalog, stall->culprit_native);
		g_string_append_printf(text, " (native code: %s)", native);
	}
	return g_string_free(text, FALSE);
}

static G_GNUC_PRINTF(2, 3) void add(GStrvBuilder *list, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_strv_builder_add(list, text);
}

static void add_gil_gaps(GStrvBuilder *list, const struct analysis *analysis)
{
	uint64_t lost_ns = 0, uncounted = 0;
	const char *stackless = NULL;

	for (guint id = 1; id < analysis->gils->len; id++) {
		const struct gil_figures *gil =
			&g_array_index(analysis->gils, struct gil_figures, id);
		const struct resource_entry *entry = catalog_resource(analysis->catalog, id);
		lost_ns += gil->lost_ns;
		uncounted += MAX(gil->switches, gil->interpreter_switches) -
		             MIN(gil->switches, gil->interpreter_switches);
		if (entry->flags & GIL_NO_STACKS && !catalog_counts_ticks(analysis->catalog))
			stackless = entry->python;
	}
	if (analysis->lost_events && catalog_counts_ticks(analysis->catalog))
		add(list,
		    "The log has gaps of %s in all (lines missing or garbled: %s); the figures "
		    "leave them out. Send the program's own output to another file.",
		    phrase_amount(analysis->catalog, lost_ns).text,
		    format_count(analysis->lost_events).text);
	else if (analysis->lost_events || lost_ns)
		add(list,
		    "%s events were lost, over %s, because the recorder fell behind; the "
		    "figures leave that time out. Give treadle more CPU or a faster disk.",
		    /* They are counted where the gap ends, which may be past the range. */
		    analysis->lost_events ? format_count(analysis->lost_events).text : "Some",
		    format_duration(lost_ns).text);
	if (uncounted || analysis->faults)
		add(list,
		    "The self-check failed: %s takes or drops did not alternate, and %s switches "
		    "differ from CPython's own count. Do not trust the figures.",
		    format_count(analysis->faults).text, format_count(uncounted).text);
	if (stackless)
		add(list,
		    "treadle cannot read the stacks or thread names of Python %s, so no line is "
		    "named. It knows the usual builds of 3.8 to 3.15.",
		    stackless);
}

GStrv phrase_gaps(const struct analysis *analysis, const struct trace_info *info)
{
	g_autoptr(GStrvBuilder) list = g_strv_builder_new();
	json_t *notes = json_object_get(catalog_facts(analysis->catalog), "notes");

	if (!info->finished)
		add(list,
		    "The trace is incomplete: it stops at %s with no end marker. The recorder "
		    "was killed or is still running, or the disk was full.",
		    format_duration(info->end).text);
	if (info->damaged_bytes)
		add(list, "%s bytes of the trace are damaged and were left out. Copy it again.",
		    format_count(info->damaged_bytes).text);
	add_gil_gaps(list, analysis);
	if (analysis->lost_switches)
		add(list, "%s of the kernel's switch records were lost, so the CPU rows have gaps.",
		    format_count(analysis->lost_switches).text);
	for (size_t i = 0; i < json_array_size(notes); i++)
		add(list, "%s", json_string_value(json_array_get(notes, i)) ?: "");
	return g_strv_builder_end(list);
}

char *phrase_all_clear(const struct analysis *analysis, const struct trace_info *info)
{
	uint64_t life = 0, unknown = 0;

	if (info->ticks_only)
		return g_strdup("No findings: they need times, and a gil-log has only ticks.");
	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread =
			&g_array_index(analysis->threads, struct thread_figures, id);
		if (thread->seen && analysis_counts_thread(analysis, id)) {
			life += thread_life(thread);
			unknown += thread->time.ns[STATE_UNKNOWN];
		}
	}

	bool has_gil = analysis_has_gil(analysis),
	     has_waits = analysis->waits->len || unknown <= life / 100;
	GString *text = g_string_new(NULL);
	g_string_printf(text, "No findings about %s%s",
	                has_gil && has_waits ? "the GIL, locks, pools or the CPUs"
	                : has_gil            ? "the GIL or the CPUs"
	                : has_waits          ? "locks, pools or the CPUs"
	                                     : "the CPUs",
	                analysis_is_complete(analysis, info)
	                        ? "."
	                        : " in what could be recorded, which is not everything.");
	if (unknown > life / 100)
		g_string_append_printf(
			text,
			" %s of the threads' time (%s) is unexplained, so a fault may lie there.",
			format_share(unknown, life).text, format_duration(unknown).text);
	else
		g_string_append(text, " At least 99% of the threads' time is explained.");
	return g_string_free(text, FALSE);
}
